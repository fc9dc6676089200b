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

// floor is no engine. It makes only taskhub's writes, on its schema and with its driver, with
// text of the same sizes, and commits together those that wait.
type floor struct {
	db     *sqlite3.Conn
	stmts  map[string]*sqlite3.Stmt
	writes chan write
	err    error
}

type write struct {
	do   func()
	done chan error
}

var head, episode, message = strings.Repeat("h", 330), strings.Repeat("e", 330), strings.Repeat("m", 310)

func openFloor(ctx context.Context, path string) (workload.Engine, func() error, error) {
	_, end, err := openHub(ctx, path)
	if err == nil {
		err = end()
	}
	if err != nil {
		return nil, nil, err
	}
	f := &floor{stmts: map[string]*sqlite3.Stmt{}, writes: make(chan write, 1024)}
	f.db, err = sqlite3.Open(path)
	if err != nil {
		return nil, nil, err
	}
	go f.commit()
	end = func() error {
		close(f.writes)
		for _, s := range f.stmts {
			f.err = errors.Join(f.err, s.Close())
		}
		return errors.Join(f.err, f.db.Close())
	}
	return f, end, f.db.Exec("PRAGMA synchronous = FULL; PRAGMA wal_autocheckpoint = 4000; PRAGMA cache_size = -4096")
}

func (f *floor) commit() {
	for first := range f.writes {
		group := []write{first}
		for f.exec("BEGIN IMMEDIATE", ""); len(f.writes) > 0; {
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

// exec binds the text, if any, and then the numbers. It returns the key of the latest new row.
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

func (f *floor) Chain(_ context.Context, steps int) (int, error) {
	var instance, item int64
	send := func(queue int64) {
		item = f.exec("INSERT INTO messages VALUES (NULL, ?3, 1, ?2, 0, ?3, ?3, ?3, 1, 0, '', ?1)", message, queue, time.Now().UnixMicro())
	}
	w := write{done: make(chan error, 1), do: func() {
		instance = f.exec("INSERT INTO instances VALUES (NULL, 1, ?1, 1, 'Chain', 'Pending', 0, ?2, x'', 0, '"+head+"')", ids.NewOrdered(), time.Now().UnixMicro())
		send(instance % 4)
	}}
	for turn := int64(0); ; turn++ {
		f.writes <- w
		if err := <-w.done; err != nil || turn > int64(steps) {
			return steps, err
		}
		w.do = func() {
			status := map[int64]string{0: ", status = 'Running'", int64(steps): ", status = 'Completed'"}[turn]
			f.exec("UPDATE instances SET head = ?1, version = ?3, length = ?3"+status+" WHERE key = ?2", head, instance, turn)
			f.exec("INSERT INTO history VALUES (?2, ?1)", episode, instance<<24|turn)
			if turn > 0 && turn < int64(steps) {
				f.exec("UPDATE messages SET body = ?1, nonce = ?3 WHERE key = ?2", message, item, time.Now().UnixNano())
			} else if f.exec("DELETE FROM messages WHERE key = ?2", "", item); turn == 0 {
				send(-1)
			}
		}
	}
}

func (*floor) FanOut(context.Context, int) (int, error) { return 0, errors.ErrUnsupported }
