package sqlite

import (
	"os"
	"path/filepath"
)

// An operator's command often runs as root, or as another member of the database's group. A file that such a command
// created under its own name would lock the service's user out, for as long as the command ran, and for good if it was
// killed. So every file gets the owner that it would have had from the service.
//
// The calls here report no error. Only root may give a file away, and some file systems have no owners or modes. If a
// file cannot be created, SQLite says so when it tries the same.

// createLike creates an empty file with the mode and the owner of the database, unless the file exists.
func createLike(database, path string) {
	info, err := os.Stat(database)
	if err != nil {
		return
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return
	}
	defer f.Close()
	setOwner(f, info)
	_ = f.Chmod(info.Mode().Perm()) // The umask may have taken some of the mode away.
}

// giveToOwnerOf gives a file the user and the group of the file or folder at path.
func giveToOwnerOf(path string, f *os.File) {
	if info, err := os.Stat(path); err == nil {
		setOwner(f, info)
	}
}

// giveToOwnerOfFolder is for a new database, which root may be creating before the service has first run.
func giveToOwnerOfFolder(f *os.File) {
	if os.Geteuid() == 0 {
		giveToOwnerOf(filepath.Dir(f.Name()), f)
	}
}
