package server

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// These tests cover what becomes of each action and each value in a worker's answer.

const failed = pb.OrchestrationStatus_ORCHESTRATION_STATUS_FAILED

func details(errorType, message string) *pb.TaskFailureDetails {
	return &pb.TaskFailureDetails{ErrorType: errorType, ErrorMessage: message}
}

func fail(id int32, f *pb.TaskFailureDetails) *pb.OrchestratorAction {
	return end(id, &pb.CompleteOrchestrationAction{OrchestrationStatus: failed, FailureDetails: f})
}

func child(id int32, a *pb.CreateSubOrchestrationAction) *pb.OrchestratorAction {
	kind := &pb.OrchestratorAction_CreateSubOrchestration{CreateSubOrchestration: a}
	return &pb.OrchestratorAction{Id: id, OrchestratorActionType: kind}
}

func callWith(id int32, name, input string) *pb.OrchestratorAction {
	a := call(id, name)
	a.GetScheduleTask().Input = text(input)
	return a
}

func (p *puppet) failure(item *pb.WorkItem, f *pb.TaskFailureDetails) {
	p.Helper()
	r := item.GetActivityRequest()
	must(p.CompleteActivityTask(p.ctx, &pb.ActivityResponse{
		InstanceId: r.GetOrchestrationInstance().GetInstanceId(), TaskId: r.GetTaskId(),
		FailureDetails: f, CompletionToken: item.GetCompletionToken(),
	}))(p.site)
}

func TestOtherActionUnderARecordedIDStalls(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(&pb.GetWorkItemsRequest{WorkItemFilters: &pb.WorkItemFilters{
		Orchestrations: []*pb.OrchestrationFilter{{Name: "theirs"}},
	}})
	later := time.Now().Add(time.Hour)
	recorded := actions{callWith(1, "charge", "secret"), timer(2, later)}
	for i, c := range []struct {
		other  *pb.OrchestratorAction
		reason string
	}{
		{call(1, "refund"), "asks for TaskScheduled refund as action 1, which the history has as TaskScheduled charge"},
		{callWith(1, "charge", "other secret"), "TaskScheduled charge with other arguments as action 1"},
		{timer(1, later), "TimerCreated as action 1"},
		{timer(2, later.Add(time.Second)), "TimerCreated with other arguments as action 2"},
	} {
		id := fmt.Sprint(i)
		s.start(id, "theirs")
		p.turn("executionStarted", recorded...)
		s.raise(id, "go", "")
		p.turn("eventRaised", c.other)
		s.untilStalled(id, c.reason)
		// A true repeat is passed over.
		p.turn("eventRaised", append(recorded, complete(3, "done"))...)
		same(s, "output", s.finished(id).Output.Text(), "done")
		events := must(s.history(&pb.StreamInstanceHistoryRequest{InstanceId: id}))(s)
		same(s, "calls", strings.Count(kinds(events), "taskScheduled"), 1)
	}
	same(s, "the log has a payload", strings.Contains(fmt.Sprint(s.logs.All()), "secret"), false)
}

func TestFailureCountsOverAnotherEnd(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	other := &pb.CompleteOrchestrationAction{OrchestrationStatus: continued, CarryoverEvents: []*pb.HistoryEvent{{}}}
	for reason, with := range map[string]actions{
		"first":              {fail(1, details("E", "first")), complete(2, "")},
		"second":             {complete(1, ""), fail(2, details("E", "second"))},
		"more than once":     {complete(1, "a"), complete(2, "b")},
		"not a raised event": {end(1, other)},
	} {
		s.start(reason, "theirs")
		p.turn("executionStarted", with...)
		s.mentions(s.finished(reason).Failure.Message, reason)
	}
}

func TestAnswerWithoutATokenStaysWithItsAttempt(t *testing.T) {
	s := newSite(t, Options{})
	only := func(f *pb.WorkItemFilters) *puppet { return s.connect(&pb.GetWorkItemsRequest{WorkItemFilters: f}) }
	tokenless := func() *puppet {
		p := only(&pb.WorkItemFilters{Activities: []*pb.ActivityFilter{{Name: "work"}}})
		p.tokenless = true
		return p
	}
	python := only(&pb.WorkItemFilters{Orchestrations: []*pb.OrchestrationFilter{{Name: "theirs"}}})
	first := tokenless()
	s.start("a", "theirs")
	python.turn("executionStarted", call(1, "work"))
	late := first.next()
	second := tokenless()
	first.hangUp()
	second.failure(second.next(), details("E", "attempt 1"))
	python.turn("taskFailed", call(1, "work"))
	second.idle() // The answer to the retry would look like the one that is still to come.
	first.failure(late, details("E", "attempt 1 again"))
	second.result(second.next(), "attempt 2")
	completion := python.turn("taskCompleted").GetNewEvents()[1].GetTaskCompleted()
	same(s, "result", completion, &pb.TaskCompletedEvent{TaskScheduledId: 1, Result: text("attempt 2")})
}

func TestCustomStatusOutlastsContinueAsNew(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	s.start("a", "theirs")
	again := end(1, &pb.CompleteOrchestrationAction{OrchestrationStatus: continued})
	p.answer(p.next(), &pb.OrchestratorResponse{CustomStatus: text("first"), Actions: actions{again}})
	item := p.next()
	for _, c := range []struct {
		answer *pb.OrchestratorResponse
		want   string
	}{
		{&pb.OrchestratorResponse{}, "first"},
		{&pb.OrchestratorResponse{CustomStatus: text("")}, "first"}, // Java and Go send this for none.
		{&pb.OrchestratorResponse{CustomStatus: text("second")}, "second"},
		{&pb.OrchestratorResponse{}, ""}, // The code has cleared its own.
	} {
		p.answer(item, c.answer)
		s.raise("a", "go", "")
		item = p.next()
		same(s, "custom status", s.status("a").CustomStatus.Text(), c.want)
	}
}

func TestTagsOfAChildCountWithItsParents(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	bulky := strings.Repeat("x", limit.TagBytes*2/3)
	for _, key := range []string{"same", "other"} {
		tags := map[string]string{"same": bulky}
		must(s.StartInstance(s.ctx, &pb.CreateInstanceRequest{InstanceId: key, Name: "theirs", Tags: tags}))(s)
		relay := &pb.CreateSubOrchestrationAction{Name: string(Relay), Tags: map[string]string{key: bulky}}
		p.turn("executionStarted", child(1, relay), complete(2, ""))
	}
	same(s, "status", s.finished("same").Status, history.Completed)
	s.mentions(s.finished("other").Failure.Message, "with those of its parent", "over the limit")
}

// sendInvalid makes a call whose message has a byte that is not UTF-8 in place of each ~.
func (s *site) sendInvalid(method string, m proto.Message) error {
	const marked, invalid = "caf~", "caf\xe9"
	var raw emptypb.Empty
	raw.ProtoReflect().SetUnknown(bytes.ReplaceAll(must(proto.Marshal(m))(s), []byte(marked), []byte(invalid)))
	return s.dial().Invoke(s.ctx, "/TaskHubSidecarService/"+method, &raw, new(emptypb.Empty))
}

func TestPayloadThatIsNotUTF8IsNeverChanged(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	tagged := call(1, "work")
	tagged.GetScheduleTask().Tags = map[string]string{"file": "caf~"}
	raised := &pb.HistoryEvent_EventRaised{EventRaised: &pb.EventRaisedEvent{Name: "e", Input: text("caf~")}}
	carrying := &pb.CompleteOrchestrationAction{
		OrchestrationStatus: continued, CarryoverEvents: []*pb.HistoryEvent{{EventType: raised}},
	}
	for what, r := range map[string]*pb.OrchestratorResponse{
		"its input":         {Actions: actions{callWith(1, "work", "caf~")}},
		"the output":        {Actions: actions{complete(1, "caf~")}},
		"the custom status": {CustomStatus: text("caf~")},
		"an event":          {Actions: actions{end(1, carrying)}},
		`tag "file"`:        {Actions: actions{tagged}},
	} {
		s.start(what, "theirs")
		r.CompletionToken = p.next().GetCompletionToken()
		s.ok(s.sendInvalid("CompleteOrchestratorTask", r))
		s.mentions(s.finished(what).Failure.Message, what+" is not valid UTF-8")
	}

	withProperty := details("E", "no caf~")
	withProperty.Properties = map[string]*structpb.Value{"file": structpb.NewStringValue("caf~")}
	for want, r := range map[string]*pb.ActivityResponse{
		"the result is not valid UTF-8": {Result: text("caf~")},
		"no caf\uFFFD":                  {FailureDetails: withProperty},
	} {
		s.start(want, string(Outsource))
		r.CompletionToken = p.next().GetCompletionToken()
		s.ok(s.sendInvalid("CompleteActivityTask", r))
		s.mentions(s.finished(want).Failure.Message, want)
	}

	must(s.SignalEntity(s.ctx, &pb.SignalEntityRequest{InstanceId: "@theirs@"}))(s)
	s.ok(s.sendInvalid("CompleteEntityTask", &pb.EntityBatchResult{
		CompletionToken: p.next().GetCompletionToken(), EntityState: text("caf~"), Results: []*pb.OperationResult{{}},
	}))
	s.until("the signal is a dead letter", func() bool { return must(s.hub.Info(s.ctx, nil))(s).DeadLetters == 1 })
	same(s, "state", s.status("@theirs@").Input.Text(), "")

	start := &pb.CreateInstanceRequest{InstanceId: "client", Name: "theirs", Input: text("caf~")}
	s.code(s.sendInvalid("StartInstance", start), codes.Internal, "invalid UTF-8")
	s.request("POST orchestrators/theirs/client", "\"caf\xe9\"", 400, "not UTF-8")
	s.request("POST entities/theirs/k Content-Type:text/plain", "caf\xe9", 400, "not UTF-8")
	s.request("GET instances/client", "", 404)
}

func TestEmptyBodyIsNoValue(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	s.request("POST orchestrators/theirs/a", "", 202)
	same(s, "input", p.turn("executionStarted").GetNewEvents()[1].GetExecutionStarted().GetInput(), nil)
	s.request("POST instances/a/raiseEvent/Approved", "", 400, "needs a JSON body")
	s.request("POST entities/theirs/k?op=add", "", 202)
	signal := p.next().GetEntityRequestV2().GetOperationRequests()[0].GetEntityOperationSignaled()
	same(s, "input", signal.GetInput(), nil)
}
