package sqlite

import (
	"bytes"
	"context"
	"math/rand/v2"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/tracking"
)

type instances struct{ *db }

// storedHead is a row of instances. It is zero if there is no such row.
type storedHead struct {
	sqlstore.Head
	ref    rowRef
	length int64
}

// storedHeadOf takes a row that begins with the columns key, version, length and head.
func storedHeadOf(r row) storedHead {
	ref := rowRef{r.int(0), r.int(1)}
	head := sqlstore.Head{Revision: tracking.Revision(ref.String()), JSON: bytes.Clone(r.view(3))}
	return storedHead{Head: head, ref: ref, length: r.int(2)}
}

func (d *db) readHead(c *conn, id string) (storedHead, error) {
	query := c.query("SELECT key, version, length, head FROM instances WHERE hub = ? AND id = ?").int(d.hub).text(id)
	return only(query, storedHeadOf)
}

func (d instances) Head(ctx context.Context, id string) (tracking.Head, error) {
	head, err := read(ctx, d.db, func(c *conn) (storedHead, error) {
		head, err := d.readHead(c, id)
		if err != nil || head.Revision != "" {
			return head, err
		}
		return storedHead{}, d.checkHub(c)
	})
	if err != nil {
		return tracking.Head{}, err
	}
	return head.Decode()
}

func (d instances) Revisions(ctx context.Context, ids []string) ([]tracking.Revision, error) {
	const sql = "SELECT key, version FROM instances WHERE hub = ? AND id = ?"
	revisionOf := func(r row) tracking.Revision { return tracking.Revision(rowRef{r.int(0), r.int(1)}.String()) }
	// One snapshot spares each statement the locks of a transaction of its own.
	return read(ctx, d.db, inSnapshot(func(c *conn) (revisions []tracking.Revision, err error) {
		revisions = make([]tracking.Revision, len(ids))
		for i, id := range ids {
			revisions[i], err = only(c.query(sql).int(d.hub).text(id), revisionOf)
			if err != nil {
				return nil, err
			}
		}
		return revisions, nil
	}))
}

func (d instances) Load(ctx context.Context, id string) (tracking.Record, error) {
	found, err := read(ctx, d.db, inSnapshot(func(c *conn) (sqlstore.Record, error) { return d.readRecord(c, id) }))
	if err != nil {
		return tracking.Record{}, err
	}
	return found.Decode()
}

func (d *db) readRecord(c *conn, id string) (sqlstore.Record, error) {
	head, err := d.readHead(c, id)
	if err != nil || head.Revision == "" {
		return sqlstore.Record{}, err
	}
	record := sqlstore.Record{Head: head.Head}
	if head.length > 0 {
		record.Chunks, err = readChunks(c, head.ref.key)
		if err != nil {
			return sqlstore.Record{}, err
		}
	}
	query := c.query("SELECT message, stamp FROM seen WHERE instance = ?").int(head.ref.key)
	record.Seen, err = collect(query, func(r row) tracking.Seen {
		return tracking.Seen{MessageID: r.text(0), Stamp: time.UnixMicro(r.int(1)).UTC()}
	})
	return record, err
}

func (d instances) Apply(ctx context.Context, tx storage.Transaction) (storage.Applied, error) {
	change, err := sqlstore.EncodeChange(tx)
	if err != nil {
		return storage.Applied{}, err
	}
	var applied storage.Applied
	err = d.write(ctx, func(c *conn) (err error) {
		// The revision check comes first, so that a conflict has nothing to undo.
		if tx.Change != nil {
			applied.Revision, err = d.putRecord(c, change)
			if err != nil {
				return err
			}
		}
		applied.Sent, err = d.exchange(c, tx.Consume, tx.Send)
		if err != nil {
			return err
		}
		if err := d.deleteGarbage(c, tx.DeleteBlobs); err != nil {
			return err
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

func (d *db) putRecord(c *conn, ch sqlstore.Change) (tracking.Revision, error) {
	putHead := d.updateHead
	if ch.Head.Revision == "" {
		putHead = d.insertHead
	}
	revision, err := putHead(c, ch)
	if err != nil {
		return "", err
	}
	if err := appendChunks(c, revision.key, ch.Chunks); err != nil {
		return "", err
	}
	if err := updateSeen(c, revision.key, ch.Change); err != nil {
		return "", err
	}
	return tracking.Revision(revision.String()), nil
}

func updateSeen(c *conn, instance int64, ch *tracking.Change) error {
	const (
		forget   = "DELETE FROM seen WHERE instance = ? AND stamp <= ?"
		remember = "INSERT OR REPLACE INTO seen (message, instance, stamp) VALUES (?, ?, ?)"
	)
	if !ch.Forget.IsZero() {
		if err := c.query(forget).int(instance, ch.Forget.UnixMicro()).run(); err != nil {
			return err
		}
	}
	for _, s := range ch.Seen {
		if err := c.query(remember).text(s.MessageID).int(instance, s.Stamp.UnixMicro()).run(); err != nil {
			return err
		}
	}
	return nil
}

// These statements write a head. Parameters 1 to 10 are the columns of insertInstance, which bindHead binds. Parameters
// 11 and 12 are the old revision, and 13 is the number of events that the change keeps.
const (
	insertInstance = `INSERT INTO instances (id, name, status, head, hub, version, created, length, stalled, tags)
		VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO NOTHING`

	setHead   = `UPDATE instances SET head = ?4, version = ?6, length = ?8`
	setStatus = `, status = ?3, stalled = ?9`
	setRest   = `, name = ?2, created = ?7, tags = ?10`

	ifRevision   = ` WHERE key = ?11 AND version = ?12 AND hub = ?5 AND id = ?1`
	ifSameStatus = ` AND status = ?3 AND stalled = ?9`
	ifSameRest   = ` AND created = ?7 AND name = ?2 AND tags = ?10`
	ifKeepsAll   = ` AND length = ?13`

	updateHeadOnly      = setHead + ifRevision + ifSameRest + ifKeepsAll + ifSameStatus
	updateHeadAndStatus = setHead + setStatus + ifRevision + ifSameRest + ifKeepsAll
	updateAllColumns    = setHead + setStatus + setRest + ifRevision
)

// bindHead binds the first ten parameters. The nonce is that of the new revision.
func (d *db) bindHead(s *statement, ch sqlstore.Change, nonce int64) *statement {
	in := &ch.Head.Instance
	return s.text(ch.ID, in.Name, string(in.Status)).
		rawText(ch.HeadJSON).
		int(d.hub, nonce, in.CreatedAt.UnixMicro(), int64(ch.Head.Length), flag(in.Stalled != "")).
		bytes(ch.Tags)
}

// insertHead returns the first revision of a new record.
func (d *db) insertHead(c *conn, ch sqlstore.Change) (rowRef, error) {
	nonce := rand.Int64()
	if err := d.bindHead(c.query(insertInstance), ch, nonce).changeOrConflict(); err != nil {
		return rowRef{}, err
	}
	key := c.raw.LastInsertRowID()
	return rowRef{key, nonce}, d.addTags(c, ch.Tags, ch.Head.Instance.CreatedAt.UnixMicro(), key)
}

// updateHead writes the head under its revision, cuts the history to the length that the change keeps, and returns the
// new revision.
//
// Setting a column rewrites its indexes, whatever the value. So updateHead first tries the statements that set few
// columns, which match only if the other columns already have their new values.
func (d *db) updateHead(c *conn, ch sqlstore.Change) (rowRef, error) {
	in := &ch.Head.Instance
	old := parseRowRef(string(ch.Head.Revision))
	next := rowRef{old.key, rand.Int64()}

	tries := []string{updateHeadOnly, updateHeadAndStatus}
	isFirstEpisode := ch.Keep() == 0 && len(ch.Events) > 0
	if isFirstEpisode || in.Status.Finished() {
		tries = tries[1:] // The status has most likely changed.
	}
	for _, sql := range tries {
		done, err := d.bindHead(c.query(sql), ch, next.nonce).int(old.key, old.nonce, int64(ch.Keep())).changed()
		if done || err != nil {
			return next, err
		}
	}

	// More has changed, or the revision is stale. In that case dropTags reports the conflict.
	if err := d.dropTags(c, ch.ID, old); err != nil {
		return rowRef{}, err
	}
	if err := d.bindHead(c.query(updateAllColumns), ch, next.nonce).int(old.key, old.nonce).run(); err != nil {
		return rowRef{}, err
	}
	if err := d.addTags(c, ch.Tags, in.CreatedAt.UnixMicro(), old.key); err != nil {
		return rowRef{}, err
	}
	return next, truncateHistory(c, old.key, ch.Keep())
}
