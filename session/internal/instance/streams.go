package instance

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/stream"
)

// Only an instance's own commits add to its streams. So offsets have no gaps, and a head that shows the instance as
// finished also shows the ends of its streams. The items of activities come as messages; see stream_writers.go.

// Stream returns the state of a stream, which is zero if nothing has been written to it.
func (r *Record) Stream(name string) stream.Log {
	if log := r.state.Streams[name]; log != nil {
		return *log
	}
	return stream.Log{}
}

// StreamNames returns, in order, the names of the streams that have had items.
func (r *Record) StreamNames() []string { return slices.Sorted(maps.Keys(r.state.Streams)) }

// PageName returns the name of the document that holds a page of a stream, of this run or an earlier one.
func (r *Record) PageName(incarnation, name string, number int) string {
	return r.documentName(stream.PageFile(incarnation, name, number))
}

// LogsName returns the name of the document that holds the logs of an earlier run.
func (r *Record) LogsName(incarnation string) string {
	return r.documentName(stream.LogsFile(incarnation))
}

// storeLogs keeps the streams of a finished run that is about to be replaced, for the readers that are behind.
func (c *Checkpoint) storeLogs() {
	if len(c.state.Streams) > 0 {
		addDocument(c, c.LogsName(c.instance.Incarnation), c.state.Streams)
	}
}

// appendItems adds the items of a writer to their streams. It returns the names of those streams.
func (c *Checkpoint) appendItems(writer string, writes stream.Writes) (written map[string]bool) {
	if len(writes) == 0 {
		return nil
	}
	c.changed = true
	c.state.Series = c.Series()
	written = map[string]bool{}
	var surplus stream.Writes
	for _, w := range writes {
		log := c.logFor(w.Stream)
		if log == nil {
			surplus = append(surplus, w)
			continue
		}
		written[w.Stream] = true
		for _, value := range w.Values {
			log.Append(writer, value)
			c.storePageIfFull(w.Stream)
		}
		c.summary.Items += len(w.Values)
	}
	c.shrinkTails(written)
	c.setAsideItems(surplus)
	return written
}

func (c *Checkpoint) appendReset(name, writer string) {
	c.changed = true
	c.state.Streams[name].AppendReset(writer)
	c.storePageIfFull(name)
	c.summary.Resets++
}

// logFor returns the log of a stream, and makes it if need be. It returns nil if the instance has too many streams.
func (c *Checkpoint) logFor(name string) *stream.Log {
	if c.state.Streams[name] == nil && len(c.state.Streams) < limit.Streams {
		lazy.Put(&c.state.Streams, name, new(stream.Log))
	}
	return c.state.Streams[name]
}

func (c *Checkpoint) storePageIfFull(name string) {
	if c.state.Streams[name].TailBytes >= stream.PageBytes {
		c.storePage(name)
	}
}

func (c *Checkpoint) storePage(name string) {
	log := c.state.Streams[name]
	number, page := log.TakePage()
	addDocument(c, c.PageName(c.instance.Incarnation, name, number), page)
	if oldest, trimmed := log.Trim(); trimmed {
		c.extraGarbage = append(c.extraGarbage, c.PageName(c.instance.Incarnation, name, oldest))
	}
}

// shrinkTails keeps the head small, since every commit writes all of it. If the tails of the streams together would
// fill a page, it makes pages of those that have not just been written.
func (c *Checkpoint) shrinkTails(justWritten map[string]bool) {
	total := 0
	for _, log := range c.state.Streams {
		total += log.TailBytes
	}
	if total < stream.PageBytes {
		return
	}
	for name, log := range c.state.Streams {
		if log.TailBytes > 0 && !justWritten[name] {
			c.storePage(name)
		}
	}
}

// setAsideItems makes a dead letter of the items for streams that the instance has no room for. Their writer has gone
// on, and so cannot be given an error.
func (c *Checkpoint) setAsideItems(writes stream.Writes) {
	if len(writes) == 0 {
		return
	}
	text, _ := json.Marshal(writes) // Text always encodes.
	problem := fmt.Sprintf("the instance has its limit of %d streams; write to fewer names", limit.Streams)
	c.undeliverable = append(c.undeliverable, c.NewMessage(c.Address(), history.Event{
		Kind:    history.StreamWritten,
		Name:    writes[0].Stream,
		Payload: history.TextPayload(string(text)),
		Failure: &history.Failure{Message: problem},
	}))
}
