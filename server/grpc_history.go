package server

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/wire"
	"github.com/taskhub-go/durable/taskhub"
)

// This file has the call that streams a history.

func (s sidecar) StreamInstanceHistory(
	r *pb.StreamInstanceHistoryRequest, stream grpc.ServerStreamingServer[pb.HistoryChunk],
) error {
	out := &historySender{stream: stream}
	if r.GetForWorkItemProcessing() {
		return s.sendHistoryOfTurn(out, r.GetInstanceId())
	}
	return s.sendStoredHistory(stream.Context(), out, r.GetInstanceId(), r.GetExecutionId().GetValue())
}

// sendHistoryOfTurn sends the history that a worker needs for its turn. The stored history would not do, since a turn
// may have several episodes, and the earlier ones are not stored yet.
func (s sidecar) sendHistoryOfTurn(out *historySender, id string) error {
	var events []*pb.HistoryEvent
	if s.pool != nil {
		events = s.pool.HistoryToFetch(id)
	}
	if events == nil {
		return fmt.Errorf("turn of %.60q %w; it has gone to another worker", id, taskhub.ErrNotFound)
	}
	for _, e := range events {
		if err := out.add(e); err != nil {
			return err
		}
	}
	return out.flush()
}

// sendStoredHistory sends a client the history of an instance. The execution ID may be empty.
func (s sidecar) sendStoredHistory(ctx context.Context, out *historySender, id, executionID string) error {
	var transcript wire.Transcript
	for e, err := range s.hub.History(ctx, id, nil) {
		if err != nil {
			return err
		}
		if executionID != "" && startsOtherExecution(e, executionID) {
			return fmt.Errorf("execution %.60q of %.60q %w; only the latest is kept",
				executionID, id, taskhub.ErrNotFound)
		}
		converted := transcript.ForClient(e)
		if converted == nil {
			continue
		}
		if err := out.add(converted); err != nil {
			return err
		}
		if e.Kind == history.ExecutionCompleted {
			break
		}
	}
	return out.flush()
}

// startsOtherExecution also accepts the ID that an execution had before a rewind, which the event's Key holds.
func startsOtherExecution(e history.Event, executionID string) bool {
	return e.Kind == history.ExecutionStarted && executionID != e.Target.ExecutionID && executionID != e.Key
}

// historyChunkBytes is the size of a chunk of history, unless one event is larger.
const historyChunkBytes = 1 << 20

// historySender sends events in chunks.
type historySender struct {
	stream grpc.ServerStreamingServer[pb.HistoryChunk]
	events []*pb.HistoryEvent
	bytes  int
}

func (h *historySender) add(e *pb.HistoryEvent) error {
	size := proto.Size(e)
	if h.bytes+size > historyChunkBytes {
		if err := h.flush(); err != nil {
			return err
		}
	}
	h.events = append(h.events, e)
	h.bytes += size
	return nil
}

func (h *historySender) flush() error {
	if len(h.events) == 0 {
		return nil
	}
	chunk := &pb.HistoryChunk{Events: h.events}
	h.events = nil
	h.bytes = 0
	return h.stream.Send(chunk)
}
