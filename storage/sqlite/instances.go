package sqlite

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/stored"
	"github.com/taskhub-go/durable/tracking"
)

type instances struct{ *db }

// storedHead is a row of instances that has not been decoded yet.
type storedHead struct {
	version pair
	length  int64
	json    []byte
}

func (s storedHead) decode() (head tracking.Head, err error) {
	if s.json == nil {
		return tracking.Head{}, nil
	}
	head.Revision = tracking.Revision(s.version.String())
	return head, corrupt("head", stored.Decode(s.json, &head))
}

func scanHead(r row) storedHead {
	return storedHead{pair{r.int(0), r.int(1)}, r.int(2), append([]byte{}, r.view(3)...)}
}

func (d *db) readHead(c *conn, id string) (s storedHead, err error) {
	err = c.query("SELECT key, version, length, head FROM instances WHERE hub = ? AND id = ?").int(d.hub).text(id).each(func(r row) error {
		s = scanHead(r)
		return nil
	})
	return s, err
}

func (d instances) Head(ctx context.Context, id string) (tracking.Head, error) {
	s, err := read(ctx, d.db, func(c *conn) (s storedHead, err error) {
		s, err = d.readHead(c, id)
		if err == nil && s.json == nil {
			err = d.exists(c)
		}
		return s, err
	})
	if err != nil {
		return tracking.Head{}, err
	}
	return s.decode()
}

func (d instances) Load(ctx context.Context, id string) (record tracking.Record, err error) {
	var chunks [][]byte
	s, err := read(ctx, d.db, func(c *conn) (s storedHead, err error) {
		chunks, record.Seen = nil, nil
		err = c.transaction(beginRead, func() error {
			s, err = d.readHead(c, id)
			if err != nil || s.json == nil {
				return err
			}
			if s.length > 0 {
				chunks, err = readChunks(c, s.version.key)
				if err != nil {
					return err
				}
			}
			return c.query("SELECT message, stamp FROM seen WHERE instance = ?").int(s.version.key).each(func(r row) error {
				record.Seen = append(record.Seen, tracking.Seen{MessageID: r.text(0), Stamp: time.UnixMicro(r.int(1)).UTC()})
				return nil
			})
		})
		return s, err
	})
	if err == nil {
		record.Head, err = s.decode()
	}
	if err == nil {
		record.History, err = decodeChunks(chunks, record.Head.Length)
	}
	return record, err
}

// encodedChange is a change with its encoding done, off the writer's goroutine.
type encodedChange struct {
	*tracking.Change
	id     string
	head   []byte
	tags   digests
	chunks []chunk
}

func (d instances) Apply(ctx context.Context, tx storage.Transaction) (applied storage.Applied, err error) {
	change := encodedChange{Change: tx.Change, id: tx.Instance}
	if tx.Change != nil {
		change.head, err = stored.Encode(&tx.Change.Head)
		if err != nil {
			return applied, err
		}
		change.tags = digestsOfInstance(tx.Change.Head.Instance)
		change.chunks, err = encodeChunks(*tx.Change)
		if err != nil {
			return applied, err
		}
	}
	err = d.write(ctx, func(c *conn) (err error) {
		// The version check comes first: a conflict then has nothing to undo.
		if tx.Change != nil {
			applied.Revision, err = d.commit(c, change)
			if err != nil {
				return err
			}
		}
		applied.Sent, err = d.exchange(c, tx.Consume, tx.Send)
		if err != nil {
			return err
		}
		for _, garbage := range tx.DeleteBlobs {
			if err := d.deleteGarbage(c, garbage); err != nil {
				return err
			}
		}
		for _, blob := range tx.PutBlobs {
			if err := d.putBlob(c, blob); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return storage.Applied{}, err
	}
	return applied, nil
}

func (d *db) commit(c *conn, ch encodedChange) (tracking.Revision, error) {
	version, err := d.putHead(c, ch)
	if err == nil {
		err = appendChunks(c, version.key, ch.chunks)
	}
	if err == nil && !ch.Forget.IsZero() {
		err = c.query("DELETE FROM seen WHERE instance = ? AND stamp <= ?").int(version.key, ch.Forget.UnixMicro()).run()
	}
	for _, s := range ch.Seen {
		if err == nil {
			err = c.query("INSERT OR REPLACE INTO seen (message, instance, stamp) VALUES (?, ?, ?)").
				text(s.MessageID).int(version.key, s.Stamp.UnixMicro()).run()
		}
	}
	return tracking.Revision(version.String()), err
}

// putHead writes the head under its version, and leaves the history at the length that the change keeps.
func (d *db) putHead(c *conn, ch encodedChange) (pair, error) {
	in, old := ch.Head.Instance, parsePair(string(ch.Head.Revision))
	next, created := pair{old.key, rand.Int64()}, in.CreatedAt.UnixMicro()
	fill := func(sql string) *statement {
		return c.query(sql).text(ch.id, in.Name, string(in.Status)).rawText(ch.head).
			int(d.hub, next.nonce, created, int64(ch.Head.Length), flag(in.Stalled != "")).bytes(ch.tags)
	}
	if ch.Head.Revision == "" {
		err := orConflict(fill(`INSERT INTO instances (id, name, status, head, hub, version, created, length, stalled, tags)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING`).changed())
		next.key = c.raw.LastInsertRowID()
		if err != nil {
			return next, err
		}
		return next, d.indexTags(c, addTag, ch.tags, created, next.key)
	}
	// Setting a column rewrites its indexes, whatever the value, so each try sets more than the last.
	const (
		update, andStatus = `UPDATE instances SET head = ?4, version = ?6, length = ?8`, `, status = ?3, stalled = ?9`
		where             = ` WHERE key = ?11 AND version = ?12 AND hub = ?5 AND id = ?1`
		appends           = where + ` AND created = ?7 AND name = ?2 AND tags = ?10 AND length = ?13`
	)
	tries := []string{update + appends + ` AND status = ?3 AND stalled = ?9`, update + andStatus + appends}
	if in.Status.Finished() || (ch.Keep() == 0 && len(ch.Events) > 0) {
		tries = tries[1:] // the status has most likely changed
	}
	for _, sql := range tries {
		if done, err := fill(sql).int(old.key, old.nonce, int64(ch.Keep())).changed(); done || err != nil {
			return next, err
		}
	}
	err := d.dropTags(c, ch.id, old)
	if err == nil {
		err = fill(update+andStatus+`, name = ?2, created = ?7, tags = ?10`+where).int(old.key, old.nonce).run()
	}
	if err == nil {
		err = d.indexTags(c, addTag, ch.tags, created, old.key)
	}
	if err != nil {
		return next, err
	}
	return next, truncate(c, old.key, ch.Keep())
}
