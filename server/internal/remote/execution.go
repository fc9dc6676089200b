package remote

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/wire"
)

// inlineBytes is the size of history past which a worker that can fetch it does so.
const inlineBytes = 1 << 20

// execution keeps a history in the form that workers get. They keep nothing, and replay it at each turn.
type execution struct {
	pool *Pool
	code code

	transcript wire.Transcript
	past       []*pb.HistoryEvent
	bytes      int
	note       note
}

// note is stored with the first episode, and with each that changes it.
//
//json:label stored/sdk-note
type note struct {
	SDK bool `json:"sdk"`
	// Span is the SDK's own span for the execution, which began at Since.
	Span  string    `json:"span,omitzero"`
	Since time.Time `json:"since,omitzero"`
	// KeepsStatus says that the execution has not set a custom status yet, so that the one from before a
	// continue-as-new stays. An SDK's answer looks the same whether it never set a status or has cleared it.
	KeepsStatus bool `json:"keepsStatus,omitzero"`
}

func (x *execution) Replay(episode []history.Event) error {
	x.keep(x.transcript.ForWorker(nil, episode...))
	if last := episode[len(episode)-1]; last.Kind == history.OrchestratorCompleted && !last.Payload.IsZero() {
		_ = json.Unmarshal([]byte(last.Payload.Text()), &x.note) // or it has none
	}
	// An SDK would fail it. A history without an incarnation is the Durable Task Framework's.
	if !x.note.SDK && x.transcript.Self.Incarnation != "" {
		return errors.New("it was begun by Go code, which this worker does not have")
	}
	return nil
}

func (x *execution) keep(events []*pb.HistoryEvent) {
	x.past = append(x.past, events...)
	for _, e := range events {
		x.bytes += proto.Size(e)
	}
}

func (x *execution) Run(ctx context.Context, events []history.Event) (executor.Outcome, error) {
	before, now := x.note, events[0].Time
	if len(x.past) == 0 {
		x.note.KeepsStatus = true
	}
	out, err := x.play(ctx, events, now)
	x.note.SDK = true
	if x.note != before {
		text, _ := json.Marshal(x.note) // its time is in range
		out.Note = history.TextPayload(string(text))
	}
	return out, err
}

func (x *execution) play(ctx context.Context, events []history.Event, now time.Time) (out executor.Outcome, _ error) {
	// No SDK has a way to hear of a cancel.
	if i := slices.IndexFunc(events, func(e history.Event) bool { return e.Kind == history.CancelRequested }); i >= 0 {
		end := &history.Event{Kind: history.ExecutionCompleted, Status: history.Canceled, Failure: executor.Cancellation(events[i].Payload.Text())}
		return executor.Outcome{End: end, KeepsStatus: true}, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, answerLimit, errSilent)
	defer cancel()
	// A worker may take fewer events than it is given. It then gets the rest, within the same episode.
	for news := x.transcript.ForWorker(nil, events...); ; {
		a, err := x.pool.converse(ctx, x.job(news))
		if err != nil {
			return out, err
		}
		taken := int(a.turn.GetNumEventsProcessed().GetValue())
		if taken <= 0 || taken > len(news) {
			taken = len(news)
		}
		if span := a.turn.GetOrchestrationTraceContext(); span.GetSpanID() != nil && limit.CheckName("", span.GetSpanID().GetValue()) == nil {
			x.note.Span, x.note.Since = span.GetSpanID().GetValue(), wire.Time(span.GetSpanStartTime())
		}
		earlier := out.Steps
		out, err = x.transcript.Outcome(a.turn, now)
		if err != nil {
			return out, x.code.unavailable(ctx, err)
		}
		// The Java and Go SDKs send an empty status for none.
		x.note.KeepsStatus = x.note.KeepsStatus && out.CustomStatus.Text() == ""
		out.KeepsStatus = out.KeepsStatus || x.note.KeepsStatus
		x.keep(news[:taken])
		for i := range out.Steps {
			out.Steps[i].Time = now
		}
		x.keep(x.transcript.ForWorker(nil, out.Steps...))
		out.Steps = append(earlier, out.Steps...)
		switch {
		case out.End != nil:
			out.Carry = append(out.Carry, lastRaised(events, news[taken:])...)
			return out, nil
		case taken == len(news):
			return out, nil
		case taken == 1:
			return out, x.code.unavailable(ctx, errors.New("an SDK worker has taken none of its new events; see that worker's log"))
		}
		news = append(news[:1:1], news[taken:]...)
	}
}

// lastRaised returns the raised events of an episode that are among those left over.
func lastRaised(events []history.Event, left []*pb.HistoryEvent) []history.Event {
	left = slices.DeleteFunc(slices.Clone(left), func(e *pb.HistoryEvent) bool { return e.GetEventRaised() == nil })
	if len(left) == 0 {
		return nil
	}
	events = slices.DeleteFunc(slices.Clone(events), func(e history.Event) bool { return e.Kind != history.EventRaised })
	return events[len(events)-len(left):]
}

func (x *execution) job(news []*pb.HistoryEvent) *job {
	self := x.transcript.Self
	return &job{code: x.code, address: address{kind: turn, instance: self.InstanceID}, request: func(w *worker) (_ *pb.WorkItem, fetch []*pb.HistoryEvent) {
		r := &pb.OrchestratorRequest{
			InstanceId: self.InstanceID, ExecutionId: wire.Optional(self.ExecutionID), PastEvents: x.past, NewEvents: news,
			// Without these .NET takes entities for unsupported.
			EntityParameters: &pb.OrchestratorEntityParameters{EntityMessageReorderWindow: durationpb.New(0)},
		}
		if x.note.Span != "" {
			r.OrchestrationTraceContext = &pb.OrchestrationTraceContext{SpanID: wire.Optional(x.note.Span)}
			if !x.note.Since.IsZero() {
				r.OrchestrationTraceContext.SpanStartTime = timestamppb.New(x.note.Since)
			}
		}
		if w.streams && x.bytes > inlineBytes {
			fetch, r.PastEvents, r.RequiresHistoryStreaming = x.past, nil, true
		}
		return &pb.WorkItem{Request: &pb.WorkItem_OrchestratorRequest{OrchestratorRequest: r}}, fetch
	}}
}

func (x *execution) Close() {}

// Past returns the history that a worker has been told to fetch for its turn, or nil.
func (p *Pool) Past(instanceID string) []*pb.HistoryEvent {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, it := range p.at[address{kind: turn, instance: instanceID}] {
		if it.past != nil {
			return it.past
		}
	}
	return nil
}
