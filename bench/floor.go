package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/workload"
)

// floor is the contestant that shows what the storage alone costs. It is no engine: it makes only taskhub's writes, on
// taskhub's schema and driver, with text of the same sizes. Like taskhub, it commits together the writes that wait.
type floor struct {
	db     *sqlite3.Conn
	stmts  map[string]*sqlite3.Stmt
	writes chan write
	// err is the first failure. No statement runs after it.
	err error
}

// write is some statements for the goroutine that commits.
type write struct {
	do   func()
	done chan error
}

// These stand in for what taskhub stores.
var (
	head    = strings.Repeat("h", 330)
	episode = strings.Repeat("e", 330)
	message = strings.Repeat("m", 310)
)

func openFloor(ctx context.Context, path string) (workload.Engine, func() error, error) {
	// Opening a hub creates the schema.
	_, closeHub, err := openHub(ctx, path)
	if err != nil {
		return nil, nil, err
	}
	if err := closeHub(); err != nil {
		return nil, nil, err
	}
	db, err := sqlite3.Open(path)
	if err != nil {
		return nil, nil, err
	}
	f := &floor{db: db, stmts: map[string]*sqlite3.Stmt{}, writes: make(chan write, 1024)}
	go f.commitWrites()
	err = db.Exec("PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -4096")
	return f, f.close, err
}

func (f *floor) close() error {
	close(f.writes)
	for _, s := range f.stmts {
		f.err = errors.Join(f.err, s.Close())
	}
	return errors.Join(f.err, f.db.Close())
}

func (f *floor) commitWrites() {
	for first := range f.writes {
		f.exec("BEGIN IMMEDIATE", "")
		group := []write{first}
		for len(f.writes) > 0 {
			group = append(group, <-f.writes)
		}
		for _, w := range group {
			w.do()
		}
		f.exec("COMMIT", "")
		for _, w := range group {
			w.done <- f.err
		}
	}
}

// exec binds the text, if any, to ?1, and the numbers from ?2 on. It returns the key of the latest new row.
func (f *floor) exec(sql, text string, numbers ...int64) int64 {
	if f.stmts[sql] == nil && f.err == nil {
		f.stmts[sql], _, f.err = f.db.Prepare(sql)
	}
	if f.err != nil {
		return 0
	}
	s := f.stmts[sql]
	if text != "" {
		f.err = s.BindText(1, text)
	}
	for i, n := range numbers {
		f.err = errors.Join(f.err, s.BindInt64(2+i, n))
	}
	f.err = errors.Join(f.err, s.Exec())
	return f.db.LastInsertRowID()
}

// Chain makes one commit for each turn, and the first has the start too. A chain has one more turn than it has steps.
func (f *floor) Chain(_ context.Context, steps int) (int, error) {
	done := make(chan error, 1)
	commit := func(do func()) error {
		f.writes <- write{do, done}
		return <-done
	}
	c := floorChain{floor: f, lastTurn: int64(steps)}
	for turn := range c.lastTurn + 1 {
		if err := commit(func() { c.writeTurn(turn) }); err != nil {
			return steps, err
		}
	}
	return steps, nil
}

func (*floor) FanOut(context.Context, int) (int, error) { return 0, errors.ErrUnsupported }

// floorChain makes the writes of one chain.
type floorChain struct {
	*floor
	lastTurn int64
	// instanceKey and messageKey name the chain's rows. It has one message at a time.
	instanceKey, messageKey int64
}

const workItemQueue = -1

func (c *floorChain) writeTurn(turn int64) {
	const update = "UPDATE instances SET head = ?1, version = ?3, length = ?3"
	switch turn {
	case 0:
		insert := "INSERT INTO instances VALUES (NULL, 1, ?1, 1, 'Chain', 'Running', 0, ?2, x'', 0, '" + head + "')"
		c.instanceKey = c.exec(insert, ids.NewOrdered(), time.Now().UnixMicro())
		c.insertMessage(workItemQueue)
	case c.lastTurn:
		c.exec(update+", status = 'Completed' WHERE key = ?2", head, c.instanceKey, turn)
		c.deleteMessage()
	default: // The next activity takes the row of the one that is answered.
		c.exec(update+" WHERE key = ?2", head, c.instanceKey, turn)
		const reuse = "UPDATE messages SET body = ?1, nonce = ?3 WHERE key = ?2"
		c.exec(reuse, message, c.messageKey, time.Now().UnixNano())
	}
	c.exec("INSERT INTO history VALUES (?2, ?1)", episode, c.instanceKey<<24|turn)
}

func (c *floorChain) insertMessage(queue int64) {
	const insert = `INSERT INTO messages (nonce, hub, queue, due, sent, reader, locked_until, deliveries, returned,
		instance, group_name, body) VALUES (?3, 1, ?2, 0, ?3, ?3, ?3, 1, 0, '', '', ?1)`
	c.messageKey = c.exec(insert, message, queue, time.Now().UnixMicro())
}

func (c *floorChain) deleteMessage() {
	c.exec("DELETE FROM messages WHERE key = ?2", "", c.messageKey)
}
