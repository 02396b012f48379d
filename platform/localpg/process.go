package localpg

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// The descriptors that a child inherits, in the order of exec.Cmd.ExtraFiles.
const (
	folderFD   = "3" // the cluster's folder
	lifelineFD = "4" // a pipe that reaches its end when the parent exits
)

// tether becomes the program in its arguments, and leaves a watcher behind that interrupts the
// program once the parent is gone, however it went. Unlike a parent-death signal this works on
// macOS too. The watcher shares the program's process group, so the ID cannot be reused under it.
// The second signal covers a program that had no handler yet.
const tether = `(read -r _ <&` + lifelineFD + `; kill -INT $$ && sleep 1 && kill -INT $$) 3<&- 5<&- >/dev/null 2>&1 & exec "$@"`

// process is a PostgreSQL program that cannot outlive its parent.
type process struct {
	cmd  *exec.Cmd
	name string
	done chan struct{}
}

// command prepares a program to run as the account, away from the caller's terminal signals,
// PG* variables and credentials.
func (a *account) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"LC_ALL=C", "TZ=UTC", "PATH=" + os.Getenv("PATH") + ":/usr/bin:/bin"}
	if libraries, ok := os.LookupEnv("LD_LIBRARY_PATH"); ok {
		cmd.Env = append(cmd.Env, "LD_LIBRARY_PATH="+libraries)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if a != nil {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: a.uid, Gid: a.gid}
	}
	return cmd
}

// spawn starts a program in the cluster, with its output in the cluster's log.
func (c *cluster) spawn(program string, args ...string) (*process, error) {
	childEnd, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childEnd.Close()

	cmd := c.account.command(context.Background(), "/bin/sh", append([]string{"-c", tether, "sh", program}, args...)...)
	cmd.Stdout, cmd.Stderr = c.log, c.log
	cmd.ExtraFiles = []*os.File{c.folder, childEnd, c.inUse}
	if err := cmd.Start(); err != nil {
		lifeline.Close()
		return nil, err
	}
	p := &process{cmd: cmd, name: program, done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome
		lifeline.Close()
		close(p.done)
	}()
	return p, nil
}

func (p *process) pid() int { return p.cmd.Process.Pid }

// interrupt asks for a fast, clean shutdown and waits for it.
func (p *process) interrupt() {
	for {
		_ = p.cmd.Process.Signal(os.Interrupt) // fails only if it has exited
		select {
		case <-p.done:
			return
		case <-time.After(time.Second): // it may have had no handler yet
		}
	}
}
