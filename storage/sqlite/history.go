package sqlite

import (
	"bytes"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/stored"
	"github.com/taskhub-go/durable/tracking"
)

// A history is kept in chunks, each a row with a run of events. A chunk's key joins the key of its instance with the
// position of its first event, so a history is one range of keys.

const (
	positionBits = 24
	maxPosition  = 1<<positionBits - 1
	// chunkBytes is the size at which a run of events is cut into another chunk.
	chunkBytes = 64 << 10
)

// chunk holds the events from a position on, one to a line.
type chunk struct {
	position int
	lines    []byte
}

func chunkKey(instance int64, position int) int64 { return instance<<positionBits | int64(position) }

func encodeChunks(c tracking.Change) ([]chunk, error) {
	if c.Keep() < 0 || c.Head.Length > maxPosition {
		return nil, fmt.Errorf("a history of %d events cannot end in %d new ones", c.Head.Length, len(c.Events))
	}
	const usualEventBytes = 160
	var chunks []chunk
	current := chunk{position: c.Keep()}
	for i := range c.Events {
		if current.lines == nil {
			current.lines = make([]byte, 0, min(usualEventBytes*(len(c.Events)-i), chunkBytes+usualEventBytes))
		}
		var err error
		current.lines, err = stored.AppendEvent(current.lines, &c.Events[i])
		if err != nil {
			return nil, err
		}
		current.lines = append(current.lines, '\n')
		if len(current.lines) >= chunkBytes || i == len(c.Events)-1 {
			chunks = append(chunks, current)
			current = chunk{position: c.Keep() + i + 1}
		}
	}
	return chunks, nil
}

func appendChunks(c *conn, instance int64, chunks []chunk) error {
	const sql = "INSERT INTO history (key, events) VALUES (?, ?)"
	for _, ch := range chunks {
		if err := c.query(sql).int(chunkKey(instance, ch.position)).rawText(ch.lines).run(); err != nil {
			return err
		}
	}
	return nil
}

// truncateHistory removes all but the first keep events of a history.
func truncateHistory(c *conn, instance int64, keep int) error {
	cut := chunkKey(instance, keep)
	err := c.query("DELETE FROM history WHERE key BETWEEN ? AND ?").int(cut, chunkKey(instance, maxPosition)).run()
	if err != nil || keep == 0 {
		return err
	}

	// The last chunk that is left may reach past the cut.
	const lastChunk = "SELECT key, events FROM history WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT 1"
	var lastKey int64
	var kept []byte
	err = c.query(lastChunk).int(chunkKey(instance, 0), cut).each(func(r row) error {
		lastKey = r.int(0)
		kept = firstLines(r.view(1), cut-lastKey)
		return nil
	})
	if err != nil {
		return err
	}
	return c.query("UPDATE history SET events = ? WHERE key = ?").rawText(kept).int(lastKey).run()
}

// firstLines returns a copy of the first n lines of text.
func firstLines(text []byte, n int64) []byte {
	var lines []byte
	for line := range bytes.Lines(text) {
		if n == 0 {
			break
		}
		lines = append(lines, line...)
		n--
	}
	return lines
}

// readChunks copies a history out undecoded, so that the snapshot is held only briefly.
func readChunks(c *conn, instance int64) ([][]byte, error) {
	query := c.query("SELECT events FROM history WHERE key BETWEEN ? AND ? ORDER BY key").
		int(chunkKey(instance, 0), chunkKey(instance, maxPosition))
	return collect(query, func(r row) []byte { return bytes.Clone(r.view(0)) })
}

// decodeChunks takes the length that the head states only as a hint, since the head may be damaged.
func decodeChunks(chunks [][]byte, length int) ([]history.Event, error) {
	if len(chunks) == 0 {
		return nil, nil
	}
	events := make([]history.Event, 0, min(max(length, 0), maxPosition))
	for _, lines := range chunks {
		for line := range bytes.Lines(lines) {
			position := len(events)
			events = append(events, history.Event{})
			if err := stored.Decode(line, &events[position]); err != nil {
				return nil, corrupt(fmt.Sprintf("history event %d", position), err)
			}
		}
	}
	return events, nil
}
