package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file serves an instance's stream as server-sent events. The ID of an event is OFFSET@RUN. It names the run,
// because a later run under the same ID counts from 0 again.

const (
	// endOffset stands for the offset in the ID of the last event. A browser that reconnects with it is told to stop.
	endOffset = "end"
	// keepAliveTime is how long a reply is silent at most, so that proxies keep it open.
	keepAliveTime = 15 * time.Second
	// readAhead is how many items may wait for a slow reader.
	readAhead = 16
)

// streamEnd is the data of the last event.
//
//json:label http/stream-end
type streamEnd struct {
	// RuntimeStatus is left out if the run has been purged or replaced meanwhile.
	RuntimeStatus history.Status `json:"runtimeStatus,omitzero"`
	// Message says why the stream cannot be read to its end.
	Message string `json:"message,omitzero"`
}

func (s *Server) readStream(x *exchange) error {
	id, name := x.args[0], rawStream(x.args[1])
	o, hasEnded, err := x.streamPosition()
	if err := cmp.Or(err, limit.CheckName("stream name", string(name))); err != nil {
		return err
	}
	if hasEnded {
		x.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	in, err := s.briefStatus(x.Context(), id)
	if errors.Is(err, taskhub.ErrNotFound) {
		return httpError{http.StatusNotFound, err.Error()}
	}
	if err != nil {
		return err
	}
	o.Expect.Incarnation = cmp.Or(o.Expect.Incarnation, in.Incarnation)

	ctx, leave, err := s.enterWait(x.Context())
	if err != nil {
		return err
	}
	defer leave()
	ctx, stop := s.untilClosed(ctx)
	defer stop()

	w := eventWriter{w: x.w, run: o.Expect.Incarnation}
	err = w.writeItems(ctx, taskhub.Read(ctx, s.hub, id, name, &o))
	// After any other error the reply just stops, and a browser goes on where it was.
	if err == nil || isLasting(err) {
		w.writeEnd(s.describeEnd(ctx, id, w.run, err))
	}
	return nil
}

// isLasting reports whether reading a stream again would fail in the same way.
func isLasting(err error) bool {
	_, isTrimmed := errors.AsType[*tracking.TrimmedError](err)
	return isTrimmed || errors.Is(err, taskhub.ErrNotFound) || errors.Is(err, taskhub.ErrInvalid)
}

func (s *Server) describeEnd(ctx context.Context, id, run string, readErr error) (end streamEnd) {
	if readErr != nil {
		end.Message = readErr.Error()
	}
	if in, err := s.briefStatus(ctx, id); err == nil && in.Incarnation == run {
		end.RuntimeStatus = in.Status
	}
	return end
}

// streamPosition returns where a caller wants to go on. The header outranks the query, which a browser sends again.
func (x *exchange) streamPosition() (o taskhub.ReadOptions, hasEnded bool, _ error) {
	lastID := x.Header.Get("Last-Event-ID")
	if lastID == "" {
		from, err := strconv.ParseUint(cmp.Or(x.text("from"), "0"), 10, 62)
		if err != nil {
			return o, false, badRequest("from is %.40q; use a whole number from 0 up", x.text("from"))
		}
		o.From = int64(from)
		return o, false, nil
	}
	offset, run, _ := strings.Cut(lastID, "@")
	last, err := strconv.ParseUint(offset, 10, 62)
	if err != nil && offset != endOffset {
		return o, false, badRequest("Last-Event-ID is %.60q; send the ID of an event of this stream", lastID)
	}
	o.From = int64(last) + 1
	o.Expect.Incarnation = run
	return o, offset == endOffset, nil
}

// eventWriter writes a reply of server-sent events.
type eventWriter struct {
	w   http.ResponseWriter
	run string
	// unsent holds whole events.
	unsent bytes.Buffer
}

type rawItem = taskhub.Item[history.Payload]

// writeItems sends the headers, and then the items. The caller must end ctx afterwards, which also ends the reading.
func (w *eventWriter) writeItems(ctx context.Context, items iter.Seq2[rawItem, error]) error {
	ready := make(chan rawItem, readAhead)
	var readErr error
	go func() {
		defer close(ready)
		for item, err := range items {
			if err != nil {
				readErr = err
				return
			}
			select {
			case ready <- item:
			case <-ctx.Done():
				readErr = ctx.Err()
				return
			}
		}
	}()
	if err := w.writeUntilClosed(ready); err != nil {
		return err
	}
	return readErr
}

// writeUntilClosed sends the items that are ready together in one write.
func (w *eventWriter) writeUntilClosed(ready <-chan rawItem) error {
	w.w.Header().Set("Content-Type", "text/event-stream")
	w.w.Header().Set("X-Accel-Buffering", "no") // A proxy would otherwise hold the events back.
	w.unsent.WriteString("retry: 1000\n\n")
	for {
		if len(ready) == 0 || w.unsent.Len() >= flushBytes {
			if err := w.flush(); err != nil {
				return err
			}
		}
		select {
		case item, isOpen := <-ready:
			if !isOpen {
				return nil
			}
			w.addItem(item)
		case <-time.After(keepAliveTime):
			w.unsent.WriteString(":\n\n")
		}
	}
}

func (w *eventWriter) addItem(item rawItem) {
	kind := "message"
	if item.Reset {
		kind = "reset"
	}
	addEvent(w, kind, strconv.FormatInt(item.Offset, 10), view.OfItem(item.Offset, item.Writer, item.Value, item.Reset))
}

func (w *eventWriter) writeEnd(end streamEnd) {
	addEvent(w, "end", endOffset, end)
	_ = w.flush() // The caller may have gone.
}

// addEvent relies on JSON to put the data on one line, so that no value can pass for a field.
func addEvent[T any](w *eventWriter, kind, offset string, data T) {
	text, _ := json.Marshal(data) // A view holds only valid JSON.
	fmt.Fprintf(&w.unsent, "event: %s\nid: %s@%s\ndata: %s\n\n", kind, offset, w.run, text)
}

func (w *eventWriter) flush() error {
	defer w.unsent.Reset()
	return writeChunk(w.w, w.unsent.Bytes())
}
