package remote

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server/internal/wire"
)

// inlineHistoryBytes is the size above which a history is left out of a request, if the worker can fetch it.
const inlineHistoryBytes = 1 << 20

var errNoEventTaken = errors.New("an SDK worker has taken none of its new events; see that worker's log")

// execution implements [executor.Execution]. It keeps the history in the protocol's form, since a worker keeps
// nothing and replays the whole history at each turn.
type execution struct {
	pool *Pool
	code code

	transcript wire.Transcript
	past       []*pb.HistoryEvent
	pastBytes  int
	note       note
}

// note is what an execution keeps beside its events. It is stored with the first episode, and with each episode
// that changes it.
//
//json:label stored/sdk-note
type note struct {
	// SDK says that the execution was begun by an SDK's worker.
	SDK bool `json:"sdk"`
	// Span is the SDK's own span for the execution, which began at Since.
	Span  string    `json:"span,omitzero"`
	Since time.Time `json:"since,omitzero"`
	// KeepsStatus says that the execution has not set a custom status yet, so that the one from before a
	// continue-as-new stays. An SDK's answer looks the same whether it never set a status or has cleared it.
	KeepsStatus bool `json:"keepsStatus,omitzero"`
}

func (x *execution) Replay(episode []history.Event) error {
	x.addToPast(x.transcript.ForWorker(episode))
	last := episode[len(episode)-1]
	if last.Kind == history.OrchestratorCompleted && !last.Payload.IsZero() {
		_ = json.Unmarshal([]byte(last.Payload.Text()), &x.note) // A payload that does not decode is no note.
	}
	// An SDK would fail a history that Go code has written.
	begunByDTFx := x.transcript.Self.Incarnation == ""
	if !x.note.SDK && !begunByDTFx {
		return errors.New("it was begun by Go code, which this worker does not have")
	}
	return nil
}

func (x *execution) Run(ctx context.Context, events []history.Event) (executor.Outcome, error) {
	storedNote := x.note
	if len(x.past) == 0 {
		x.note.KeepsStatus = true
	}
	out, err := x.runEpisode(ctx, events)
	out.TakesNoRequests = true
	x.note.SDK = true
	if x.note != storedNote {
		text, _ := json.Marshal(x.note) // The note's time is in range.
		out.Note = history.TextPayload(string(text))
	}
	return out, err
}

func (x *execution) Close() {}

// ReplaysEachTurn implements [executor.Stateless].
func (x *execution) ReplaysEachTurn() {}

// runEpisode has workers run the new events of an episode. They may not all fit in a message, and a worker may take
// fewer than it is given. The rest are then sent in a further turn, within the same episode.
func (x *execution) runEpisode(ctx context.Context, events []history.Event) (executor.Outcome, error) {
	// No SDK has a way to hear of a cancel, so a cancel ends the execution at once.
	if i := slices.IndexFunc(events, isCancel); i >= 0 {
		return canceledOutcome(events[i].Payload.Text()), nil
	}
	ctx, cancel := withAnswerLimit(ctx)
	defer cancel()
	now := events[0].Time
	newEvents := x.transcript.ForWorker(events)
	var earlierSteps []history.Event
	for {
		out, taken, err := x.runTurn(ctx, newEvents, now)
		if err != nil {
			return executor.Outcome{}, err
		}
		out.Steps = append(earlierSteps, out.Steps...)
		left := newEvents[taken:]
		switch {
		case out.End != nil:
			out.Carry = append(out.Carry, raisedAmong(left, events)...)
			return out, nil
		case len(left) == 0:
			return out, nil
		case taken == 1: // The first event is only the episode's OrchestratorStarted.
			return executor.Outcome{}, x.code.unavailable(ctx, errNoEventTaken)
		}
		earlierSteps = out.Steps
		newEvents = slices.Concat(newEvents[:1], left)
	}
}

func isCancel(e history.Event) bool { return e.Kind == history.CancelRequested }

func canceledOutcome(reason string) executor.Outcome {
	end := &history.Event{
		Kind:    history.ExecutionCompleted,
		Status:  history.Canceled,
		Failure: executor.Cancellation(reason),
	}
	return executor.Outcome{End: end, KeepsStatus: true}
}

// runTurn sends new events to a worker. It returns the worker's outcome and the number of events that it has taken,
// and adds those events and the outcome's steps to the past.
func (x *execution) runTurn(
	ctx context.Context, newEvents []*pb.HistoryEvent, now time.Time,
) (out executor.Outcome, taken int, _ error) {
	j := x.turnJob(newEvents)
	a, err := x.pool.ask(ctx, j)
	if err != nil {
		return out, 0, err
	}
	x.noteSpan(a.turn.GetOrchestrationTraceContext())
	out, err = x.transcript.Outcome(a.turn, now)
	if err != nil {
		return out, 0, x.code.unavailable(ctx, err)
	}

	// An empty status does not count as set, since the Java and Go SDKs send that for none.
	if out.CustomStatus.Text() != "" {
		x.note.KeepsStatus = false
	}
	out.KeepsStatus = out.KeepsStatus || x.note.KeepsStatus
	for i := range out.Steps {
		out.Steps[i].Time = now
	}

	sent := len(j.requestFor(a.worker).work.GetOrchestratorRequest().GetNewEvents())
	taken = int(a.turn.GetNumEventsProcessed().GetValue())
	if taken <= 0 || taken > sent {
		taken = sent
	}
	x.addToPast(newEvents[:taken])
	x.addToPast(x.transcript.ForWorker(out.Steps))
	return out, taken, nil
}

func (x *execution) addToPast(events []*pb.HistoryEvent) {
	x.past = append(x.past, events...)
	for _, e := range events {
		x.pastBytes += sizeInList(e)
	}
}

// noteSpan keeps the span of an answer, if the answer has a valid one. For an instance that is part of no trace, the
// Python SDK gives only the span's start.
func (x *execution) noteSpan(span *pb.OrchestrationTraceContext) {
	id := span.GetSpanID()
	if id == nil && x.note.Since.IsZero() {
		x.note.Since = wire.Time(span.GetSpanStartTime())
	}
	if id == nil || limit.CheckName("", id.GetValue()) != nil {
		return
	}
	x.note.Span = id.GetValue()
	x.note.Since = wire.Time(span.GetSpanStartTime())
}

// span returns the note's span in the protocol's form, or nil if there is none.
func (n note) span() *pb.OrchestrationTraceContext {
	if n.Span == "" && n.Since.IsZero() {
		return nil
	}
	return &pb.OrchestrationTraceContext{SpanID: wire.Optional(n.Span), SpanStartTime: wire.Timestamp(n.Since)}
}

// raisedAmong returns the raised events that a worker has left, in the hub's form. They are the last of the episode's.
func raisedAmong(left []*pb.HistoryEvent, episode []history.Event) []history.Event {
	count := 0
	for _, e := range left {
		if e.GetEventRaised() != nil {
			count++
		}
	}
	if count == 0 {
		return nil
	}
	isOther := func(e history.Event) bool { return e.Kind != history.EventRaised }
	raised := slices.DeleteFunc(slices.Clone(episode), isOther)
	return raised[len(raised)-count:]
}

func (x *execution) turnJob(newEvents []*pb.HistoryEvent) *job {
	j := &job{
		code:    x.code,
		address: address{kind: turn, instance: x.transcript.Self.InstanceID},
		whole:   x.requestWithPast(newEvents),
	}
	if x.pastBytes > inlineHistoryBytes || j.whole.bytes > defaultMessageBytes {
		j.fetching = x.requestToFetchPast(eventsThatFit(newEvents))
	}
	return j
}

func (x *execution) requestWithPast(newEvents []*pb.HistoryEvent) *request {
	work := x.workWithoutPast(newEvents)
	r := newRequest(work)
	// The past is added after the measuring, since its size is known.
	work.GetOrchestratorRequest().PastEvents = x.past
	r.bytes += x.pastBytes
	return r
}

func (x *execution) requestToFetchPast(newEvents []*pb.HistoryEvent) *request {
	work := x.workWithoutPast(newEvents)
	work.GetOrchestratorRequest().RequiresHistoryStreaming = len(x.past) > 0
	r := newRequest(work)
	r.toFetch = x.past
	return r
}

// eventsThatFit returns as many of a turn's new events as fit in a message. The first only gives the time, so the
// second is included whatever its size.
func eventsThatFit(newEvents []*pb.HistoryEvent) []*pb.HistoryEvent {
	bytes := 0
	for i, e := range newEvents {
		bytes += sizeInList(e)
		if i > 1 && bytes > limit.ReplyBytes {
			return newEvents[:i]
		}
	}
	return newEvents
}

func (x *execution) workWithoutPast(newEvents []*pb.HistoryEvent) *pb.WorkItem {
	r := &pb.OrchestratorRequest{
		InstanceId:                x.transcript.Self.InstanceID,
		ExecutionId:               wire.Optional(x.transcript.Self.ExecutionID),
		NewEvents:                 newEvents,
		OrchestrationTraceContext: x.note.span(),
		// Without these parameters .NET takes entities for unsupported.
		EntityParameters: &pb.OrchestratorEntityParameters{EntityMessageReorderWindow: durationpb.New(0)},
	}
	return &pb.WorkItem{Request: &pb.WorkItem_OrchestratorRequest{OrchestratorRequest: r}}
}

// HistoryToFetch returns the history that a worker has been told to fetch for its turn, or nil.
func (p *Pool) HistoryToFetch(instanceID string) []*pb.HistoryEvent {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, it := range p.byAddress[address{kind: turn, instance: instanceID}] {
		if it.toFetch != nil {
			return it.toFetch
		}
	}
	return nil
}

// CompleteTurn takes the answer to a turn, or a chunk of that answer.
func (p *Pool) CompleteTurn(peer string, r *pb.OrchestratorResponse) {
	p.mu.Lock()
	defer p.mu.Unlock()
	it := p.matchAnswer(r.GetCompletionToken(), peer, address{kind: turn, instance: r.GetInstanceId()})
	if it == nil {
		return
	}
	if wire.LacksOrchestration(r, it.code.name) {
		p.noteLackingCode(it)
		return
	}
	if r.GetRequiresHistory() {
		// Every request has or offers the whole history, so a worker that asks for more cannot run the turn.
		p.finish(it, answer{err: errAbandoned})
		return
	}
	whole, err := it.chunks.add(r)
	if whole != nil || err != nil {
		p.finish(it, answer{turn: whole, err: err})
	}
}
