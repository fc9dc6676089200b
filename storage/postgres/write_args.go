package postgres

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/tracking"
)

// writeStatement returns the statement that makes the writes, and that notes the refusal of each.
func writeStatement(writes ...*write) statement {
	var c writeColumns
	for _, w := range writes {
		c.add(w)
	}
	var set partSet
	var args []any
	for i, p := range parts {
		count, columns := c.of(p)
		if count > 0 {
			set |= 1 << i
			args = append(args, columns...)
		}
	}
	return statement{sql: set.sql(), args: args, read: func(r rows) error { return readRefusals(r, writes) }}
}

// readRefusals prefers a message that is gone to a conflict, since the head of such a write is left unwritten too.
func readRefusals(r rows, writes []*write) error {
	for _, w := range writes {
		w.refusal = nil
	}
	for r.Next() {
		var id int64
		var goneKey *int64
		if err := r.Scan(&id, &goneKey); err != nil {
			return err
		}
		w := writes[slices.IndexFunc(writes, func(w *write) bool { return w.id == id })]
		if goneKey == nil {
			w.refusal = cmp.Or(w.refusal, tracking.ErrConflict)
			continue
		}
		gone, hasOthers := errors.AsType[*storage.GoneError](w.refusal)
		if !hasOthers {
			gone = new(storage.GoneError)
		}
		gone.Keys = append(gone.Keys, sqlstore.FormatNumber(*goneKey))
		w.refusal = gone
	}
	return nil
}

// writeColumns holds the parameters of each part. The fields of each are in the order of those parameters.
type writeColumns struct {
	consumed struct {
		write, key []int64
		onlyIfHeld []bool
		reader     []int64
		deliveries []int32
	}
	inserted, updated headRows
	deleted           struct{ write, key []int64 }
	cuts              struct {
		instanceRows
		keep []int32
	}
	forgotten struct {
		instanceRows
		stamp []int64
	}
	results instanceRows
	garbage struct {
		write       []int64
		first, last [][]byte
	}
	chunks struct {
		instanceRows
		position []int32
		events   [][]byte
	}
	seen struct {
		instanceRows
		message [][]byte
		stamp   []int64
	}
	blobs struct {
		write      []int64
		name, data [][]byte
	}
	messages struct {
		messageRows
		reader, lockFor []int64
	}
	waiting messageRows
}

// of returns how many rows a part has, and its parameters.
func (c *writeColumns) of(p *part) (count int, args []any) {
	switch p {
	case lockConsumed:
		r := &c.consumed
		return len(r.write), []any{r.write, r.key, r.onlyIfHeld, r.reader, r.deliveries}
	case insertHeads:
		return c.inserted.args()
	case updateHeads:
		return c.updated.args()
	case deleteMessages:
		return len(c.deleted.write), []any{c.deleted.write, c.deleted.key}
	case cutHistories:
		return len(c.cuts.write), []any{c.cuts.write, c.cuts.instance, c.cuts.keep}
	case forgetSeen:
		return len(c.forgotten.write), []any{c.forgotten.write, c.forgotten.instance, c.forgotten.stamp}
	case forgetResults:
		return len(c.results.write), []any{c.results.write, c.results.instance}
	case deleteBlobs:
		return len(c.garbage.write), []any{c.garbage.write, c.garbage.first, c.garbage.last}
	case insertChunks:
		return len(c.chunks.write), []any{c.chunks.write, c.chunks.instance, c.chunks.position, c.chunks.events}
	case insertSeen:
		return len(c.seen.write), []any{c.seen.write, c.seen.instance, c.seen.message, c.seen.stamp}
	case insertBlobs:
		return len(c.blobs.write), []any{c.blobs.write, c.blobs.name, c.blobs.data}
	case insertMessages:
		return len(c.messages.write), append(c.messages.args(), c.messages.reader, c.messages.lockFor)
	case insertWaiting:
		return len(c.waiting.write), c.waiting.args()
	default:
		return 0, nil
	}
}

func (c *writeColumns) add(w *write) {
	if w.change.Change != nil {
		c.addChange(w)
	}
	for _, item := range w.consume {
		c.consumed.write = append(c.consumed.write, w.id)
		c.consumed.key = append(c.consumed.key, keyOf(item))
		c.consumed.onlyIfHeld = append(c.consumed.onlyIfHeld, item.OnlyIfHeld)
		c.consumed.reader = append(c.consumed.reader, sqlstore.ReaderOf(item))
		c.consumed.deliveries = append(c.consumed.deliveries, int32(item.Deliveries))
	}
	for _, item := range slices.Concat(w.consume, w.discard) {
		c.deleted.write = append(c.deleted.write, w.id)
		c.deleted.key = append(c.deleted.key, keyOf(item))
	}
	for _, entry := range w.garbage {
		first, last := sqlstore.GarbageRange(entry)
		c.garbage.write = append(c.garbage.write, w.id)
		c.garbage.first = append(c.garbage.first, []byte(first))
		c.garbage.last = append(c.garbage.last, []byte(last))
	}
	for _, chunk := range w.chunks {
		c.chunks.add(w)
		c.chunks.position = append(c.chunks.position, int32(chunk.Position))
		c.chunks.events = append(c.chunks.events, chunk.Lines)
	}
	for _, b := range w.blobs {
		c.blobs.write = append(c.blobs.write, w.id)
		c.blobs.name = append(c.blobs.name, []byte(b.Name))
		c.blobs.data = append(c.blobs.data, b.Data)
	}
	for _, m := range w.messages {
		c.addMessage(w, m)
	}
}

func (c *writeColumns) addMessage(w *write, m message) {
	if m.WaitsInLine() {
		c.waiting.add(w, m)
		return
	}
	c.messages.add(w, m)
	c.messages.reader = append(c.messages.reader, m.Lock.Reader)
	c.messages.lockFor = append(c.messages.lockFor, micros(m.Lock.For))
}

func (c *writeColumns) addChange(w *write) {
	change := w.change
	for _, seen := range change.Seen {
		c.seen.add(w)
		c.seen.message = append(c.seen.message, []byte(seen.MessageID))
		c.seen.stamp = append(c.seen.stamp, seen.Stamp.UnixMicro())
	}
	old := parseRevision(change.Head.Revision)
	if change.Head.Revision == "" {
		c.inserted.add(w, old)
		return
	}

	c.updated.add(w, old)
	if int64(change.Keep()) < old.length {
		c.cuts.add(w)
		c.cuts.keep = append(c.cuts.keep, int32(change.Keep()))
	}
	if !change.Forget.IsZero() {
		c.forgotten.add(w)
		c.forgotten.stamp = append(c.forgotten.stamp, change.Forget.UnixMicro())
	}
	if w.forgetResults {
		c.results.add(w)
	}
}

// instanceRows is the first two parameters of a part that changes what belongs to an instance.
type instanceRows struct {
	write    []int64
	instance [][]byte
}

func (r *instanceRows) add(w *write) {
	r.write = append(r.write, w.id)
	r.instance = append(r.instance, []byte(w.instance))
}

// headRows is the parameters of headColumns.
type headRows struct {
	write, oldRevision, created, finished []int64
	id, name, head                        [][]byte
	length                                []int32
	entity, stalled                       []bool
	status, tags                          []string
}

func (r *headRows) add(w *write, old revision) {
	in := &w.change.Head.Instance
	r.write = append(r.write, w.id)
	r.oldRevision = append(r.oldRevision, old.number)
	r.id = append(r.id, []byte(w.instance))
	r.length = append(r.length, int32(w.change.Head.Length))
	r.entity = append(r.entity, ids.IsEntity(w.instance))
	r.name = append(r.name, []byte(in.Name))
	r.status = append(r.status, string(in.Status))
	r.stalled = append(r.stalled, in.Stalled != "")
	r.created = append(r.created, in.CreatedAt.UnixMicro())
	r.tags = append(r.tags, arrayText(w.change.Tags.Numbers()))
	r.head = append(r.head, w.change.HeadJSON)
	r.finished = append(r.finished, finishedColumn(w.instance, in))
}

func finishedColumn(id string, in *tracking.Instance) int64 {
	if ids.IsEntity(id) || !in.Status.Finished() {
		return 0
	}
	return storage.FinishTime(*in)
}

func (r *headRows) args() (count int, _ []any) {
	return len(r.write), []any{
		r.write, r.oldRevision, r.id, r.length, r.entity, r.name, r.status, r.stalled, r.created, r.tags, r.head,
		r.finished,
	}
}

// arrayText returns the text of an array, since the elements of a parameter cannot be arrays of different lengths.
func arrayText(numbers []int64) string {
	elements := make([]string, len(numbers))
	for i, n := range numbers {
		elements[i] = strconv.FormatInt(n, 10)
	}
	return "{" + strings.Join(elements, ",") + "}"
}

// messageRows is the parameters of messageArrays.
type messageRows struct {
	write, key, queue, delay        []int64
	queueName                       []string
	priority                        []int32
	activity, group, instance, body [][]byte
}

func (r *messageRows) add(w *write, m message) {
	r.write = append(r.write, w.id)
	r.key = append(r.key, m.key)
	r.queue = append(r.queue, m.Queue.Number)
	r.queueName = append(r.queueName, m.Queue.Name)
	r.activity = append(r.activity, []byte(m.Activity))
	r.priority = append(r.priority, int32(m.Priority))
	r.group = append(r.group, []byte(m.Group))
	r.instance = append(r.instance, []byte(m.Instance))
	r.body = append(r.body, m.Body)
	r.delay = append(r.delay, micros(m.Delay))
}

func (r *messageRows) args() []any {
	return []any{r.write, r.key, r.queue, r.queueName, r.activity, r.priority, r.group, r.instance, r.body, r.delay}
}
