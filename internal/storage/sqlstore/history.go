package sqlstore

import (
	"bytes"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/stored"
	"github.com/taskhub-go/durable/tracking"
)

const (
	// PositionBits is enough for the position of any event in a history.
	PositionBits = 24
	// MaxPosition bounds the length of a history.
	MaxPosition = 1<<PositionBits - 1
	// chunkBytes is the size at which a run of events is cut into another chunk.
	chunkBytes = 64 << 10
)

// Chunk is a row of a history. It holds the events from a position on, one to a line. Most often that is one episode.
type Chunk struct {
	Position int
	Lines    []byte
}

func encodeChunks(c *tracking.Change) ([]Chunk, error) {
	if c.Keep() < 0 || c.Head.Length > MaxPosition {
		return nil, fmt.Errorf("a history of %d events cannot end in %d new ones", c.Head.Length, len(c.Events))
	}
	const usualEventBytes = 160
	var chunks []Chunk
	current := Chunk{Position: c.Keep()}
	for i := range c.Events {
		if current.Lines == nil {
			current.Lines = make([]byte, 0, min(usualEventBytes*(len(c.Events)-i), chunkBytes+usualEventBytes))
		}
		var err error
		current.Lines, err = stored.AppendEvent(current.Lines, &c.Events[i])
		if err != nil {
			return nil, err
		}
		current.Lines = append(current.Lines, '\n')
		if len(current.Lines) >= chunkBytes || i == len(c.Events)-1 {
			chunks = append(chunks, current)
			current = Chunk{Position: c.Keep() + i + 1}
		}
	}
	return chunks, nil
}

// decodeChunks takes the length that the head states only as a hint, since the head may be damaged.
func decodeChunks(chunks [][]byte, length int) ([]history.Event, error) {
	if len(chunks) == 0 {
		return nil, nil
	}
	events := make([]history.Event, 0, min(max(length, 0), MaxPosition))
	for _, lines := range chunks {
		for line := range bytes.Lines(lines) {
			position := len(events)
			events = append(events, history.Event{})
			if err := stored.Decode(line, &events[position]); err != nil {
				return nil, Corrupt(fmt.Sprintf("history event %d", position), err)
			}
		}
	}
	return events, nil
}
