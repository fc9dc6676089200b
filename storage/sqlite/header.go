package sqlite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/taskhub-go/durable/internal/storage"
)

// A file is judged by its header before SQLite opens it. SQLite could change another program's file just by opening it,
// when it rolls a journal back or a log forward.

// These follow https://sqlite.org/fileformat.html.
const (
	fileMagic           = "SQLite format 3\x00"
	headerBytes         = 100
	pageSizeOffset      = 16
	userVersionOffset   = 60
	applicationIDOffset = 68

	journalMagic = "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"
	// journalPagesOffset is where a journal says how many pages the file had before the write.
	journalPagesOffset = 16
)

var errCutShort = errors.New("the file has lost its end, and was left as it is; restore the file from a backup")

// inspect fails unless the file is empty, or a taskhub database of this release's format.
func inspect(path string, create bool) error {
	f, err := openOrCreate(path, create)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return fmt.Errorf("%w; %s", err, checkAccess)
	}
	if err != nil {
		return err
	}
	defer f.Close()
	if checkHeader(f) == nil || inFirstWrite(f) {
		return nil
	}
	// Another process may have finished the first write between those two looks.
	return checkHeader(f)
}

func openOrCreate(path string, create bool) (*os.File, error) {
	f, err := os.Open(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return f, err
	}
	if _, err := os.Stat(filepath.Dir(path)); !create && errors.Is(err, fs.ErrNotExist) {
		return nil, missingFolder{filepath.Dir(path)}
	}
	if !create {
		return nil, fmt.Errorf("no such file, so the %w", storage.ErrNoHub)
	}
	f, err = createDatabase(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the folder %s does not exist; create it first", filepath.Dir(path))
	}
	return f, err
}

// missingFolder is the error of opening a hub that must exist, in a folder that does not.
type missingFolder struct{ path string }

func (e missingFolder) Error() string {
	return fmt.Sprintf("there is no folder %s, so the %v", e.path, storage.ErrNoHub)
}

func (missingFolder) Unwrap() []error { return []error{storage.ErrNoHub, storage.ErrNoPlace} }

// inFirstWrite reports whether the file has no header, and a journal that would restore it to empty. A process that is
// creating the file, or died doing so, may have given it its size and nothing else yet.
func inFirstWrite(f *os.File) bool {
	var header, zeros [headerBytes]byte
	if _, err := f.ReadAt(header[:], 0); err != nil || header != zeros {
		return false
	}
	journal, err := os.Open(f.Name() + "-journal")
	if err != nil {
		return false
	}
	defer journal.Close()
	var start [journalPagesOffset + 4]byte
	if _, err := io.ReadFull(journal, start[:]); err != nil {
		return false
	}
	pagesBefore := binary.BigEndian.Uint32(start[journalPagesOffset:])
	return bytes.HasPrefix(start[:], []byte(journalMagic)) && pagesBefore == 0
}

// checkHeader lets an empty file pass.
func checkHeader(f *os.File) error {
	var header [headerBytes]byte
	n, err := f.ReadAt(header[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if n == 0 {
		return nil
	}
	start := string(header[:min(n, len(fileMagic))])
	if !strings.HasPrefix(fileMagic, start) {
		return errNotTaskhub
	}
	if n < headerBytes {
		return errCutShort
	}

	application := int64(binary.BigEndian.Uint32(header[applicationIDOffset:]))
	version := int64(binary.BigEndian.Uint32(header[userVersionOffset:]))
	if err := checkFormat(application, version); err != nil {
		return err
	}
	pageSize := max(int64(binary.BigEndian.Uint16(header[pageSizeOffset:])), smallestPage)
	if endsMidPage(f, pageSize) {
		return errCutShort
	}
	return nil
}

// endsMidPage finds the one cut that SQLite does not notice, since SQLite reads the rest of the page as zeros.
func endsMidPage(f *os.File, pageSize int64) bool {
	info, err := f.Stat()
	if err != nil || info.Size()%pageSize == 0 {
		return false
	}
	// After a write that failed halfway, the log or the journal has the whole page.
	for _, suffix := range []string{"-wal", "-journal"} {
		if beside, err := os.Stat(f.Name() + suffix); err == nil && beside.Size() > 0 {
			return false
		}
	}
	return true
}
