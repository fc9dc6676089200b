package instance

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/stream"
)

// An activity sends its items in numbered batches, and then its outcome with the count of those. For each call that
// has written, the head names the one delivery whose items count. These rules make the items that count those of the
// delivery whose outcome the history gets:
//
//   - A batch of a later delivery resets the call's items, and takes over. A batch of an earlier one is dropped.
//   - A batch that comes early waits in the head for those before it.
//   - An outcome waits until all its batches have come, and while a later delivery has taken over. If it stops waiting,
//     or has no batches, the call's items are reset.

const (
	// maxEarlyBatches bounds the batches of one call that wait in the head. Any others stay in their queue.
	maxEarlyBatches = 64
	// maxWriters is the number of writers past which the head does not keep those whose attempts have failed.
	maxWriters = 100
	// An outcome stops waiting once it has been tried maxOutcomeTries times, which takes about five minutes, and no
	// batch has come for writerSilence.
	maxOutcomeTries = 11
	writerSilence   = 5 * time.Minute
)

// streamWriter is a call of an activity that has written to streams. Its JSON form is stored.
//
//json:label stored/stream-writer
type streamWriter struct {
	// Next is the batch that the call's items go on with. It is nil between two attempts.
	Next *history.Batch `json:"next,omitzero"`
	// HeardAt is when the latest batch has come.
	HeardAt time.Time `json:"heardAt,omitzero"`
	// Early holds, by number, the payloads of the batches that have come before Next.
	Early map[int]string `json:"early,omitempty"`
	// Streams holds the names of the streams in which the call has items that count.
	Streams map[string]bool `json:"streams,omitempty"`
}

// isOf reports whether a batch is from the delivery whose items count. The writer may be nil.
func (w *streamWriter) isOf(b history.Batch) bool {
	return w != nil && w.Next != nil && stream.CompareDeliveries(b, *w.Next) == 0
}

// wants reports whether a batch has something to add. The writer may be nil.
func (w *streamWriter) wants(b history.Batch) bool {
	if w.isOf(b) {
		return b.Number >= w.Next.Number && w.Early[b.Number] == ""
	}
	return w == nil || w.Next == nil || stream.CompareDeliveries(b, *w.Next) > 0
}

// hasAllOf reports whether the items that count are exactly those of the delivery that has sent an outcome.
func (w *streamWriter) hasAllOf(outcome history.Message) bool {
	return outcome.Batch != nil && w.isOf(*outcome.Batch) && w.Next.Number >= outcome.Batch.Number
}

func (r *Record) writerOf(step int) *streamWriter {
	if len(r.state.Writers) == 0 {
		return nil
	}
	return r.state.Writers[r.activityKey(r.steps[step])]
}

// forBatch judges a StreamWritten message to a live orchestration.
func (t *triager) forBatch(a Arrival) Verdict {
	step := a.Event.Step
	isRunning := t.IsOpen(step) && t.steps[step].kind == history.TaskScheduled && !t.answered[step]
	writer := t.writerOf(step)
	switch {
	case a.Batch == nil || !isRunning || !writer.wants(*a.Batch):
		return Verdict{Discard, reasonShutOut}
	case writer.isOf(*a.Batch) && a.Batch.Number > writer.Next.Number && len(writer.Early) >= maxEarlyBatches:
		return Verdict{Action: RetryLater}
	}
	lazy.Put(&t.written, step, true)
	return Verdict{Action: Run}
}

// waitForBatches reports whether the outcome of an activity has to wait for its items, and then gives its verdict.
func (t *triager) waitForBatches(a Arrival) (_ Verdict, mustWait bool) {
	writer := t.writerOf(a.Event.Step)
	isSilent := writer == nil || t.Now.Sub(writer.HeardAt) >= writerSilence
	switch {
	case a.Batch == nil:
		return Verdict{}, false
	case t.written[a.Event.Step]:
		return Verdict{Action: NextTurn}, true
	case writer.hasAllOf(a.Message), a.Tries >= maxOutcomeTries && isSilent:
		return Verdict{}, false
	default:
		return Verdict{Action: RetryLater}, true
	}
}

// takeBatch takes in a StreamWritten message.
func (c *Checkpoint) takeBatch(m history.Message) {
	key, batch := c.activityKey(c.steps[m.Event.Step]), *m.Batch
	if !c.state.Writers[key].wants(batch) {
		return // An earlier message of this turn has shut it out.
	}
	c.changed = true
	if !c.state.Writers[key].isOf(batch) {
		c.resetWriter(key)
		first := batch
		first.Number = 0
		lazy.Put(&c.state.Writers, key, &streamWriter{Next: &first})
	}
	w := c.state.Writers[key]
	w.HeardAt = c.Now
	lazy.Put(&w.Early, batch.Number, m.Event.Payload.Text())
	for w.Early[w.Next.Number] != "" {
		var writes stream.Writes
		_ = json.Unmarshal([]byte(w.Early[w.Next.Number]), &writes) // A worker has encoded them.
		for name := range c.appendItems(key, writes) {
			lazy.Put(&w.Streams, name, true)
		}
		delete(w.Early, w.Next.Number)
		w.Next.Number++
	}
}

// resetWriter appends a reset to each stream in which a call has items, and forgets the call.
func (c *Checkpoint) resetWriter(key string) {
	w := c.state.Writers[key]
	if w == nil {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(w.Streams)) {
		c.appendReset(name, key)
	}
	delete(c.state.Writers, key)
}

// closeWriter takes in the outcome of an attempt of an activity. The items of a failed attempt stand until another
// attempt writes or ends, unless the head has no room to remember them.
func (c *Checkpoint) closeWriter(outcome history.Message) {
	w := c.writerOf(outcome.Event.Step)
	if w == nil {
		return
	}
	key := c.activityKey(c.steps[outcome.Event.Step])
	switch {
	case !w.hasAllOf(outcome):
		c.resetWriter(key)
	case outcome.Event.Failure == nil:
		delete(c.state.Writers, key)
	case len(c.state.Writers) > maxWriters:
		c.resetWriter(key)
	default:
		w.Next = nil
	}
}

// closeWriters forgets the writers of an execution that ends. After a failure, a rewind may run their calls again.
func (c *Checkpoint) closeWriters(status history.Status) {
	if status != history.Failed {
		c.state.Writers = nil
	}
	for _, w := range c.state.Writers {
		w.Next = nil
		w.Early = nil
	}
}
