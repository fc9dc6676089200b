package payload

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
)

func TestEstimateSizeFindsLargePartsAndEndsOnACycle(t *testing.T) {
	type node struct {
		Text        string
		Left, Right *node
		Hidden      string `json:"-"`
	}
	const size = 1 << 20
	text := strings.Repeat("x", size)
	for name, v := range map[string]any{
		"string":  text,
		"bytes":   []byte(text),
		"raw":     json.RawMessage(text),
		"payload": history.TextPayload(text),
		"numbers": make([]int, size/4),
		"nested":  map[string][]node{"a": {{Left: &node{Text: text}, Hidden: text}}},
	} {
		if got := EstimateSize(&v); got < size || got > size+200 {
			t.Errorf("%s: estimate = %d, want about %d", name, got, size)
		}
	}
	cycle := &node{Text: text}
	cycle.Left, cycle.Right = cycle, cycle
	if got := EstimateSize(cycle); got != limit.PayloadBytes {
		t.Errorf("estimate of a cycle = %d, want the limit", got)
	}
}
