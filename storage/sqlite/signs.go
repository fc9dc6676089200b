package sqlite

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// A worker's sign of life is a file that its process keeps locked, in a folder beside the database. The system ends the
// lock when the process ends, and at no other time. The lock belongs to one open file and not to the process, so two
// workers in one process see each other's, and no descriptor of the database itself is opened or closed.
//
// A file holds its own number in the file system from after its worker has locked it until before the worker unlocks
// it. So a file that holds its own number and is not locked is a dead worker's. A file that is gone, empty or
// unreadable says nothing. Neither does a copy, which has another number and which no worker has ever locked.

// numberOffset is where a file holds its number. Windows lets nobody write to the first byte, which is the locked one.
const numberOffset = 1

type signs struct {
	*db
	folder signFolder

	mu    sync.Mutex
	shown map[storage.Sign]shownSign
}

// shownSign is the file of one of this handle's workers.
type shownSign struct {
	file *os.File
	lock *flock.Flock
}

func newSigns(d *db) *signs {
	return &signs{db: d, folder: signFolder{d.identity.target}, shown: map[storage.Sign]shownSign{}}
}

// prefix begins the names of this hub's files, since the hubs of a database share the folder.
func (s *signs) prefix() string { return fmt.Sprint(s.hub, "-") }

func (s *signs) nameOf(sign storage.Sign) string {
	return s.prefix() + sqlstore.FormatNumber(int64(sign))
}

func (s *signs) Show(ctx context.Context, sign storage.Sign) error {
	// A database that has been replaced must get no files from the workers of the earlier one.
	if err := s.identity.check(); err != nil {
		return err
	}
	if err := s.Remove(ctx, sign); err != nil {
		return err
	}
	file, err := s.folder.create(s.nameOf(sign))
	if err != nil {
		return err
	}
	shown := shownSign{file: file, lock: lockOn(s.folder.pathOf(s.nameOf(sign)))}
	s.mu.Lock()
	s.shown[sign] = shown
	s.mu.Unlock()
	if err := shown.begin(); err != nil {
		return errors.Join(err, s.Remove(ctx, sign))
	}
	return nil
}

// lockOn returns a lock that never creates its file.
func lockOn(path string) *flock.Flock { return flock.New(path, flock.SetFlag(os.O_RDONLY)) }

func (s shownSign) begin() error {
	locked, err := s.lock.TryLock()
	if err != nil {
		return err
	}
	// A file system that grants every lock would make a live worker look dead.
	probe := lockOn(s.lock.Path())
	defer probe.Close()
	isFree, err := probe.TryRLock()
	if err != nil {
		return err
	}
	if !locked || isFree {
		return fmt.Errorf("cannot keep %s locked", s.lock.Path())
	}
	info, err := s.file.Stat()
	if err != nil {
		return err
	}
	_, err = s.file.WriteAt([]byte(fileNumber(info)), numberOffset)
	return err
}

func (s shownSign) end() error {
	return errors.Join(s.file.Truncate(0), s.file.Close(), s.lock.Unlock())
}

func (s *signs) List(context.Context) (map[storage.Sign]storage.SignState, error) {
	names, err := s.folder.files()
	if err != nil {
		return nil, err
	}
	states := map[storage.Sign]storage.SignState{}
	for _, name := range names {
		sign := storage.Sign(sqlstore.ParseNumber(strings.TrimPrefix(name, s.prefix())))
		if sign > 0 && name == s.nameOf(sign) {
			states[sign] = stateOfFile(s.folder.pathOf(name))
		}
	}
	return states, nil
}

// stateOfFile tries a shared lock, so that two processes that look at once do not take each other for the worker.
func stateOfFile(path string) storage.SignState {
	probe := lockOn(path)
	defer probe.Close()
	isFree, err := probe.TryRLock()
	if err != nil {
		return storage.Outdated
	}
	info, err := probe.Stat()
	switch {
	case err != nil || info.Size() == 0:
		return storage.Outdated
	case !isFree:
		return storage.Alive
	case holdsNumber(path, fileNumber(info)):
		return storage.Dead
	default:
		return storage.Outdated
	}
}

func holdsNumber(path, number string) bool {
	content, err := os.ReadFile(path)
	return err == nil && len(content) > numberOffset && string(content[numberOffset:]) == number
}

func (s *signs) Remove(_ context.Context, sign storage.Sign) error {
	s.mu.Lock()
	shown, isOwn := s.shown[sign]
	delete(s.shown, sign)
	s.mu.Unlock()
	var endErr error
	if isOwn {
		endErr = shown.end()
	}
	return errors.Join(endErr, s.folder.remove(s.nameOf(sign)))
}

// EndLocks searches before it takes the write lock, because no index has the reader and a backlog can be long.
func (s *signs) EndLocks(ctx context.Context, sign storage.Sign) error {
	const (
		findLocked = "SELECT key FROM messages WHERE hub = ? AND queue < 0 AND reader BETWEEN ? AND ?"
		endLock    = "UPDATE messages SET locked_until = ? WHERE key = ? AND reader BETWEEN ? AND ?"
	)
	lowest, highest := sign.Readers()
	keys, err := scan(ctx, s.db, func(c *conn) ([]int64, error) {
		return collect(c.query(findLocked).int(s.hub, lowest, highest), func(r row) int64 { return r.int(0) })
	})
	if err != nil || len(keys) == 0 {
		return err
	}
	return s.write(ctx, func(c *conn) error {
		now := time.Now().UnixMicro()
		for _, key := range keys {
			if err := c.query(endLock).int(now, key, lowest, highest).run(); err != nil {
				return err
			}
		}
		return nil
	})
}
