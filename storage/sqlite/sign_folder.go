package sqlite

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// signFolder is the folder of a database's signs of life. It exists only while it has files. As owner.go explains,
// every owner is taken and given through the handle of one folder.
type signFolder struct {
	// database is the path without links, so that all processes use the same folder.
	database string
}

// name is a hidden one, so that a command such as cp hub.db* does not meet the folder.
func (f signFolder) name() string { return "." + filepath.Base(f.database) + "-workers" }

func (f signFolder) pathOf(name string) string {
	return filepath.Join(filepath.Dir(f.database), f.name(), name)
}

// check fails unless only the database's writers can change the folder. Anybody else could have a worker look dead.
func (f signFolder) check(database, folder fs.FileInfo) error {
	if !database.Mode().IsRegular() || !folder.IsDir() || !onlyWritersCanChange(database, folder) {
		return fmt.Errorf("%s is not a folder that only the database's writers can change; remove it", f.pathOf(""))
	}
	return nil
}

// files returns the names of the regular files. It is called several times a second, and so keeps to plain paths.
func (f signFolder) files() (names []string, _ error) {
	folder, err := os.Lstat(f.pathOf(""))
	if err != nil {
		return nil, ignoreAbsence(err)
	}
	database, err := os.Lstat(f.database)
	if err != nil {
		return nil, err
	}
	if err := f.check(database, folder); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(f.pathOf(""))
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			names = append(names, entry.Name())
		}
	}
	return names, ignoreAbsence(err)
}

func ignoreAbsence(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// create creates a new file, and the folder too if need be. Both get the owner of the database.
func (f signFolder) create(name string) (*os.File, error) {
	parent, databaseName, err := openFolderOf(f.database)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	database, err := parent.Lstat(databaseName)
	if err != nil {
		return nil, err
	}
	folder, err := f.openOrCreate(parent, database)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	file, err := folder.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	shareLike(file, database)
	return file, nil
}

func (f signFolder) openOrCreate(parent *os.Root, database fs.FileInfo) (*os.Root, error) {
	err := parent.Mkdir(f.name(), 0o700)
	isNew := err == nil
	if !isNew && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	folder, err := parent.OpenRoot(f.name())
	if err != nil {
		return nil, err
	}
	if isNew {
		shareIfEmpty(folder, database)
	}
	info, err := folder.Stat(".")
	if err == nil {
		err = f.check(database, info)
	}
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

// shareIfEmpty leaves a folder with files in it as it is. That may be one of root's own, which the service's user has
// renamed to take the place of the new one.
func shareIfEmpty(folder *os.Root, database fs.FileInfo) {
	self, err := folder.Open(".")
	if err != nil {
		return
	}
	defer self.Close()
	if names, err := self.Readdirnames(-1); err == nil && len(names) == 0 {
		shareLike(self, database)
	}
}

// remove removes a file, and the folder if that was its last. It is no error if the file is gone.
func (f signFolder) remove(name string) error {
	parent, _, err := openFolderOf(f.database)
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := parent.Remove(filepath.Join(f.name(), name)); err != nil {
		return ignoreAbsence(err)
	}
	_ = parent.Remove(f.name()) // This fails while the folder has other files.
	return nil
}
