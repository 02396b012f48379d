package localpg

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

const (
	socketFile = ".s.PGSQL." + port
	// maxSocketPath is macOS's limit; Linux allows four bytes more.
	maxSocketPath = 103
)

// socket is the private folder that holds the server's socket.
type socket struct {
	dir       string // as clients name it
	serverDir string // as PostgreSQL names it
}

// makeSocket makes the socket's folder inside the cluster. If clients could not name a socket
// there, the folder is made in /tmp, and the cluster keeps a link to it.
func (c *cluster) makeSocket() (socket, error) {
	if err := c.removeSocket(); err != nil {
		return socket{}, err
	}
	dir := c.path(socketFolder)
	// A comma separates hosts, for clients and the server alike.
	if len(filepath.Join(dir, socketFile)) <= maxSocketPath && !strings.Contains(dir, ",") {
		return socket{dir: dir, serverDir: c.childPath(socketFolder)}, c.account.mkdir(dir)
	}
	short, err := os.MkdirTemp("/tmp", "rise-socket-") // $TMPDIR may be too long itself
	if err != nil {
		return socket{}, err
	}
	return socket{dir: short, serverDir: short}, errors.Join(os.Symlink(short, dir), c.account.give(short))
}

// removeSocket removes what makeSocket made, in this run or in one that was killed.
func (c *cluster) removeSocket() error {
	dir := c.path(socketFolder)
	if short, err := os.Readlink(dir); err == nil {
		// /tmp is shared and emptied at boot, so the name may be gone or someone else's by now.
		if info, err := os.Lstat(short); err == nil && info.IsDir() {
			for _, name := range []string{socketFile, socketFile + ".lock", "."} {
				_ = os.Remove(filepath.Join(short, name))
			}
		}
	}
	return os.RemoveAll(dir)
}
