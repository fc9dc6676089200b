//go:build unix

package sqlite

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// pipeFolder is the open folder of a database's pipes. Only those who may write the database can add a pipe to it, or
// use one. As owner.go explains, every owner is taken and given through the handle of one folder.
//
// Nothing here opens the database, or any regular file, since closing one could drop this process's locks.
type pipeFolder struct {
	root     *os.Root
	path     string
	database fs.FileInfo
}

// pipeFolderName returns a hidden name, so that a command such as cp hub.db* does not meet the folder.
func pipeFolderName(databaseName string) string { return "." + databaseName + "-wake" }

func newPipeID() string { return rand.Text() }

// createPipeFolder does nothing if the name is taken.
func createPipeFolder(database string) error {
	parent, databaseName, err := openFolderOf(database)
	if err != nil {
		return err
	}
	defer parent.Close()
	name := pipeFolderName(databaseName)
	err = parent.Mkdir(name, 0o700)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w; %s", err, checkAccess)
	}
	folder, err := openPipeFolderIn(parent, databaseName)
	if err != nil {
		return err
	}
	defer folder.close()
	return folder.giveAwayIfEmpty()
}

// giveAwayIfEmpty gives the folder the database's owner. A folder with files in it may be one of root's own, which the
// service's user has renamed to take the place of the new one.
func (f *pipeFolder) giveAwayIfEmpty() error {
	self, err := f.root.Open(".")
	if err != nil {
		return err
	}
	defer self.Close()
	entries, err := self.ReadDir(-1)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Type() != fs.ModeNamedPipe {
			return nil
		}
	}
	return f.giveAway(self, folderMode)
}

// giveAway gives a file the database's owner, and the mode that modeFor makes of the access that the file may grant.
func (f *pipeFolder) giveAway(file *os.File, modeFor func(fs.FileMode) fs.FileMode) error {
	setOwner(file, f.database)
	info, err := file.Stat()
	if err != nil {
		return err
	}
	return file.Chmod(modeFor(accessOf(f.database).grantableBy(accessOf(info))))
}

// openPipeFolder fails unless the folder exists and keeps strangers out.
func openPipeFolder(database string) (*pipeFolder, error) {
	parent, databaseName, err := openFolderOf(database)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	return openPipeFolderIn(parent, databaseName)
}

func openPipeFolderIn(parent *os.Root, databaseName string) (*pipeFolder, error) {
	name := pipeFolderName(databaseName)
	path := filepath.Join(parent.Name(), name)
	named, err := parent.Lstat(name)
	if err != nil {
		return nil, err
	}
	database, err := parent.Lstat(databaseName)
	if err != nil {
		return nil, err
	}
	if !named.IsDir() || !database.Mode().IsRegular() || !accessOf(database).trusts(accessOf(named), os.Geteuid()) {
		return nil, fmt.Errorf("%s is not a folder that only the database's writers can change; remove it", path)
	}
	root, err := parent.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	opened, err := root.Stat(".")
	if err != nil || !os.SameFile(named, opened) {
		return nil, errors.Join(fmt.Errorf("%s was replaced while it was being opened", path), err, root.Close())
	}
	return &pipeFolder{root: root, path: path, database: database}, nil
}

func (f *pipeFolder) close() { _ = f.root.Close() }

// remove ignores a failure, since the next process that finds the pipe without a reader tries again.
func (f *pipeFolder) remove(name string) { _ = f.root.Remove(name) }

// holds reports whether the senders can still find a pipe by its path.
func (f *pipeFolder) holds(name string) bool {
	_, err := os.Lstat(filepath.Join(f.path, name))
	return err == nil
}

// pipes returns the names of the pipes, or none if the folder cannot be read.
func (f *pipeFolder) pipes() (names []string) {
	entries, _ := fs.ReadDir(f.root.FS(), ".")
	for _, entry := range entries {
		if entry.Type() == fs.ModeNamedPipe {
			names = append(names, entry.Name())
		}
	}
	return names
}

// createPipe returns a new pipe to read. Any process may remove a pipe that has no reader, so the pipe gets its name
// only once it is open.
func (f *pipeFolder) createPipe(name string) (*os.File, error) {
	firstName := "new-" + newPipeID()
	path := filepath.Join(f.path, firstName)
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, &fs.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	defer f.remove(firstName)
	// A reader that is also a writer does not wait for a sender, and sees no end when a sender closes.
	pipe, err := f.root.OpenFile(firstName, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	if err := f.publish(pipe, firstName, name); err != nil {
		return nil, errors.Join(err, pipe.Close())
	}
	return pipe, nil
}

func (f *pipeFolder) publish(pipe *os.File, firstName, name string) error {
	if err := checkIsPipe(pipe); err != nil {
		return err
	}
	if err := f.giveAway(pipe, pipeMode); err != nil {
		return err
	}
	return f.root.Rename(firstName, name)
}

// checkIsPipe keeps root from writing to a file that has taken a pipe's place, and from giving that file away.
func checkIsPipe(file *os.File) error {
	info, err := file.Stat()
	if err == nil && info.Mode().Type() != fs.ModeNamedPipe {
		return fmt.Errorf("%s is no longer a pipe", file.Name())
	}
	return err
}

// writeOrRemove writes to a pipe, or removes the pipe if its reader has died. It never waits: what a frozen reader has
// no room for is dropped.
func (f *pipeFolder) writeOrRemove(name string, writes [][]byte) error {
	pipe, err := f.root.OpenFile(name, os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ENXIO) {
		f.remove(name)
	}
	if err != nil {
		return err
	}
	defer pipe.Close()
	if err := checkIsPipe(pipe); err != nil {
		return err
	}
	raw, err := pipe.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) {
		for _, data := range writes {
			_, _ = syscall.Write(int(fd), data) // The file's own Write would wait for room.
		}
	})
}

// removeUnusedPipes removes the pipes that killed processes have left, of any hub, and then the folder if it is empty.
func removeUnusedPipes(database string) {
	if folder, err := openPipeFolder(database); err == nil {
		for _, name := range folder.pipes() {
			_ = folder.writeOrRemove(name, nil)
		}
		folder.close()
	}
	_ = syscall.Rmdir(filepath.Join(filepath.Dir(database), pipeFolderName(filepath.Base(database))))
}
