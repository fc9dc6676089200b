package sqlite

import (
	"bytes"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/stored"
	"github.com/taskhub-go/durable/tracking"
)

const (
	positionBits = 24
	maxPosition  = 1<<positionBits - 1
	// chunkBytes is the size at which a run of events is cut into another row.
	chunkBytes = 64 << 10
)

// chunk is a row of history: events from a position on, one to a line.
type chunk struct {
	position int
	lines    []byte
}

func chunkKey(instance int64, position int) int64 { return instance<<positionBits | int64(position) }

func encodeChunks(c tracking.Change) ([]chunk, error) {
	if c.Keep() < 0 || c.Head.Length > maxPosition {
		return nil, fmt.Errorf("a history of %d events cannot end in %d new ones", c.Head.Length, len(c.Events))
	}
	var chunks []chunk
	var lines []byte
	first := 0
	for i := range c.Events {
		line, err := stored.Encode(&c.Events[i])
		if err != nil {
			return nil, err
		}
		lines = append(lines, line...)
		lines = append(lines, '\n')
		if len(lines) >= chunkBytes || i == len(c.Events)-1 {
			chunks = append(chunks, chunk{c.Keep() + first, lines})
			first, lines = i+1, nil
		}
	}
	return chunks, nil
}

func appendChunks(c *conn, instance int64, chunks []chunk) error {
	for _, ch := range chunks {
		if err := c.query("INSERT INTO history (key, events) VALUES (?, ?)").int(chunkKey(instance, ch.position)).rawText(ch.lines).run(); err != nil {
			return err
		}
	}
	return nil
}

// truncate removes all but the first keep events of a history.
func truncate(c *conn, instance int64, keep int) error {
	first, cut := chunkKey(instance, 0), chunkKey(instance, keep)
	err := c.query("DELETE FROM history WHERE key BETWEEN ? AND ?").int(cut, chunkKey(instance, maxPosition)).run()
	if err != nil || keep == 0 {
		return err
	}
	// The last row that is left may reach past the cut.
	var last int64
	var kept []byte
	err = c.query("SELECT key, events FROM history WHERE key BETWEEN ? AND ? ORDER BY key DESC LIMIT 1").int(first, cut).each(func(r row) error {
		last = r.int(0)
		position := last
		for line := range bytes.Lines(r.view(1)) {
			position++
			if position <= cut {
				kept = append(kept, line...)
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.query("UPDATE history SET events = ? WHERE key = ?").rawText(kept).int(last).run()
}

// readChunks copies a history out undecoded, so that the snapshot is held only briefly.
func readChunks(c *conn, instance int64) (rows [][]byte, err error) {
	err = c.query("SELECT events FROM history WHERE key BETWEEN ? AND ? ORDER BY key").
		int(chunkKey(instance, 0), chunkKey(instance, maxPosition)).each(func(r row) error {
		rows = append(rows, bytes.Clone(r.view(0)))
		return nil
	})
	return rows, err
}

func decodeChunks(rows [][]byte, length int) ([]history.Event, error) {
	if len(rows) == 0 {
		return nil, nil
	}
	events := make([]history.Event, 0, min(max(length, 0), maxPosition))
	for _, lines := range rows {
		for line := range bytes.Lines(lines) {
			events = append(events, history.Event{})
			if err := stored.Decode(line, &events[len(events)-1]); err != nil {
				return nil, corrupt(fmt.Sprintf("history event %d", len(events)-1), err)
			}
		}
	}
	return events, nil
}
