// Package stream holds the stored form of an instance's streams. It does no I/O.
//
// The head of an instance has a [Log] for each stream, with the latest items. Earlier items lie in pages, which are
// blobs of the instance's series, and never change. So a reader that keeps up reads only the head. When a run is
// replaced, its logs become a blob too, so that its readers can finish.
package stream

import (
	"cmp"
	"strconv"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
)

const (
	// PageBytes is the size from which the latest items of a stream become a page.
	PageBytes = 8 << 10
	// KeptPages bounds the pages of one stream. With small items that is about 64 MiB.
	KeptPages = 8192
	// itemOverhead is what an item counts beside its value, so that the bounds on bytes also bound the items.
	itemOverhead = 16
)

// SizeOf returns what an item with this value counts towards a bound.
func SizeOf(value string) int { return len(value) + itemOverhead }

// Write is some items for one stream. Its JSON form is stored.
//
//json:label stored/stream-write
type Write struct {
	Stream string   `json:"stream"`
	Values []string `json:"values"`
}

// Writes is the items of one writer, in the order of their writing.
type Writes []Write

// Add appends an item.
func (w *Writes) Add(stream, value string) {
	if last := len(*w) - 1; last >= 0 && (*w)[last].Stream == stream {
		(*w)[last].Values = append((*w)[last].Values, value)
		return
	}
	*w = append(*w, Write{Stream: stream, Values: []string{value}})
}

// Item is one entry of a stream.
type Item struct {
	Offset int64
	// Writer is the idempotency key of an activity's call, and is empty for the orchestration itself.
	Writer string
	// Reset says that the writer's earlier items no longer count. Such an item has no value.
	Reset bool
	Value string
}

// Page is a part of a stream. Its JSON form is stored.
//
//json:label stored/stream-page
type Page struct {
	// Offset is that of the first item.
	Offset int64   `json:"offset,omitzero"`
	Chunks []chunk `json:"chunks,omitzero"`
}

// chunk is items of one writer that follow each other: first a reset, if there is one, and then the values.
//
//json:label stored/stream-chunk
type chunk struct {
	Writer string   `json:"writer,omitzero"`
	Reset  bool     `json:"reset,omitzero"`
	Values []string `json:"values,omitzero"`
}

// Items returns the items of the page.
func (p Page) Items() (items []Item) {
	add := func(item Item) {
		item.Offset = p.Offset + int64(len(items))
		items = append(items, item)
	}
	for _, c := range p.Chunks {
		if c.Reset {
			add(Item{Writer: c.Writer, Reset: true})
		}
		for _, value := range c.Values {
			add(Item{Writer: c.Writer, Value: value})
		}
	}
	return items
}

// Log is the state of one stream. Its JSON form is stored.
//
//json:label stored/stream
type Log struct {
	// Length counts the items that the stream has had, and so is the offset of the next one.
	Length int64 `json:"length"`
	// The pages from FirstPage up to, but not including, NextPage are stored.
	FirstPage int `json:"firstPage,omitzero"`
	NextPage  int `json:"nextPage,omitzero"`
	// Tail holds the items after the last page, and TailBytes is their size.
	Tail      Page `json:"tail,omitzero"`
	TailBytes int  `json:"tailBytes,omitzero"`
}

// Append adds an item with a value.
func (l *Log) Append(writer, value string) {
	chunks := l.Tail.Chunks
	if len(chunks) == 0 || chunks[len(chunks)-1].Writer != writer {
		l.beginChunk(chunk{Writer: writer})
	}
	last := &l.Tail.Chunks[len(l.Tail.Chunks)-1]
	last.Values = append(last.Values, value)
	l.TailBytes += SizeOf(value)
	l.Length++
}

// AppendReset adds an item which says that the earlier items of a writer no longer count.
func (l *Log) AppendReset(writer string) {
	l.beginChunk(chunk{Writer: writer, Reset: true})
	l.Length++
}

func (l *Log) beginChunk(c chunk) {
	l.Tail.Chunks = append(l.Tail.Chunks, c)
	l.TailBytes += SizeOf(c.Writer)
}

// TakePage makes a page of the tail, and returns that with its number. The caller must store the page.
func (l *Log) TakePage() (number int, _ Page) {
	page := l.Tail
	l.Tail = Page{Offset: l.Length}
	l.TailBytes = 0
	l.NextPage++
	return l.NextPage - 1, page
}

// Trim gives up the oldest page if the stream has too many. The caller must then delete the page of that number.
func (l *Log) Trim() (number int, trimmed bool) {
	if l.NextPage-l.FirstPage <= KeptPages {
		return 0, false
	}
	l.FirstPage++
	return l.FirstPage - 1, true
}

// FilePrefix returns what the file names of one run's streams start with, within their series.
func FilePrefix(incarnation string) string { return "stream-" + ids.Derive(incarnation) + "-" }

// PageFile returns the file name of a page.
func PageFile(incarnation, stream string, number int) string {
	return FilePrefix(incarnation) + ids.Derive(stream) + "-" + strconv.Itoa(number) + ".json"
}

// LogsFile returns the name of the file that holds the logs of a run which has been replaced, by their streams' names.
func LogsFile(incarnation string) string { return FilePrefix(incarnation) + "logs.json" }

// CompareDeliveries orders the deliveries of an activity from which two batches are. The greatest has the last word.
//
// Only a store without transactions can hold several work items for one attempt. Each of them runs to an outcome, so
// any order among them will do, as long as it is the same every time. A work item that is sent anew comes after those
// that it replaces, and a run of one that is in no queue yet comes first.
func CompareDeliveries(a, b history.Batch) int {
	return cmp.Or(a.Sent.Compare(b.Sent), cmp.Compare(a.WorkItem, b.WorkItem), cmp.Compare(a.Delivery, b.Delivery))
}
