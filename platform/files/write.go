// Package files writes private files atomically, decodes text files and locks folders against other processes.
package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Replace writes data to path with mode 600. Readers, and a restart after a crash, find either
// the old content or the new.
func Replace(path string, data []byte) error {
	return publish(path, data, os.Rename)
}

// ReadOrCreate returns the content of path. A missing file is first made with mode 600 from
// what generate returns. Processes that race to make it all get the content of the one that won.
func ReadOrCreate(path string, generate func() ([]byte, error)) ([]byte, error) {
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	if data, err = generate(); err != nil {
		return nil, err
	}
	// Unlike a rename, a link never replaces its target.
	if err := publish(path, data, os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return os.ReadFile(path)
}

// publish writes data durably under a temporary name, and lets place give it its final one.
func publish(path string, data []byte, place func(from, to string) error) error {
	dir := filepath.Dir(path)
	temp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	if err := place(temp.Name(), path); err != nil {
		return err
	}
	return SyncDir(dir)
}

// SyncDir makes the names in dir durable.
func SyncDir(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
