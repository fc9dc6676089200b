package sqlite

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// hiddenFolder is an open folder beside a database, which only the database's writers can change. As owner.go explains,
// every owner is taken and given through the handle of one folder.
//
// Nothing here opens the database, or any regular file, since closing one could drop this process's locks.
type hiddenFolder struct {
	root     *os.Root
	path     string
	database fs.FileInfo
}

// hiddenFolderPath returns a path with a hidden name, so that a command such as cp hub.db* does not meet the folder.
func hiddenFolderPath(database, suffix string) string {
	return filepath.Join(filepath.Dir(database), "."+filepath.Base(database)+suffix)
}

// checkHiddenFolder fails unless only the database's writers can change the folder at path.
func checkHiddenFolder(path string, folder, database fs.FileInfo) error {
	if !database.Mode().IsRegular() || !folder.IsDir() || !onlyWritersCanChange(database, folder) {
		return fmt.Errorf("%s is not a folder that only the database's writers can change; remove it", path)
	}
	return nil
}

// openHiddenFolder fails unless the folder exists.
func openHiddenFolder(database, suffix string) (*hiddenFolder, error) {
	parent, databaseName, err := openFolderOf(database)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	return openHiddenFolderIn(parent, databaseName, suffix)
}

// createHiddenFolder opens a folder, and first creates it if need be. A new folder gets the owner of the database.
func createHiddenFolder(database, suffix string) (*hiddenFolder, error) {
	parent, databaseName, err := openFolderOf(database)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	err = parent.Mkdir(hiddenFolderPath(databaseName, suffix), 0o700)
	isNew := err == nil
	if !isNew && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%w; %s", err, checkAccess)
	}
	folder, err := openHiddenFolderIn(parent, databaseName, suffix)
	if err != nil {
		return nil, err
	}
	if isNew {
		folder.shareUnlessItHasFiles()
	}
	return folder, nil
}

func openHiddenFolderIn(parent *os.Root, databaseName, suffix string) (*hiddenFolder, error) {
	name := hiddenFolderPath(databaseName, suffix)
	path := filepath.Join(parent.Name(), name)
	named, err := parent.Lstat(name)
	if err != nil {
		return nil, err
	}
	database, err := parent.Lstat(databaseName)
	if err != nil {
		return nil, err
	}
	if err := checkHiddenFolder(path, named, database); err != nil {
		return nil, err
	}
	root, err := parent.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	opened, err := root.Stat(".")
	if err != nil || !os.SameFile(named, opened) {
		return nil, errors.Join(fmt.Errorf("%s was replaced while it was being opened", path), err, root.Close())
	}
	return &hiddenFolder{root: root, path: path, database: database}, nil
}

// shareUnlessItHasFiles gives the folder the database's owner. A folder with anything but pipes in it may be one of
// root's own, which the service's user has renamed to take the place of the new one.
func (f *hiddenFolder) shareUnlessItHasFiles() {
	self, err := f.root.Open(".")
	if err != nil {
		return
	}
	defer self.Close()
	entries, err := self.ReadDir(-1)
	if err != nil {
		return
	}
	for _, entry := range entries {
		if entry.Type() != fs.ModeNamedPipe {
			return
		}
	}
	shareLike(self, f.database)
}

func (f *hiddenFolder) close() { _ = f.root.Close() }
