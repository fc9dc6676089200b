package sqlite

import (
	"bytes"

	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// A history is kept in chunks, each a row with a run of events. A chunk's key joins the key of its instance with the
// position of its first event, so a history is one range of keys.

func chunkKey(instance int64, position int) int64 {
	return instance<<sqlstore.PositionBits | int64(position)
}

func appendChunks(c *conn, instance int64, chunks []sqlstore.Chunk) error {
	const sql = "INSERT INTO history (key, events) VALUES (?, ?)"
	for _, ch := range chunks {
		if err := c.query(sql).int(chunkKey(instance, ch.Position)).rawText(ch.Lines).run(); err != nil {
			return err
		}
	}
	return nil
}

// truncateHistory removes all but the first keep events of a history.
func truncateHistory(c *conn, instance int64, keep int) error {
	cut := chunkKey(instance, keep)
	end := chunkKey(instance, sqlstore.MaxPosition)
	err := c.query("DELETE FROM history WHERE key BETWEEN ? AND ?").int(cut, end).run()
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

func readChunks(c *conn, instance int64) ([][]byte, error) {
	query := c.query("SELECT events FROM history WHERE key BETWEEN ? AND ? ORDER BY key").
		int(chunkKey(instance, 0), chunkKey(instance, sqlstore.MaxPosition))
	return collect(query, func(r row) []byte { return bytes.Clone(r.view(0)) })
}
