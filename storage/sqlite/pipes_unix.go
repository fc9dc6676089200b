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

const pipeFolderSuffix = "-wake"

// pipeFolder is the open folder of a database's pipes. Only those who may write the database can add a pipe to it, or
// use one.
type pipeFolder struct{ *hiddenFolder }

func newPipeID() string { return rand.Text() }

// createPipeFolder opens the folder, and first creates it if need be.
func createPipeFolder(database string) (*pipeFolder, error) {
	folder, err := createHiddenFolder(database, pipeFolderSuffix)
	if err != nil {
		return nil, err
	}
	return &pipeFolder{folder}, nil
}

// openPipeFolder fails unless the folder exists.
func openPipeFolder(database string) (*pipeFolder, error) {
	folder, err := openHiddenFolder(database, pipeFolderSuffix)
	if err != nil {
		return nil, err
	}
	return &pipeFolder{folder}, nil
}

// sharePipe gives a pipe the database's owner, and opens it to the database's writers.
func (f *pipeFolder) sharePipe(pipe *os.File) error {
	setOwner(pipe, f.database)
	info, err := pipe.Stat()
	if err != nil {
		return err
	}
	return pipe.Chmod(pipeMode(accessOf(f.database).grantableBy(accessOf(info))))
}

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
	if err := f.sharePipe(pipe); err != nil {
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
	_ = syscall.Rmdir(hiddenFolderPath(database, pipeFolderSuffix))
}
