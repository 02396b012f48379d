package localpg

import "path/filepath"

// RunningURL is the URL of the server that another process runs in dir.
func RunningURL(dir string) (string, error) {
	socketDir, err := filepath.EvalSymlinks(filepath.Join(dir, socketFolder))
	return (&Server{socket: socket{dir: socketDir}}).URL(), err
}
