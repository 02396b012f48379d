package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// ErrLocked is returned when another holder keeps the lock.
var ErrLocked = errors.New("in use by another process")

const (
	lockPollInterval = 10 * time.Millisecond
	// A process that was just killed holds its locks until the kernel has torn it down.
	exitPatience = 2 * time.Second
)

// LockDir makes dir with mode 700 if it is missing, and claims it until the returned file is
// closed or the process ends.
func LockDir(ctx context.Context, dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return lockDir(ctx, dir, exitPatience)
}

// TryLockDir is LockDir for a folder that exists, and does not wait for a holder that is exiting.
func TryLockDir(ctx context.Context, dir string) (*os.File, error) {
	return lockDir(ctx, dir, 0)
}

func lockDir(ctx context.Context, dir string, patience time.Duration) (*os.File, error) {
	lock, err := Lock(ctx, filepath.Join(dir, "lock"), patience)
	if errors.Is(err, ErrLocked) {
		return nil, fmt.Errorf("folder %s is %w", dir, ErrLocked)
	}
	return lock, err
}

// Lock takes an exclusive lock on the file at path, waiting up to patience for its holder.
// The lock lasts until the returned file, and every copy that a child process inherited, is closed.
func Lock(ctx context.Context, path string, patience time.Duration) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := awaitLock(ctx, file, time.Now().Add(patience)); err != nil {
		file.Close()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return file, nil
}

func awaitLock(ctx context.Context, file *os.File, deadline time.Time) error {
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		if time.Now().After(deadline) {
			return ErrLocked
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(lockPollInterval):
		}
	}
}
