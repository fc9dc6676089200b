package sqlite

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// An operator's command often runs as root, or as another member of the database's group. A file that such a command
// created under its own name would lock the service's user out, for as long as the command ran, and for good if it was
// killed. So every file gets the owner that it would have had from the service.
//
// The service's user may be able to replace a folder in the path with a link at any moment. So a folder is opened once,
// and both the owner and the new file are reached through that handle. Otherwise root could take the owner from one
// folder, and give that user a file in another.
//
// A failure to set an owner or a mode is no error. Only root may give a file away, and some file systems have neither.

var errLinkToNothing = errors.New("the path is a link to a file that does not exist, and root does not create a " +
	"database through a link; give the path of the link's target, or run the command as the service's user")

// openFolderOf returns the folder that holds path, and the name that the file has there.
func openFolderOf(path string) (folder *os.Root, name string, err error) {
	folderPath, name := filepath.Split(path)
	folder, err = os.OpenRoot(cmp.Or(folderPath, "."))
	return folder, name, err
}

// createDatabase creates an empty database, or opens the one that another process has just created.
func createDatabase(path string) (*os.File, error) {
	if os.Geteuid() != 0 {
		return os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	}
	// Root may be creating the database before the service has first run.
	folder, name, err := openFolderOf(path)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	f, err := createForOwnerOfFolder(folder, name)
	if !errors.Is(err, fs.ErrExist) {
		return f, err
	}
	f, err = os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		// The name is taken, and yet leads to no file. Whoever made the link would choose where root creates one.
		return nil, errLinkToNothing
	}
	return f, err
}

// createForOwnerOfFolder fails with fs.ErrExist if the name is taken, even by a link.
func createForOwnerOfFolder(folder *os.Root, name string) (*os.File, error) {
	info, err := folder.Stat(".")
	if err != nil {
		return nil, err
	}
	f, err := folder.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	setOwner(f, info)
	return f, nil
}

// createBeside creates an empty file in the database's folder, with the mode and the owner of the database, unless the
// file exists. If the file cannot be created, SQLite says so when it tries the same.
func createBeside(database, suffix string) {
	folder, name, err := openFolderOf(database)
	if err != nil {
		return
	}
	defer folder.Close()
	createLike(folder, name, name+suffix)
}

// createLike does the work of createBeside, in a folder that is open.
func createLike(folder *os.Root, databaseName, name string) {
	// SQLite has resolved every link in the database's path, so a link here has taken the database's place since.
	info, err := folder.Lstat(databaseName)
	if err != nil || !info.Mode().IsRegular() {
		return
	}
	f, err := folder.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return
	}
	defer f.Close()
	setOwner(f, info)
	_ = f.Chmod(info.Mode().Perm()) // The umask may have taken some of the mode away.
}

// giveToOwnerOf gives a file the user and the group of the file at path.
func giveToOwnerOf(path string, f *os.File) {
	if info, err := os.Stat(path); err == nil {
		setOwner(f, info)
	}
}
