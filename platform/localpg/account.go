package localpg

import (
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// account is the user that PostgreSQL runs as. Nil stands for the caller, which any user but root may be.
type account struct{ uid, gid uint32 }

// chooseAccount picks the owner of dataDir, so that the choice is stable, or else an unprivileged user.
func chooseAccount(dataDir string) (*account, error) {
	if os.Geteuid() != 0 {
		return nil, nil //nolint:nilnil // a nil account is the caller
	}
	if owner, ok := ownerOf(dataDir); ok && owner.uid != 0 {
		return &owner, nil
	}
	for _, name := range []string{"postgres", "nobody"} {
		found, err := user.Lookup(name)
		if err != nil {
			continue
		}
		// macOS lists nobody as -2, which wraps around.
		uid, uidErr := strconv.ParseInt(found.Uid, 10, 64)
		gid, gidErr := strconv.ParseInt(found.Gid, 10, 64)
		return &account{uid: uint32(uid), gid: uint32(gid)}, errors.Join(uidErr, gidErr)
	}
	return nil, errors.New(`PostgreSQL does not run as root, and there is no user "postgres" or "nobody" to run it as`)
}

func ownerOf(path string) (account, bool) {
	var stat syscall.Stat_t
	err := syscall.Stat(path, &stat)
	return account{uid: stat.Uid, gid: stat.Gid}, err == nil
}

// give hands the tree at root to the account. Folders come after what they hold, so the account
// cannot touch the tree meanwhile, and an interrupted call leaves root with its old owner.
func (a *account) give(root string) error {
	if a == nil {
		return nil
	}
	var paths []string
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		return err
	})
	for i := len(paths) - 1; i >= 0 && err == nil; i-- {
		err = os.Lchown(paths[i], int(a.uid), int(a.gid))
	}
	return err
}

// mkdir makes a folder that only the account can enter.
func (a *account) mkdir(path string) error {
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return a.give(path)
}
