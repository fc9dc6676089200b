package postgres

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

const (
	// batchBytes bounds a batch. A larger write has a transaction of its own.
	batchBytes = 4 << 20
	// roundBytes bounds what one statement of such a write carries, since the server takes at most 1 GB in one.
	roundBytes = 16 << 20
	// rowBytes stands for the other columns of a row.
	rowBytes = 100
)

// write is changes that take effect together or not at all. Every part is optional.
type write struct {
	// id names the write in its statement. It also becomes the revision of its head.
	id int64

	// These two are the checks, which can refuse the write.
	change  sqlstore.Change
	consume []storage.Item

	discard       []storage.Item
	garbage       []string
	forgetResults bool

	// instance is the one that chunks belong to.
	instance string
	chunks   []sqlstore.Chunk
	messages []message
	blobs    []storage.Blob

	// refusal is set once the write has run, if one of its checks has failed.
	refusal error
}

// message is an outgoing message, with the key that its row will have.
type message struct {
	storage.Outgoing
	key int64
}

// newWrite encodes a transaction.
func (d *db) newWrite(tx storage.Transaction) (*write, error) {
	change, err := sqlstore.EncodeChange(tx)
	if err != nil {
		return nil, err
	}
	w := &write{
		id:            newRevision(),
		change:        change,
		consume:       tx.Consume,
		garbage:       tx.DeleteBlobs,
		forgetResults: tx.ForgetResults,
		instance:      tx.Instance,
		chunks:        change.Chunks,
		messages:      make([]message, len(tx.Send)),
		blobs:         tx.PutBlobs,
	}
	for i, out := range tx.Send {
		w.messages[i] = message{Outgoing: out, key: d.lastMessageKey.Add(1)}
	}
	return w, nil
}

// newRevision is random, so that no revision comes twice even if a failover loses commits. It is never zero.
func newRevision() int64 { return rand.Int64() | 1 }

// outcome returns what has come of a write that has run.
func (w *write) outcome() (storage.Applied, error) {
	if w.refusal != nil {
		return storage.Applied{}, w.refusal
	}
	applied := storage.Applied{Sent: make([]storage.Item, len(w.messages))}
	for i, m := range w.messages {
		applied.Sent[i] = sqlstore.SentItem(m.Outgoing, sqlstore.FormatNumber(m.key))
	}
	if w.change.Change != nil {
		applied.Revision = revision{number: w.id, length: int64(w.change.Head.Length)}.text()
	}
	return applied, nil
}

func (w *write) size() int {
	size := len(w.change.HeadJSON) + rowBytes*(1+len(w.consume)+len(w.discard))
	for _, c := range w.chunks {
		size += chunkSize(c)
	}
	for _, m := range w.messages {
		size += messageSize(m)
	}
	for _, b := range w.blobs {
		size += blobSize(b)
	}
	return size
}

func chunkSize(c sqlstore.Chunk) int { return rowBytes + len(c.Lines) }
func messageSize(m message) int      { return rowBytes + len(m.Body) }
func blobSize(b storage.Blob) int    { return rowBytes + len(b.Data) }

// apply stores a transaction.
func (d *db) apply(ctx context.Context, tx storage.Transaction) (storage.Applied, error) {
	w, err := d.newWrite(tx)
	if err != nil {
		return storage.Applied{}, err
	}
	if err := d.commit(ctx, w); err != nil {
		return storage.Applied{}, err
	}
	return w.outcome()
}

// errBatchFailed says that nothing of a batch is stored, and that one of its writes may be to blame.
var errBatchFailed = errors.New("the batch has failed")

// commit runs a write, in a batch if it can.
func (d *db) commit(ctx context.Context, w *write) error {
	if w.size() > batchBytes {
		return d.commitLarge(ctx, w)
	}
	err := d.writeBatches.do(ctx, w)
	if errors.Is(err, errBatchFailed) {
		return d.run(ctx, writing, writeStatement(w))
	}
	return err
}

// commitBatch waits only briefly for a lock, as on an ID that a caller's open transaction has started. Each write then
// runs alone, so that only the one that needs the lock goes on waiting.
func (d *db) commitBatch(batch []*write) error {
	// Two transactions that lock the same instances do so in the same order.
	slices.SortStableFunc(batch, func(a, b *write) int { return cmp.Compare(a.instance, b.instance) })
	m := writing
	m.failsIfBlocked = true
	err := d.run(d.life, m, writeStatement(batch...))
	if isRefusedByServer(err) && !isOnStandby(err) {
		return errBatchFailed
	}
	return err
}

// takeWrites ends a batch before a write that needs the same row as an earlier one. The parts of one statement do not
// see each other's changes, so both writes would pass their checks.
func takeWrites(waiting []*write) int {
	if len(waiting) == 1 {
		return 1
	}
	type row struct{ table, key string }
	taken := make(map[row]int, 2*len(waiting))
	size := 0
	for i, w := range waiting {
		size += w.size()
		fits := i == 0 || size <= batchBytes
		take := func(table, key string) {
			owner, isTaken := taken[row{table, key}]
			fits = fits && (!isTaken || owner == i)
			taken[row{table, key}] = i
		}
		if w.change.Change != nil {
			take("instances", w.instance)
		}
		for _, item := range w.consume {
			take("messages", item.Key)
		}
		for _, b := range w.blobs {
			take("blobs", b.Name)
		}
		if !fits {
			return i
		}
	}
	return len(waiting)
}

// commitLarge sends the checks of a write in a first round, and its new rows in later ones.
func (d *db) commitLarge(ctx context.Context, w *write) error {
	checks := *w
	checks.chunks = nil
	checks.messages = nil
	checks.blobs = nil
	first := writeStatement(&checks)
	readChecks := first.read
	first.read = func(r rows) error {
		err := readChecks(r)
		return cmp.Or(err, checks.refusal)
	}

	rounds := [][]statement{{first}}
	addRound := func(part *write) { rounds = append(rounds, []statement{writeStatement(part)}) }
	for _, some := range splitBySize(w.chunks, chunkSize) {
		addRound(&write{instance: w.instance, chunks: some})
	}
	for _, some := range splitBySize(w.messages, messageSize) {
		addRound(&write{messages: some})
	}
	for _, some := range splitBySize(w.blobs, blobSize) {
		addRound(&write{blobs: some})
	}
	return d.runRounds(ctx, writing.large(), rounds)
}

// splitBySize ends each part with the value that brings it to roundBytes.
func splitBySize[T any](all []T, sizeOf func(T) int) (parts [][]T) {
	from, size := 0, 0
	for i, value := range all {
		size += sizeOf(value)
		if size >= roundBytes || i == len(all)-1 {
			parts = append(parts, all[from:i+1])
			from = i + 1
			size = 0
		}
	}
	return parts
}
