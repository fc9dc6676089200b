package server

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// These tests play what only the worker of the Python SDK does. Its retries are in test/sdk_retry_test.go, and its
// way with a message that is too large is in message_size_test.go.

func TestPythonKeepsTheStartOfASpanThatHasNoID(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	s.start("a", "theirs")
	span := &pb.OrchestrationTraceContext{SpanStartTime: timestamppb.New(time.Unix(100, 5))}
	p.answer(p.next(), &pb.OrchestratorResponse{OrchestrationTraceContext: span})
	s.raise("a", "go", "")
	same(s, "span", p.turn("eventRaised").GetOrchestrationTraceContext(), span)
}

// Python fails an instance on a resume that follows no suspend.
func TestPythonSeesAResumeOnlyAfterASuspend(t *testing.T) {
	s := newSite(t, Options{})
	suspend := func() { must(s.SuspendInstance(s.ctx, &pb.SuspendRequest{InstanceId: "a"}))(s) }
	resume := func() { must(s.ResumeInstance(s.ctx, &pb.ResumeRequest{InstanceId: "a"}))(s) }
	p := s.connect(nil)
	s.start("a", "theirs")
	p.turn("executionStarted")
	must(s.WaitForInstanceStart(s.ctx, &pb.GetInstanceRequest{InstanceId: "a"}))(s)
	for _, control := range []func(){resume, suspend, suspend, resume, resume} {
		control()
	}
	s.raise("a", "go", "")
	var seen string
	for !strings.Contains(seen, "eventRaised") {
		item := p.next()
		r := item.GetOrchestratorRequest()
		seen = kinds(r.GetPastEvents()) + " " + kinds(r.GetNewEvents())
		p.answer(item, new(pb.OrchestratorResponse))
	}
	seen = strings.ReplaceAll(seen, "orchestratorStarted ", "")
	same(s, "events", seen, "executionStarted executionSuspended executionResumed eventRaised")
}

// Python fails an instance on the reply to a call that it does not know.
func TestPythonGetsNoReplyOfAnEntityToAnEarlierExecution(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	callAs := func(requestID string) *pb.OrchestratorAction {
		return callEntity(1, &pb.EntityOperationCalledEvent{
			RequestId: requestID, Operation: "get", TargetInstanceId: text("@theirs@k"),
		})
	}
	// An operation that returns nothing has an empty result, and not an absent one.
	answerBatch := func(item *pb.WorkItem) {
		success := &pb.OperationResult_Success{Success: &pb.OperationResultSuccess{Result: text("")}}
		results := []*pb.OperationResult{{ResultType: success}}
		must(p.CompleteEntityTask(s.ctx, &pb.EntityBatchResult{
			CompletionToken: item.GetCompletionToken(), Results: results,
		}))(s)
	}
	s.start("a", "theirs")
	p.turn("executionStarted", callAs("old"))
	old := p.next()
	s.raise("a", "again", "")
	p.turn("eventRaised", end(2, &pb.CompleteOrchestrationAction{OrchestrationStatus: continued}))
	p.turn("executionStarted", callAs("new"))
	answerBatch(old)
	answerBatch(p.next())
	r := p.turn("entityOperationCompleted")
	reply := r.GetNewEvents()[1].GetEntityOperationCompleted()
	same(s, "reply", reply, &pb.EntityOperationCompletedEvent{RequestId: "new", Output: text("")})
	// Python reads the entity and the request from the recorded call.
	recorded := r.GetPastEvents()[2].GetEntityOperationCalled()
	same(s, "call", recorded, callAs("new").GetSendEntityMessage().GetEntityOperationCalled())
}

func TestPythonContinuesAsNewInsideALock(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	both := []string{"@note@a", "@note@b"}
	s.start("a", "theirs")
	p.turn("executionStarted", lock(1, &pb.EntityLockRequestedEvent{CriticalSectionId: "s", LockSet: both}))
	// Each unlock has an ID of its own. A carried event has its name in lower case, and the time zero.
	carried := &pb.HistoryEvent{
		EventId:   -1,
		Timestamp: new(timestamppb.Timestamp),
		EventType: &pb.HistoryEvent_EventRaised{EventRaised: &pb.EventRaisedEvent{Name: "approval"}},
	}
	p.turn("entityLockGranted",
		unlock(2, &pb.EntityUnlockSentEvent{CriticalSectionId: "s", TargetInstanceId: text(both[0])}),
		unlock(3, &pb.EntityUnlockSentEvent{CriticalSectionId: "s", TargetInstanceId: text(both[1])}),
		end(4, &pb.CompleteOrchestrationAction{
			OrchestrationStatus: continued, CarryoverEvents: []*pb.HistoryEvent{carried},
		}))
	again := lock(1, &pb.EntityLockRequestedEvent{CriticalSectionId: "t", LockSet: both})
	p.turn("executionStarted eventRaised", again)
	granted := p.turn("entityLockGranted").GetNewEvents()[1].GetEntityLockGranted()
	same(s, "section", granted.GetCriticalSectionId(), "t")
}

func TestPythonLeavesOutATimerThatItHasCanceled(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	s.start("a", "theirs")
	// The timer has had the ID 1.
	p.turn("executionStarted", call(2, "work"))
	item := p.next()
	same(s, "task ID", item.GetActivityRequest().GetTaskId(), 2)
	// An activity that returns nothing has no result.
	must(p.CompleteActivityTask(s.ctx, &pb.ActivityResponse{CompletionToken: item.GetCompletionToken()}))(s)
	r := p.turn("taskCompleted")
	same(s, "past", kinds(r.GetPastEvents()), "orchestratorStarted executionStarted taskScheduled#2")
	same(s, "completion", r.GetNewEvents()[1].GetTaskCompleted(), &pb.TaskCompletedEvent{TaskScheduledId: 2})
}

func TestPythonGivesWorkBackAfterItHasClosedItsStream(t *testing.T) {
	s := newSite(t, Options{})
	stopping := s.connect(nil)
	s.start("a", string(Outsource))
	queued := stopping.next()
	other := s.connect(nil)
	stopping.hangUp()
	again := other.next()
	stopping.abandon(queued)
	other.idle()
	other.result(again, `"once"`)
	same(s, "output", s.finished("a").Output.Text(), `"once"`)
}

func TestPythonWithStrictVersionsGetsCallsThatHaveNone(t *testing.T) {
	s := newSite(t, Options{})
	// Python lists its version for activities too, and never gives a call of an activity one.
	p := s.connect(&pb.GetWorkItemsRequest{
		Capabilities: []pb.WorkerCapability{pb.WorkerCapability_WORKER_CAPABILITY_LARGE_PAYLOADS},
		WorkItemFilters: &pb.WorkItemFilters{
			Orchestrations: []*pb.OrchestrationFilter{{Name: "theirs", Versions: []string{"2"}}},
			Activities:     []*pb.ActivityFilter{{Name: "work", Versions: []string{"2"}}},
		},
	})
	must(s.StartInstance(s.ctx, &pb.CreateInstanceRequest{InstanceId: "a", Name: "theirs", Version: text("2")}))(s)
	// A payload that the SDK has stored itself is a reference, which is not JSON.
	const reference = "blob:v1:payloads:a/1"
	p.turn("executionStarted", callWith(1, "work", reference))
	item := p.next()
	same(s, "input", item.GetActivityRequest().GetInput(), text(reference))
	p.result(item, reference)
	same(s, "result", resultIn(p.turn("taskCompleted")), text(reference))
}

func TestPythonFailsATurnThatItCannotRunUnderNoID(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	s.start("a", "theirs")
	p.turn("executionStarted", end(-1, &pb.CompleteOrchestrationAction{
		OrchestrationStatus: failed,
		Result:              text(""),
		FailureDetails:      details("builtins.TypeError", "the status cannot be encoded"),
	}))
	in := s.finished("a")
	same(s, "status", in.Status, history.Failed)
	same(s, "type", in.Failure.Type, "builtins.TypeError")
}
