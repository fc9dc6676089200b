package sqlite

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

const signFolderSuffix = "-workers"

// signFolder is the folder of a database's signs of life. It exists only while it has files. Only the database's
// writers may change it, since anybody else could have a worker look dead.
type signFolder struct {
	// database is the path without links, so that all processes use the same folder.
	database string
}

func (f signFolder) pathOf(name string) string {
	return filepath.Join(hiddenFolderPath(f.database, signFolderSuffix), name)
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
	if err := checkHiddenFolder(f.pathOf(""), folder, database); err != nil {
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
	folder, err := createHiddenFolder(f.database, signFolderSuffix)
	if err != nil {
		return nil, err
	}
	defer folder.close()
	file, err := folder.root.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	shareLike(file, folder.database)
	return file, nil
}

// remove removes a file, and the folder if that was its last. It is no error if the file is gone.
func (f signFolder) remove(name string) error {
	parent, databaseName, err := openFolderOf(f.database)
	if err != nil {
		return err
	}
	defer parent.Close()
	folderName := hiddenFolderPath(databaseName, signFolderSuffix)
	if err := parent.Remove(filepath.Join(folderName, name)); err != nil {
		return ignoreAbsence(err)
	}
	_ = parent.Remove(folderName) // This fails while the folder has other files.
	return nil
}
