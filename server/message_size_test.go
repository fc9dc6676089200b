package server

import (
	"strings"
	"testing"

	"google.golang.org/grpc"

	pb "github.com/taskhub-go/durable/internal/protocol"
)

// These tests cover work that is larger than a worker's limit on messages.

const tooLarge = "MiB, which is too large for the SDK workers that have it; raise their gRPC limit"

func mebibytes(n int) string { return strings.Repeat("x", n<<20) }

func acceptingBytes(n int) grpc.DialOption {
	return grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(n))
}

func (s *site) startWith(id, input string) {
	s.Helper()
	must(s.StartInstance(s.ctx, &pb.CreateInstanceRequest{InstanceId: id, Name: "theirs", Input: text(input)}))(s)
}

func TestTurnThatIsTooLargeStallsAlone(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	s.startWith("large", mebibytes(3))
	p.turn("executionStarted")
	s.raise("large", "more", mebibytes(2))
	s.untilStalled("large", "orchestration theirs needs a message of 5.1 "+tooLarge)

	s.start("small", "theirs")
	p.turn("executionStarted", complete(1, ""))
	s.startWith("larger", mebibytes(6))
	s.untilStalled("larger", tooLarge)
	same(s, "broken streams", p.refusals.Load(), 1)
	for _, entry := range s.logs.FilterMessage("instance stalled").All() {
		s.mentions(entry.ContextMap()["reason"].(string), tooLarge)
	}

	raised := s.connect(nil, acceptingBytes(16<<20))
	for range 2 {
		raised.answer(raised.next(), &pb.OrchestratorResponse{Actions: actions{complete(1, "done")}})
	}
	same(s, "outputs", s.finished("large").Output.Text()+s.finished("larger").Output.Text(), "donedone")
	same(s, "broken streams", p.refusals.Load(), 1)
	same(s, "dead letters", must(s.hub.Info(s.ctx, nil))(s).DeadLetters, 0)
}

func TestRunningActivityOutlastsARefusal(t *testing.T) {
	for name, tokenless := range map[string]bool{"with tokens": false, "without tokens": true} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, Options{})
			p := s.connect(nil)
			p.tokenless = tokenless
			s.start("a", "theirs")
			p.turn("executionStarted", call(1, "work"))
			running := p.next()

			s.startWith("large", mebibytes(5))
			s.untilStalled("large", tooLarge)
			s.until("the worker is back", func() bool {
				return s.logs.FilterMessage("SDK worker connected").Len() == 2
			})
			p.idle()
			p.result(running, "once")
			same(s, "result", resultIn(p.turn("taskCompleted")), text("once"))
		})
	}
}

func TestActivityThatIsTooLargeStallsAlone(t *testing.T) {
	s := newSite(t, Options{})
	orchestrator := s.connect(&pb.GetWorkItemsRequest{WorkItemFilters: &pb.WorkItemFilters{
		Orchestrations: []*pb.OrchestrationFilter{{Name: "theirs"}},
	}})
	s.start("a", "theirs")
	orchestrator.turn("executionStarted", callWith(1, "work", mebibytes(5)))
	s.untilStalled("a", "not registered")

	hasWork := &pb.GetWorkItemsRequest{WorkItemFilters: &pb.WorkItemFilters{
		Activities: []*pb.ActivityFilter{{Name: "work"}},
	}}
	p := s.connect(hasWork)
	s.untilStalled("a", "activity work (step 1) needs a message of 5.1 "+tooLarge)
	s.raise("a", "next", "")
	orchestrator.turn("eventRaised", callWith(2, "work", "1"))
	p.result(p.next(), "small")
	same(s, "result", resultIn(orchestrator.turn("taskCompleted")), text("small"))

	raised := s.connect(hasWork, acceptingBytes(16<<20))
	raised.result(raised.next(), "large")
	same(s, "result", resultIn(orchestrator.turn("taskCompleted")), text("large"))
	same(s, "broken streams", p.refusals.Load(), 1)
}

func TestEntityThatIsTooLargeStallsAlone(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(nil)
	answer := func(p *puppet, id, state string) {
		s.Helper()
		item := p.next()
		same(s, "entity", item.GetEntityRequestV2().GetInstanceId(), id)
		must(p.CompleteEntityTask(s.ctx, &pb.EntityBatchResult{
			CompletionToken: item.GetCompletionToken(), Results: []*pb.OperationResult{{}}, EntityState: text(state),
		}))(s)
	}
	signal := func(id string) { must(s.SignalEntity(s.ctx, &pb.SignalEntityRequest{InstanceId: id}))(s) }
	signal("@theirs@large")
	answer(p, "@theirs@large", mebibytes(5))
	signal("@theirs@large")
	s.untilStalled("@theirs@large", "entity theirs needs a message of 5.1 "+tooLarge)
	signal("@theirs@small")
	answer(p, "@theirs@small", "1")

	answer(s.connect(nil, acceptingBytes(16<<20)), "@theirs@large", "1")
	s.until("the stall is over", func() bool { return s.status("@theirs@large").Stalled == "" })
	same(s, "broken streams", p.refusals.Load(), 1)
}

func TestWorkerThatFetchesHistoryGetsItsNewEventsInParts(t *testing.T) {
	s := newSite(t, Options{})
	s.start("a", "theirs")
	for _, name := range []string{"one", "two", "three"} {
		s.raise("a", name, mebibytes(2))
	}
	s.until("it holds all three", func() bool {
		return len(must(s.history(&pb.StreamInstanceHistoryRequest{InstanceId: "a"}))(s)) == 3
	})
	streaming := []pb.WorkerCapability{pb.WorkerCapability_WORKER_CAPABILITY_HISTORY_STREAMING}
	p := s.connect(&pb.GetWorkItemsRequest{Capabilities: streaming})
	same(s, "fetches an empty past", p.turn("executionStarted eventRaised").GetRequiresHistoryStreaming(), false)
	p.turn("eventRaised")
	item := p.next()
	same(s, "last event", item.GetOrchestratorRequest().GetNewEvents()[1].GetEventRaised().GetName(), "three")
	past := must(s.history(&pb.StreamInstanceHistoryRequest{InstanceId: "a", ForWorkItemProcessing: true}))(s)
	same(s, "past", kinds(past), "orchestratorStarted executionStarted eventRaised orchestratorStarted eventRaised")
	p.answer(item, &pb.OrchestratorResponse{Actions: actions{complete(0, "done")}})
	same(s, "output", s.finished("a").Output.Text(), "done")
	same(s, "broken streams", p.refusals.Load(), 0)
}
