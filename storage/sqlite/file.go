package sqlite

import (
	"context"
	_ "embed"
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

const (
	applicationID = 0x54487562 // "THub"
	formatVersion = 1
	journalMagic  = "\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"
)

//go:embed schema.sql
var schema string

var (
	errForeign  = errors.New("the file is not a taskhub database, and was left as it is; choose another path")
	errCutShort = errors.New("the file has lost its end, and was left as it is; restore the file from a backup")
)

// openFile returns a connection for writing to a file that is ours, or was empty.
func openFile(ctx context.Context, path string, create bool) (*conn, error) {
	if err := inspect(path, create); err != nil {
		return nil, err
	}
	c, err := connect(ctx, path)
	if err != nil {
		return nil, err
	}
	if err := patiently(ctx, nil, func() error { return prepare(c, create) }); err != nil {
		return nil, errors.Join(err, c.close())
	}
	// The driver creates this one with the default mode. It holds locks, not data.
	if info, err := os.Stat(path); err == nil {
		_ = os.Chmod(path+"-shm", info.Mode().Perm())
	}
	return c, nil
}

// inspect judges the file by its header. SQLite itself could change a foreign
// file just by opening it, when it rolls a journal back or a log forward.
func inspect(path string, create bool) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		if !create {
			return fmt.Errorf("no such file, so the %w", storage.ErrNoHub)
		}
		f, err = os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the folder %s does not exist; create it first", filepath.Dir(path))
		}
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return fmt.Errorf("%w; %s", err, checkAccess)
	} else if err != nil {
		return err
	}
	defer f.Close()
	if checkHeader(f) == nil || inFirstWrite(f) {
		return nil
	}
	return checkHeader(f) // its first write may have ended meanwhile
}

// inFirstWrite reports whether the file has no header, and a journal that would restore it to
// empty. Whoever is creating it, or died doing so, may have given it its size and nothing else yet.
func inFirstWrite(f *os.File) bool {
	var start [100]byte
	if _, err := f.ReadAt(start[:], 0); err != nil || start != [100]byte{} {
		return false
	}
	journal, err := os.Open(f.Name() + "-journal")
	if err != nil {
		return false
	}
	defer journal.Close()
	var header [20]byte
	_, err = io.ReadFull(journal, header[:])
	return err == nil && string(header[:8]) == journalMagic && binary.BigEndian.Uint32(header[16:]) == 0
}

func checkHeader(f *os.File) error {
	const magic = "SQLite format 3\x00"
	var header [100]byte
	switch n, err := io.ReadFull(io.NewSectionReader(f, 0, int64(len(header))), header[:]); {
	case errors.Is(err, io.EOF):
		return nil
	case err != nil && !errors.Is(err, io.ErrUnexpectedEOF):
		return err
	case !strings.HasPrefix(magic, string(header[:min(n, len(magic))])):
		return errForeign
	case n < len(header):
		return errCutShort
	}
	err := checkFormat(int64(binary.BigEndian.Uint32(header[68:])), int64(binary.BigEndian.Uint32(header[60:])))
	if err == nil && endsMidPage(f) {
		return errCutShort
	}
	return err
}

// endsMidPage finds the one cut that SQLite does not notice: it reads the rest as zeros.
// After a write that failed halfway, the log or the journal has the whole page.
func endsMidPage(f *os.File) bool {
	info, err := f.Stat()
	for _, suffix := range []string{"-wal", "-journal"} {
		if beside, err := os.Stat(f.Name() + suffix); err == nil && beside.Size() > 0 {
			return false
		}
	}
	var size [2]byte
	if _, readErr := f.ReadAt(size[:], 16); err != nil || readErr != nil {
		return false
	}
	return info.Size()%max(int64(binary.BigEndian.Uint16(size[:])), smallestPage) != 0
}

func checkFormat(application, version int64) error {
	switch {
	case application != applicationID:
		return errForeign
	case version != formatVersion:
		return fmt.Errorf("the file has format version %d and this release reads version %d, so it was left as it is; upgrade taskhub",
			version, formatVersion)
	}
	return nil
}

// prepare gives an empty file its schema, and sets the connection up. The schema
// is written before the log is turned on, so the header in the file itself says whose it is.
func prepare(c *conn, create bool) error {
	// macOS syncs to the drive's cache unless told otherwise.
	if err := c.exec("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON"); err != nil {
		return err
	}
	if err := c.exec("PRAGMA secure_delete = ON"); err != nil { // See erase.go.
		return err
	}
	empty, err := identify(c)
	if err == nil && empty {
		if !create {
			return fmt.Errorf("the file is empty, so the %w", storage.ErrNoHub)
		}
		err = createSchema(c)
	}
	if err != nil {
		return err
	}
	var mode string
	if err := c.query("PRAGMA journal_mode = WAL").each(func(r row) error { mode = r.text(0); return nil }); err != nil {
		return err
	}
	if mode != "wal" {
		return errors.New("the file system does not support SQLite's write-ahead log; keep the file on a local disk")
	}
	if err := c.exec(waitingIndex); err != nil {
		return err
	}
	// A larger cache is slower, since most commits scan it. The closing read opens the log's index.
	return c.exec("PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 33554432; PRAGMA cache_size = -4096; PRAGMA user_version")
}

// createSchema is one transaction, so that no header without the application ID is ever on disk.
func createSchema(c *conn) error {
	return c.transaction(beginRead, func() error {
		// Compaction needs this, and it must be the file's first write.
		if err := c.exec("PRAGMA auto_vacuum = INCREMENTAL"); err != nil {
			return err
		}
		if empty, err := identify(c); err != nil || !empty {
			return err
		}
		return c.exec(fmt.Sprintf("%s; PRAGMA application_id = %d; PRAGMA user_version = %d", schema, applicationID, formatVersion))
	})
}

// identify checks the format as SQLite sees it, the log included.
func identify(c *conn) (empty bool, err error) {
	err = c.query(`SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
		FROM pragma_application_id, pragma_user_version`).each(func(r row) error {
		empty = r.int(0) == 0 && r.int(2) == 0
		if empty {
			return nil
		}
		return checkFormat(r.int(0), r.int(1))
	})
	return empty, err
}
