package move

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/stored"
	"github.com/taskhub-go/durable/tracking"
)

// These compare what was written with what has been read back. A codec may compress a blob anew, and may escape the
// strings in the engine's own JSON in another way.

func isSameBlob(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	const maxBytes = limit.JSONGrowth * limit.HistoryBytes
	a, errA := storage.Expand(a, maxBytes)
	b, errB := storage.Expand(b, maxBytes)
	return errA == nil && errB == nil && isSameJSON(a, b)
}

func isSameJSON(a, b []byte) bool {
	if bytes.Equal(a, b) {
		return true
	}
	a, errA := jsontext.AppendFormat(nil, a)
	b, errB := jsontext.AppendFormat(nil, b)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

func isSameRecord(a, b tracking.Record) bool {
	stateA, stateB := a.Head.State, b.Head.State
	if stateA.Blob() != stateB.Blob() || !isSameJSON([]byte(stateA.Text()), []byte(stateB.Text())) {
		return false
	}
	textA, errA := textWithoutState(a)
	textB, errB := textWithoutState(b)
	return errA == nil && errB == nil && bytes.Equal(textA, textB)
}

func textWithoutState(r tracking.Record) ([]byte, error) {
	const usualEventBytes = 256
	r.Head.State = history.Payload{}
	text, err := stored.AppendHead(make([]byte, 0, usualEventBytes*(len(r.History)+2)), &r.Head)
	for i := 0; i < len(r.History) && err == nil; i++ {
		text, err = stored.AppendEvent(text, &r.History[i])
	}
	byID := func(a, b tracking.Seen) int { return strings.Compare(a.MessageID, b.MessageID) }
	for _, seen := range slices.SortedFunc(slices.Values(r.Seen), byID) {
		text = fmt.Appendln(text, seen.MessageID, seen.Stamp.UnixMicro())
	}
	return text, err
}
