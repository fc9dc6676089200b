package wire

import (
	"cmp"
	"strconv"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// Transcript follows one execution. It converts each event in turn, and keeps what later events and actions refer
// to. The zero value is ready for the first event.
type Transcript struct {
	// Self is the execution as its code knows it. A rewind does not change Self.
	Self history.Address

	version string
	tags    map[string]string
	numbers numbering
	// requestIDs holds, by step, the request IDs of the open calls to entities.
	requestIDs map[int]string
	// section is the critical section whose locks the execution holds, if any.
	section     string
	suspended   bool
	failedCalls []failedCall
}

// ForWorker converts the next events for a worker to replay. It leaves out the kinds that some SDKs fail on, and
// the inputs of steps, which no SDK reads.
func (t *Transcript) ForWorker(events []history.Event) []*pb.HistoryEvent {
	var converted []*pb.HistoryEvent
	for _, e := range events {
		t.note(e)
		if e.Kind == history.ExecutionCompleted || e.Kind == history.ExecutionRewound {
			continue
		}
		if e.Kind.IsStep() {
			e.Payload = history.Payload{}
		}
		out := t.convert(e)
		if out != nil {
			converted = append(converted, out)
		}
	}
	return converted
}

// ForClient converts the next event for a client to read. It returns nil for a kind that the protocol does not have.
func (t *Transcript) ForClient(e history.Event) *pb.HistoryEvent {
	t.note(e)
	return t.convert(e)
}

// note keeps what later events and actions need to know of an event.
func (t *Transcript) note(e history.Event) {
	if t.requestIDs == nil {
		t.requestIDs = map[int]string{}
	}
	switch {
	case e.Kind == history.ExecutionStarted:
		t.Self = e.Target
		// After a rewind, Key has the execution ID that the code began with.
		t.Self.ExecutionID = cmp.Or(e.Key, e.Target.ExecutionID)
		t.version = e.Version
		t.tags = e.Tags
	case e.Kind == history.ExecutionSuspended:
		t.suspended = true
	case e.Kind == history.ExecutionResumed:
		t.suspended = false
	case e.Kind == history.LockGranted:
		t.section = e.Section
	case e.Kind == history.LockReleased:
		t.section = ""
	case e.Kind == history.EntityCalled:
		t.requestIDs[e.Step] = t.requestID(e)
	case e.Kind.Answers() != "" && e.Failure != nil:
		t.noteFailedCall(e)
	case e.Action != nil && e.Attempt > 1:
		t.noteRetriedCall(e)
	}
	if e.Kind.IsStep() {
		t.numbers.noteStep(e)
	}
}

// requestID returns the request ID of a message to an entity. It derives one for a step of Go code, which has none.
func (t *Transcript) requestID(step history.Event) string {
	if step.RequestID != "" {
		return step.RequestID
	}
	return guid(t.Self.ExecutionID, strconv.Itoa(step.Step))
}
