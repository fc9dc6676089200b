package server

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// These tests play by hand a worker that does what the .NET, Java, Python or Go SDK does.

type workStream = grpc.ServerStreamingClient[pb.WorkItem]

type actions = []*pb.OrchestratorAction

var text = wrapperspb.String

// puppet is a worker on a connection of its own, with gRPC's default limit of 4 MiB.
type puppet struct {
	*site
	pb.TaskHubSidecarServiceClient
	items chan *pb.WorkItem
	// hangUp closes its stream, and die its connection.
	hangUp, die func()
	tokenless   bool
	// refusals counts the messages that were too large for it.
	refusals atomic.Int32
}

func (s *site) connect(r *pb.GetWorkItemsRequest, options ...grpc.DialOption) *puppet {
	s.Helper()
	joined := func() int { return s.logs.FilterMessage("SDK worker connected").Len() }
	left := func() int { return s.logs.FilterMessage("SDK worker disconnected").Len() }
	before := joined()
	ctx, cancel := context.WithCancel(s.ctx)
	var socket atomic.Pointer[net.Conn]
	dialer := grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		c, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		socket.Store(&c)
		return c, err
	})
	conn := s.dial(append(options, dialer)...)
	p := &puppet{
		site:                        s,
		TaskHubSidecarServiceClient: pb.NewTaskHubSidecarServiceClient(conn),
		items:                       make(chan *pb.WorkItem, 100),
	}
	stream := must(p.GetWorkItems(ctx, r))(s)
	go func() {
		defer cancel()
		p.receive(ctx, r, stream)
	}()
	leave := func(how func()) {
		before := left()
		how()
		s.until("the worker has left", func() bool { return left() > before })
	}
	closeSocket := func() { s.ok((*socket.Load()).Close()) }
	p.hangUp = func() { leave(cancel) }
	p.die = func() { leave(closeSocket) }
	s.until("the worker has joined", func() bool { return joined() > before })
	return p
}

// receive passes on the items of a stream. After a message that is too large it pauses, and opens another stream on
// the same connection, as the Python SDK does.
func (p *puppet) receive(ctx context.Context, r *pb.GetWorkItemsRequest, stream workStream) {
	for {
		item, err := stream.Recv()
		if status.Code(err) == codes.ResourceExhausted {
			p.refusals.Add(1)
			time.Sleep(100 * time.Millisecond)
			stream, err = p.GetWorkItems(ctx, r)
		}
		if err != nil {
			return
		}
		if item != nil && item.GetHealthPing() == nil {
			p.items <- item
		}
	}
}

func (p *puppet) next() *pb.WorkItem {
	p.Helper()
	select {
	case item := <-p.items:
		if p.tokenless {
			item.CompletionToken = ""
		}
		return item
	case <-p.ctx.Done():
		p.Fatal("no work has come")
		return nil
	}
}

func (p *puppet) idle() {
	p.Helper()
	select {
	case item := <-p.items:
		p.Fatalf("unexpected work: %v", item)
	case <-time.After(200 * time.Millisecond):
	}
}

func (p *puppet) answer(item *pb.WorkItem, r *pb.OrchestratorResponse) {
	p.Helper()
	r.InstanceId = item.GetOrchestratorRequest().GetInstanceId()
	r.CompletionToken = item.GetCompletionToken()
	must(p.CompleteOrchestratorTask(p.ctx, r))(p.site)
}

// turn answers the next turn, after checking the kinds of its new events.
func (p *puppet) turn(news string, with ...*pb.OrchestratorAction) *pb.OrchestratorRequest {
	p.Helper()
	item := p.next()
	got := kinds(item.GetOrchestratorRequest().GetNewEvents())
	same(p.site, "new events", got, strings.TrimSpace("orchestratorStarted "+news))
	p.answer(item, &pb.OrchestratorResponse{Actions: with})
	return item.GetOrchestratorRequest()
}

func (p *puppet) result(item *pb.WorkItem, value string) {
	p.Helper()
	r := item.GetActivityRequest()
	must(p.CompleteActivityTask(p.ctx, &pb.ActivityResponse{
		InstanceId:      r.GetOrchestrationInstance().GetInstanceId(),
		TaskId:          r.GetTaskId(),
		Result:          text(value),
		CompletionToken: item.GetCompletionToken(),
	}))(p.site)
}

// kinds gives each event's kind, with its ID if it has one. An event without a time would fail .NET.
func kinds(events []*pb.HistoryEvent) string {
	var names []string
	for _, e := range events {
		m := e.ProtoReflect()
		name := string(m.WhichOneof(m.Descriptor().Oneofs().ByName("eventType")).Name())
		if e.GetEventId() >= 0 {
			name += fmt.Sprint("#", e.GetEventId())
		}
		if e.GetTimestamp().GetSeconds() <= 0 {
			name += "(untimed)"
		}
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

func (s *site) start(id, name string) {
	s.Helper()
	must(s.StartInstance(s.ctx, &pb.CreateInstanceRequest{InstanceId: id, Name: name}))(s)
}

func (s *site) raise(id, name, value string) {
	s.Helper()
	must(s.RaiseEvent(s.ctx, &pb.RaiseEventRequest{InstanceId: id, Name: name, Input: text(value)}))(s)
}

func call(id int32, name string) *pb.OrchestratorAction {
	kind := &pb.OrchestratorAction_ScheduleTask{ScheduleTask: &pb.ScheduleTaskAction{Name: name}}
	return &pb.OrchestratorAction{Id: id, OrchestratorActionType: kind}
}

func timer(id int32, at time.Time) *pb.OrchestratorAction {
	kind := &pb.OrchestratorAction_CreateTimer{CreateTimer: &pb.CreateTimerAction{FireAt: timestamppb.New(at)}}
	return &pb.OrchestratorAction{Id: id, OrchestratorActionType: kind}
}

func end(id int32, a *pb.CompleteOrchestrationAction) *pb.OrchestratorAction {
	kind := &pb.OrchestratorAction_CompleteOrchestration{CompleteOrchestration: a}
	return &pb.OrchestratorAction{Id: id, OrchestratorActionType: kind}
}

func complete(id int32, output string) *pb.OrchestratorAction {
	return end(id, &pb.CompleteOrchestrationAction{OrchestrationStatus: completed, Result: text(output)})
}

func toEntity(id int32, m *pb.SendEntityMessageAction) *pb.OrchestratorAction {
	kind := &pb.OrchestratorAction_SendEntityMessage{SendEntityMessage: m}
	return &pb.OrchestratorAction{Id: id, OrchestratorActionType: kind}
}

func lock(id int32, e *pb.EntityLockRequestedEvent) *pb.OrchestratorAction {
	kind := &pb.SendEntityMessageAction_EntityLockRequested{EntityLockRequested: e}
	return toEntity(id, &pb.SendEntityMessageAction{EntityMessageType: kind})
}

func callEntity(id int32, e *pb.EntityOperationCalledEvent) *pb.OrchestratorAction {
	kind := &pb.SendEntityMessageAction_EntityOperationCalled{EntityOperationCalled: e}
	return toEntity(id, &pb.SendEntityMessageAction{EntityMessageType: kind})
}

func unlock(id int32, e *pb.EntityUnlockSentEvent) *pb.OrchestratorAction {
	kind := &pb.SendEntityMessageAction_EntityUnlockSent{EntityUnlockSent: e}
	return toEntity(id, &pb.SendEntityMessageAction{EntityMessageType: kind})
}

// resultIn returns the activity's result with which a turn's new events begin.
func resultIn(r *pb.OrchestratorRequest) *wrapperspb.StringValue {
	return r.GetNewEvents()[1].GetTaskCompleted().GetResult()
}

// abandon gives an item back, with the call for its kind.
func (p *puppet) abandon(item *pb.WorkItem) {
	p.Helper()
	token := item.GetCompletionToken()
	var err error
	switch {
	case item.GetOrchestratorRequest() != nil:
		_, err = p.AbandonTaskOrchestratorWorkItem(p.ctx, &pb.AbandonOrchestrationTaskRequest{CompletionToken: token})
	case item.GetActivityRequest() != nil:
		_, err = p.AbandonTaskActivityWorkItem(p.ctx, &pb.AbandonActivityTaskRequest{CompletionToken: token})
	default:
		_, err = p.AbandonTaskEntityWorkItem(p.ctx, &pb.AbandonEntityTaskRequest{CompletionToken: token})
	}
	p.ok(err)
}

func (s *site) entities(includeTransient bool) []*pb.EntityMetadata {
	s.Helper()
	r := &pb.QueryEntitiesRequest{Query: &pb.EntityQuery{IncludeTransient: includeTransient}}
	return must(s.QueryEntities(s.ctx, r))(s).GetEntities()
}

const (
	pending    = pb.OrchestrationStatus_ORCHESTRATION_STATUS_PENDING
	running    = pb.OrchestrationStatus_ORCHESTRATION_STATUS_RUNNING
	completed  = pb.OrchestrationStatus_ORCHESTRATION_STATUS_COMPLETED
	terminated = pb.OrchestrationStatus_ORCHESTRATION_STATUS_TERMINATED
	continued  = pb.OrchestrationStatus_ORCHESTRATION_STATUS_CONTINUED_AS_NEW
)

func TestGoSDKHasNoTokensAndNoOrder(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	p.tokenless = true
	s.start("a", "theirs")
	relay := child(26, &pb.CreateSubOrchestrationAction{Name: string(Relay)})
	p.turn("executionStarted", relay, timer(1, time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)), call(0, "work"))
	p.result(p.next(), "1")
	// A step that is asked for again has its event already.
	r := p.turn("taskCompleted", call(0, "work"))
	same(s, "past", kinds(r.GetPastEvents()),
		"orchestratorStarted executionStarted taskScheduled#0 timerCreated#1 subOrchestrationInstanceCreated#26")
	s.until("the child runs", func() bool { return errOf(s.hub.Status(s.ctx, "a:001a", nil)) == nil })
	s.raise("a:001a", "Value", "5")
	p.turn("subOrchestrationInstanceCompleted", complete(-1, "done"), call(27, "last"))
	same(s, "output", s.finished("a").Output.Text(), "done")
	same(s, "the step that came with the end", p.next().GetActivityRequest().GetName(), "last")
}

func TestResultWithoutATokenStaysInItsExecution(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	p.tokenless = true
	s.start("a", "theirs")
	p.turn("executionStarted", call(0, "old"))
	old := p.next()
	s.raise("a", "again", "")
	asVersion2 := &pb.CompleteOrchestrationAction{OrchestrationStatus: continued, NewVersion: text("2")}
	p.turn("eventRaised", end(1, asVersion2))
	started := p.turn("executionStarted", call(0, "new")).GetNewEvents()[1].GetExecutionStarted()
	same(s, "version", started.GetVersion(), text("2"))
	p.idle() // its answer would look like the old one's
	p.result(old, "old")
	p.result(p.next(), "new")
	same(s, "result", resultIn(p.turn("taskCompleted")), text("new"))
}

func TestDotNETSplitsAnswersAndStreamsHistory(t *testing.T) {
	s := newSite(t, Options{})
	streaming := []pb.WorkerCapability{pb.WorkerCapability_WORKER_CAPABILITY_HISTORY_STREAMING}
	p := s.connect(&pb.GetWorkItemsRequest{Capabilities: streaming})
	s.start("a", "theirs")
	item := p.next()
	never := time.Now().Add(time.Hour)
	if item.GetOrchestratorRequest().GetEntityParameters().GetEntityMessageReorderWindow() == nil {
		t.Error("the request has no entity parameters")
	}
	span := &pb.OrchestrationTraceContext{
		SpanID:        text("00f067aa0ba902b7"),
		SpanStartTime: timestamppb.New(time.Unix(100, 0)),
	}
	for _, i := range []int32{0, 1, 1, 2, 2} {
		r := &pb.OrchestratorResponse{
			Actions:                   actions{timer(i, never)},
			CustomStatus:              text("busy"),
			NumEventsProcessed:        wrapperspb.Int32(0),
			OrchestrationTraceContext: span,
		}
		r.IsPartial, r.ChunkIndex = i < 2, wrapperspb.Int32(i) //nolint:staticcheck // .NET sends them
		p.answer(item, r)
	}
	big := strings.Repeat("x", 3<<20)
	for range 2 {
		s.raise("a", "big", big)
		p.turn("eventRaised")
	}
	s.raise("a", "last", "")
	item = p.next()
	r := item.GetOrchestratorRequest()
	same(s, "streaming", fmt.Sprint(r.GetRequiresHistoryStreaming(), len(r.GetPastEvents())), "true 0")
	same(s, "span", r.GetOrchestrationTraceContext(), span)
	past, err := s.history(&pb.StreamInstanceHistoryRequest{
		InstanceId:            "a",
		ExecutionId:           r.GetExecutionId(),
		ForWorkItemProcessing: true,
	})
	s.ok(err)
	const firstEpisode = "orchestratorStarted executionStarted timerCreated#0 timerCreated#1 timerCreated#2"
	same(s, "past", kinds(past), firstEpisode+strings.Repeat(" orchestratorStarted eventRaised", 2))
	p.answer(item, &pb.OrchestratorResponse{Actions: actions{complete(3, "")}})
	same(s, "custom status", s.finished("a").CustomStatus, history.Payload{})
}

func TestDotNETUnlocksShareTheIDOfTheEnd(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	s.start("a", "theirs")
	both := []string{"@note@b", "@Note@a"}
	p.turn("executionStarted", lock(0, &pb.EntityLockRequestedEvent{CriticalSectionId: "s", LockSet: both}))
	p.turn("entityLockGranted", callEntity(1, &pb.EntityOperationCalledEvent{
		RequestId:        "r",
		Operation:        "append",
		Input:            text(`"x"`),
		TargetInstanceId: text("@note@a"),
	}))
	item := p.next()
	reply := item.GetOrchestratorRequest().GetNewEvents()[1].GetEntityOperationCompleted()
	same(s, "reply", reply, &pb.EntityOperationCompletedEvent{RequestId: "r", Output: text("1")})
	for transient, want := range map[bool]int{false: 1, true: 2} {
		found := s.entities(transient)
		same(s, "entities", fmt.Sprint(len(found), found[0].GetLockedBy().GetValue()), fmt.Sprint(want, "a"))
	}
	clean := &pb.CleanEntityStorageRequest{ReleaseOrphanedLocks: true}
	same(s, "orphaned locks", must(s.CleanEntityStorage(s.ctx, clean))(s).GetOrphanedLocksReleased(), 0)
	last := actions{complete(2, "done")}
	for _, id := range []string{"@note@a", "@note@b"} {
		last = append(last, unlock(2, &pb.EntityUnlockSentEvent{CriticalSectionId: "s", TargetInstanceId: text(id)}))
	}
	p.answer(item, &pb.OrchestratorResponse{Actions: last})
	same(s, "status", s.finished("a").Status, history.Completed)
	s.until("the locks are free", func() bool {
		return s.status("@note@a").LockedBy == "" && s.status("@note@b").Status.Finished()
	})
}

func TestWorkerMayTakeFewerEvents(t *testing.T) {
	s := newSite(t, Options{})
	s.start("a", "theirs")
	s.raise("a", "one", "1")
	s.raise("a", "two", "2")
	s.until("it holds both", func() bool {
		return len(must(s.history(&pb.StreamInstanceHistoryRequest{InstanceId: "a"}))(s)) == 2
	})
	p := s.connect(nil)
	takingTwo := func(a *pb.OrchestratorAction) *pb.OrchestratorResponse {
		return &pb.OrchestratorResponse{Actions: actions{a}, NumEventsProcessed: wrapperspb.Int32(2)}
	}
	p.answer(p.next(), takingTwo(timer(0, time.Now().Add(time.Hour))))
	item := p.next()
	past := item.GetOrchestratorRequest().GetPastEvents()
	same(s, "past", kinds(past), "orchestratorStarted executionStarted timerCreated#0")
	p.answer(item, takingTwo(end(1, &pb.CompleteOrchestrationAction{OrchestrationStatus: continued})))
	left := p.turn("executionStarted eventRaised").GetNewEvents()[2].GetEventRaised()
	same(s, "the event that was left", left.GetName(), "two")
}

func TestFailureAndTraceAndTagsPassThrough(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	trace := &pb.TraceContext{
		TraceParent: "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
		TraceState:  text("a=b"),
	}
	tags := map[string]string{"k": "v"}
	start := &pb.CreateInstanceRequest{InstanceId: "a", Name: "theirs", Input: text(""), ParentTraceContext: trace}
	must(s.StartInstance(s.ctx, start))(s)
	step := call(0, "work")
	step.GetScheduleTask().Tags = tags
	step.GetScheduleTask().ParentTraceContext = trace
	step.GetScheduleTask().Version = text("3")
	first := p.turn("executionStarted", step)
	started := first.GetNewEvents()[1].GetExecutionStarted()
	same(s, "trace", started.GetParentTraceContext(), trace)
	same(s, "empty input", started.GetInput(), text(""))
	item := p.next()
	same(s, "activity", item.GetActivityRequest(), &pb.ActivityRequest{
		Name:                  "work",
		Version:               text("3"),
		Tags:                  tags,
		ParentTraceContext:    trace,
		OrchestrationInstance: started.GetOrchestrationInstance(),
	})
	details := &pb.TaskFailureDetails{
		ErrorType:      "Outer",
		ErrorMessage:   "not JSON",
		StackTrace:     text("here"),
		IsNonRetriable: true,
		InnerFailure:   &pb.TaskFailureDetails{ErrorType: "Inner"},
		Properties:     map[string]*structpb.Value{"n": structpb.NewNumberValue(4)},
	}
	tokenOnly := &pb.ActivityResponse{FailureDetails: details, CompletionToken: item.GetCompletionToken()}
	must(p.CompleteActivityTask(s.ctx, tokenOnly))(s)
	p.result(item, "a second answer")
	r := p.turn("taskFailed", fail(1, details))
	same(s, "clock", r.GetPastEvents()[0], first.GetNewEvents()[0])
	same(s, "failure", r.GetNewEvents()[1].GetTaskFailed().GetFailureDetails(), details)
	ended := must(s.WaitForInstanceCompletion(s.ctx, &pb.GetInstanceRequest{InstanceId: "a"}))(s)
	same(s, "failure", ended.GetOrchestrationState().GetFailureDetails(), details)

	// Java and Go fail on the events of a rewind.
	must(s.RewindInstance(s.ctx, &pb.RewindInstanceRequest{InstanceId: "a"}))(s)
	for item = p.next(); item.GetActivityRequest() == nil; item = p.next() {
		p.answer(item, new(pb.OrchestratorResponse))
	}
	p.result(item, "1")
	r = p.turn("taskCompleted", complete(1, ""))
	past := strings.ReplaceAll(kinds(r.GetPastEvents()), "orchestratorStarted", "")
	same(s, "past", past, " executionStarted taskScheduled#0  ")
	same(s, "the execution that children are named after", r.GetExecutionId(), first.GetExecutionId())
}

func TestWorkOfAWorkerThatLeavesMovesAtOnce(t *testing.T) {
	s := newSite(t, Options{})
	first := s.connect(nil)
	s.start("a", "theirs")
	stale := first.next()
	second := s.connect(nil)
	first.hangUp()
	first.answer(stale, &pb.OrchestratorResponse{Actions: actions{complete(0, "stale")}})
	second.turn("executionStarted", call(0, "work"))
	late := second.next()
	third := s.connect(nil)
	second.die()
	again := third.next()
	second.result(late, "late")
	same(s, "result", resultIn(third.turn("taskCompleted", call(1, "work"))), text("late"))
	third.result(again, "repeat")

	// A late result needs no worker to be there.
	late = third.next()
	third.hangUp()
	third.result(late, "later")
	s.untilStalled("a", "orchestration theirs")
	same(s, "result", resultIn(s.connect(nil).turn("taskCompleted")), text("later"))
}

func TestAbandonedWorkGoesElsewhereOrWaits(t *testing.T) {
	s := newSite(t, Options{})
	picky := s.connect(nil)
	s.start("a", "theirs")
	picky.abandon(picky.next())
	s.untilStalled("a", "has given back orchestration theirs")
	item := picky.next()
	willing := s.connect(nil)
	picky.abandon(item)
	willing.turn("executionStarted", call(0, "work"))
	picky.abandon(picky.next())
	same(s, "activity", willing.next().GetActivityRequest().GetName(), "work")
	must(s.SignalEntity(s.ctx, &pb.SignalEntityRequest{InstanceId: "@theirs@"}))(s)
	picky.abandon(picky.next())
	same(s, "entity", willing.next().GetEntityRequestV2().GetInstanceId(), "@theirs@")
	same(s, "stalled", s.status("a").Stalled, "")
}

func TestFiltersAndLimitsHoldWorkBack(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(&pb.GetWorkItemsRequest{MaxConcurrentActivityWorkItems: 2, WorkItemFilters: &pb.WorkItemFilters{
		Orchestrations: []*pb.OrchestrationFilter{{Name: "theirs"}},
		Activities:     []*pb.ActivityFilter{{Name: "work", Versions: []string{"1"}}},
	}})
	s.start("other", "unlisted")
	must(s.SignalEntity(s.ctx, &pb.SignalEntityRequest{InstanceId: "@theirs@1"}))(s)
	s.start("a", "theirs")
	newer := call(3, "work")
	newer.GetScheduleTask().Version = text("2")
	p.turn("executionStarted", call(0, "work"), call(1, "work"), call(2, "work"), newer)
	one, _ := p.next(), p.next()
	p.idle()
	p.result(one, "")
	for range 2 { // the turn and the third, in any order
		same(s, "version", p.next().GetActivityRequest().GetVersion(), nil)
	}
	p.idle()
	same(s, "status", s.status("other").Status, history.Pending)
}

func TestGoCodeIsNotHandedToAWorkerThatClaimsEverything(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	old := &pb.CreateInstanceRequest{InstanceId: "old", Name: string(Relay), Version: text("dropped")}
	must(s.StartInstance(s.ctx, old))(s)
	s.untilStalled("old", "not registered")

	// Another process has begun this one.
	s.ok(s.worker.Stop(s.ctx))
	reg := task.NewRegistry()
	task.Orchestration[int, int]("Elsewhere").Register(reg, func(ctx *task.Context, _ int) (int, error) {
		return Value.Wait(ctx).Await()
	})
	other := must(s.hub.StartWorker(s.ctx, reg, &taskhub.WorkerOptions{ID: "other"}))(s)
	s.start("begun", "Elsewhere")
	must(s.WaitForInstanceStart(s.ctx, &pb.GetInstanceRequest{InstanceId: "begun"}))(s)
	s.ok(other.Stop(s.ctx))
	p.idle()

	worker := must(s.hub.StartWorker(s.ctx, registry(), nil))(s)
	s.server = must(New(s.hub, &Options{Worker: worker, Logger: s.server.log}))(s)
	ln := s.listen()
	s.serve(Listeners{GRPC: ln})
	s.grpc = ln.Addr().String()
	p = s.connect(nil)
	s.raise("begun", "Value", "1")
	s.untilStalled("begun", "begun by Go code")
	p.idle()
}

func TestTurnThatKillsWorkersBecomesADeadLetter(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	s.start("a", "theirs")
	for range 7 {
		p.next()
		next := s.connect(nil)
		p.die()
		p = next
	}
	s.untilStalled("a", "several workers in a row died")
	p.idle()
	for letter, err := range s.hub.DeadLetters(s.ctx, nil) {
		s.ok(s.hub.RetryDeadLetter(s.ctx, must(letter, err)(s).ID, nil))
	}
	p.turn("executionStarted")
}

func TestWhatAHubCannotDoFailsTheInstance(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	huge := strings.Repeat("x", limit.PayloadBytes+1)
	for reason, with := range map[string]actions{
		"UseDurableTaskScheduler": {{OrchestratorActionType: &pb.OrchestratorAction_SendEvent{
			SendEvent: &pb.SendEventAction{Name: "op", Instance: &pb.OrchestrationInstance{InstanceId: "@note@a"}},
		}}},
		"activity name is empty": {call(0, "")},
		"the same ID":            {call(0, "a"), call(0, "b")},
		"does not know":          {{Id: 1}},
		"cannot end as":          {end(0, new(pb.CompleteOrchestrationAction))},
		"over the limit":         {call(0, "a"), complete(1, huge)},
	} {
		s.start(reason, "theirs")
		p.turn("executionStarted", with...)
		s.mentions(s.finished(reason).Failure.Message, reason)
	}
	p.idle()
	s.start("a", string(Outsource))
	p.result(p.next(), huge)
	s.mentions(s.finished("a").Failure.Message, "over the limit")
}

func TestCancelAndTimeoutNeedNothingOfAnSDK(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	s.start("a", "theirs")
	s.start("victim", string(Relay))
	terminate := &pb.OrchestratorAction{OrchestratorActionType: &pb.OrchestratorAction_TerminateOrchestration{
		TerminateOrchestration: &pb.TerminateOrchestrationAction{InstanceId: "victim", Reason: text("why")},
	}}
	p.answer(p.next(), &pb.OrchestratorResponse{CustomStatus: text("kept"), Actions: actions{terminate}})
	same(s, "reason", s.finished("victim").Output.Text(), "why")
	s.ok(s.hub.Cancel(s.ctx, "a", "", nil))
	withPayloads := &pb.GetInstanceRequest{InstanceId: "a", GetInputsAndOutputs: true}
	state := must(s.WaitForInstanceCompletion(s.ctx, withPayloads))(s).GetOrchestrationState()
	same(s, "status in the hub", s.status("a").Status, history.Canceled)
	same(s, "status for an SDK", state.GetOrchestrationStatus(), terminated)
	same(s, "custom status", state.GetCustomStatus().GetValue(), "kept")

	// An activity that has started reports its real outcome.
	run := must(taskhub.Start(s.ctx, s.hub, Outsource, 0, nil))(s)
	item := p.next()
	s.ok(s.hub.Cancel(s.ctx, run.ID(), "", nil))
	p.idle()
	p.result(item, `"paid"`)
	same(s, "result", must(run.Result(s.ctx))(s), "paid")

	run = must(taskhub.Start(s.ctx, s.hub, Outsource, 300, nil))(s)
	same(s, "failure", s.finished(run.ID()).Failure.Is(task.ErrTimeout), true)
}

func TestEntityBatchCountsAsFarAsItHasResults(t *testing.T) {
	s := newSite(t, Options{})
	for _, op := range []string{"a", "b", "c"} {
		must(s.SignalEntity(s.ctx, &pb.SignalEntityRequest{InstanceId: "@Theirs@K", Name: op}))(s)
	}
	s.untilStalled("@theirs@K", "not registered")
	s.until("it has all three", func() bool { return s.status("@theirs@K").Backlog == 3 })
	p := s.connect(nil)
	batch := func(want string, results int, r *pb.EntityBatchResult) {
		s.Helper()
		item := p.next()
		got := item.GetEntityRequestV2().GetEntityState().GetValue() + ":"
		for _, e := range item.GetEntityRequestV2().GetOperationRequests() {
			got += e.GetEntityOperationSignaled().GetOperation()
			same(s, "dashes in the request ID", strings.Count(e.GetEntityOperationSignaled().GetRequestId(), "-"), 4)
		}
		same(s, "batch", got, want)
		for range results {
			success := &pb.OperationResult_Success{Success: new(pb.OperationResultSuccess)}
			r.Results = append(r.Results, &pb.OperationResult{ResultType: success})
		}
		r.CompletionToken = item.GetCompletionToken()
		must(p.CompleteEntityTask(s.ctx, r))(s)
	}
	batch(":abc", 3, &pb.EntityBatchResult{EntityState: text("lost"), FailureDetails: details("Broken", "a secret")})
	batch(":abc", 1, &pb.EntityBatchResult{EntityState: text("1")})
	toNoEntity := &pb.OperationAction_SendSignal{SendSignal: &pb.SendSignalAction{InstanceId: "no entity"}}
	invalid := []*pb.OperationAction{{OperationActionType: toNoEntity}}
	batch("1:bc", 2, &pb.EntityBatchResult{EntityState: text("lost"), Actions: invalid})
	batch("1:b", 1, &pb.EntityBatchResult{EntityState: text("lost"), Actions: invalid})
	batch("1:c", 1, &pb.EntityBatchResult{EntityState: text("")})
	s.until("it has run them", func() bool { return s.status("@theirs@K").Backlog == 0 })
	entity := must(s.GetEntity(s.ctx, &pb.GetEntityRequest{InstanceId: "@theirs@K", IncludeState: true}))(s).GetEntity()
	same(s, "state", entity.GetSerializedState(), text(""))
	s.until("the failed signal is a dead letter", func() bool {
		return must(s.hub.Info(s.ctx, nil))(s).DeadLetters == 1
	})
	same(s, "the log has a payload", strings.Contains(fmt.Sprint(s.logs.All()), "a secret"), false)
}

func TestStopWaitsForTheActivitiesOfSDKs(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	s.start("a", string(Outsource))
	item := p.next()
	stopped := make(chan error)
	go func() { stopped <- s.worker.Stop(s.ctx) }()
	s.until("it is not ready", func() bool { return s.server.ready() != nil })
	p.result(item, `"in time"`)
	s.ok(<-stopped)
	s.ok(s.server.Close())
	must(s.hub.StartWorker(s.ctx, registry(), nil))(s)
	same(s, "output", s.finished("a").Output.Text(), `"in time"`)
	s.code(errOf(s.GetInstance(s.ctx, &pb.GetInstanceRequest{InstanceId: "a"})), codes.Unavailable)
}

func TestWorkersThatStopCountAgainstNothing(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	s.start("a", "theirs")
	s.start("b", string(Outsource))
	for range 10 {
		p.next()
		p.next()
		next := s.connect(nil)
		p.hangUp()
		p = next
	}
	same(s, "dead letters", must(s.hub.Info(s.ctx, nil))(s).DeadLetters, 0)
}

func TestActivityIsStalledOnlyWhileNoWorkerTakesIt(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	s.start("a", string(Outsource))
	for item := p.next(); s.status("a").Stalled == ""; item = p.next() {
		p.abandon(item)
	}
	s.until("the stall is over", func() bool { return s.status("a").Stalled == "" })
}

func TestSecondAnswerWithoutATokenIsNotTakenForTheNextTurn(t *testing.T) {
	s := newSite(t, Options{})
	before := s.connect(nil)
	s.start("a", "theirs")
	before.next()
	p := s.connect(nil)
	p.tokenless = true
	before.die()
	item := p.next()
	p.answer(item, new(pb.OrchestratorResponse)) // as if to the first delivery
	s.raise("a", "go", "")
	p.idle()
	p.answer(item, new(pb.OrchestratorResponse))
	p.turn("eventRaised", complete(0, "done"))
	same(s, "output", s.finished("a").Output.Text(), "done")
}
