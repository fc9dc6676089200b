package server

import (
	"context"
	"math"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/inside"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// These tests do what the clients of the JavaScript and Python SDKs do.

func TestHistoryExportFollowsItsBookmark(t *testing.T) {
	s := newSite(t, Options{})
	request := &pb.ListInstanceIdsRequest{
		RuntimeStatus:     statusList{completed, terminated},
		CompletedTimeFrom: timestamppb.Now(),
		PageSize:          2,
	}
	nextPage := func(want ...string) {
		s.Helper()
		page := must(s.ListInstanceIds(s.ctx, request))(s)
		same(s, "IDs", page.GetInstanceIds(), want)
		// JavaScript starts over if a page has IDs but no key. Both SDKs keep their last key over an empty page.
		same(s, "whether there is a key", page.GetLastInstanceKey() != nil, len(want) > 0)
		if len(want) > 0 {
			request.LastInstanceKey = page.GetLastInstanceKey()
		}
	}
	finish := func(ids ...string) {
		for _, id := range ids {
			s.raise(id, string(Value), "1")
			s.finished(id)
		}
	}
	for _, id := range []string{"a", "b", "c", "d", "live"} {
		s.start(id, string(Relay))
	}
	nextPage()
	finish("c", "a", "d")
	nextPage("c", "a")
	nextPage("d")
	nextPage()
	s.ok(s.hub.Cancel(s.ctx, "b", "", nil)) // An SDK takes a canceled instance for a terminated one.
	s.finished("b")
	nextPage("b")

	ordinary := must(s.hub.ListPage(s.ctx, tracking.Query{}, &taskhub.ListOptions{PageSize: 1}))(s)
	request.LastInstanceKey = text(ordinary.Next)
	nextPage("c", "a")
	request.LastInstanceKey = text("nonsense")
	s.code(errOf(s.ListInstanceIds(s.ctx, request)), codes.InvalidArgument, "token is invalid")

	request = new(pb.ListInstanceIdsRequest)
	nextPage("c", "a", "d", "b")
	live := must(s.ListInstanceIds(s.ctx, &pb.ListInstanceIdsRequest{RuntimeStatus: statusList{pending, running}}))(s)
	same(s, "live IDs", live.GetInstanceIds(), []string{"live"})
}

func TestWaitOutlastsAnInstanceThatDoesNotExistYet(t *testing.T) {
	s := newSite(t, Options{})
	// Python gives each wait a deadline, and JavaScript none.
	withoutDeadline, cancel := context.WithCancel(t.Context())
	defer cancel()
	replies := make(chan *pb.GetInstanceResponse)
	for _, ctx := range []context.Context{s.ctx, withoutDeadline} {
		go func() {
			reply, _ := s.WaitForInstanceCompletion(ctx, &pb.GetInstanceRequest{InstanceId: "later"})
			replies <- reply
		}()
	}

	brief, cancel := context.WithTimeout(s.ctx, 2*time.Second)
	defer cancel()
	never := must(s.WaitForInstanceStart(brief, &pb.GetInstanceRequest{InstanceId: "never"}))(s)
	same(s, "whether it exists", never.GetExists(), false)

	s.start("later", string(Greet))
	for range 2 {
		same(s, "status", (<-replies).GetOrchestrationState().GetOrchestrationStatus(), completed)
	}
}

func TestPythonsClientAsksForAllAndSendsJSONAsAReason(t *testing.T) {
	s := newSite(t, Options{})
	// Python makes up the ID itself, and gives no execution ID. A terminate is recursive, and its output is JSON.
	s.start("a", string(Delegate))
	must(s.WaitForInstanceStart(s.ctx, &pb.GetInstanceRequest{InstanceId: "child"}))(s)
	const reason = `{"by": "ops"}`
	must(s.TerminateInstance(s.ctx, &pb.TerminateRequest{InstanceId: "a", Output: text(reason), Recursive: true}))(s)
	s.finished("a")
	s.finished("child")

	// It asks for as many instances as the field can hold. Its earliest and latest times are of the years 1 and 9999.
	earliest := timestamppb.New(time.Date(1, 1, 1, 0, 0, 0, 0, time.UTC))
	latest := timestamppb.New(time.Date(9999, 12, 31, 23, 59, 59, 999999000, time.UTC))
	page := must(s.QueryInstances(s.ctx, &pb.QueryInstancesRequest{Query: &pb.InstanceQuery{
		MaxInstanceCount: math.MaxInt32, FetchInputsAndOutputs: true, CreatedTimeFrom: earliest, CreatedTimeTo: latest,
	}}))(s)
	same(s, "whether there is a token", page.GetContinuationToken() != nil, false)
	outputs := map[string]string{}
	for _, state := range page.GetOrchestrationState() {
		outputs[state.GetInstanceId()] = state.GetOutput().GetValue()
	}
	same(s, "outputs", outputs, map[string]string{"a": reason, "child": reason})

	listed := must(s.ListInstanceIds(s.ctx, &pb.ListInstanceIdsRequest{
		CompletedTimeFrom: earliest, CompletedTimeTo: latest,
	}))(s)
	same(s, "IDs", slices.Sorted(slices.Values(listed.GetInstanceIds())), []string{"a", "child"})
}

func TestEntityShowsNoLockOnceItsHolderHasFinished(t *testing.T) {
	s := newSite(t, Options{})
	s.start("holder", string(Relay))
	// No release will reach this entity, so it stands for one that has not got its release yet.
	locked := tracking.Instance{
		ID: "@note@a", Name: "note", Incarnation: "1", Status: history.Running, LockedBy: "holder",
		Input: history.TextPayload(`"x"`),
	}
	s.ok((*inside.Of(s.hub)).Insert(s.ctx, locked.ID, tracking.Change{Head: tracking.Head{Instance: locked}}))
	lockedBy := func() string {
		reply := must(s.GetEntity(s.ctx, &pb.GetEntityRequest{InstanceId: locked.ID}))(s)
		same(s, "whether it exists", reply.GetExists(), true)
		return reply.GetEntity().GetLockedBy().GetValue()
	}
	same(s, "holder", lockedBy(), "holder")
	s.raise("holder", string(Value), "1")
	s.finished("holder")
	same(s, "holder", lockedBy(), "")
}

func callChild(id int32, name, instanceID string) *pb.OrchestratorAction {
	action := &pb.CreateSubOrchestrationAction{Name: name, InstanceId: instanceID}
	kind := &pb.OrchestratorAction_CreateSubOrchestration{CreateSubOrchestration: action}
	return &pb.OrchestratorAction{Id: id, OrchestratorActionType: kind}
}

// failChain fails the instance top, because of its child middle, and that because of its child bottom.
func failChain(p *puppet, stopBottom func()) {
	p.start("top", "theirs")
	p.turn("executionStarted", callChild(0, "theirs", "middle"))
	p.turn("executionStarted", callChild(0, "theirs", "bottom"))
	stopBottom()
	p.turn("subOrchestrationInstanceFailed", failWith(1))
	p.turn("subOrchestrationInstanceFailed", failWith(1))
	same(p.site, "status", p.finished("top").Status, history.Failed)
}

func failWith(id int32) *pb.OrchestratorAction {
	return end(id, &pb.CompleteOrchestrationAction{
		OrchestrationStatus: pb.OrchestrationStatus_ORCHESTRATION_STATUS_FAILED,
		FailureDetails:      &pb.TaskFailureDetails{ErrorType: "Error", ErrorMessage: "it broke"},
	})
}

func TestRewindRerunsAFailedChildThatWasPurged(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(new(pb.GetWorkItemsRequest))
	failChain(p, func() { p.turn("executionStarted", failWith(0)) })
	s.ok(s.hub.Purge(s.ctx, "bottom", nil))
	s.mentions(s.hub.Rewind(s.ctx, "middle", "", nil).Error(), "rewind it with force")

	must(s.RewindInstance(s.ctx, &pb.RewindInstanceRequest{InstanceId: "top"}))(s)
	item := p.next()
	for item.GetOrchestratorRequest().GetInstanceId() != "bottom" {
		p.answer(item, new(pb.OrchestratorResponse)) // Each parent replays, and goes on waiting.
		item = p.next()
	}
	same(s, "new events", kinds(item.GetOrchestratorRequest().GetNewEvents()), "orchestratorStarted executionStarted")
	p.answer(item, &pb.OrchestratorResponse{Actions: actions{complete(0, "1")}})
	p.turn("subOrchestrationInstanceCompleted", complete(1, "2"))
	p.turn("subOrchestrationInstanceCompleted", complete(1, "3"))
	same(s, "output", s.finished("top").Output.Text(), "3")
}

func TestRewindRerunsNoOtherChild(t *testing.T) {
	refuses := func(s *site) {
		_, err := s.RewindInstance(s.ctx, &pb.RewindInstanceRequest{InstanceId: "middle"})
		s.code(err, codes.FailedPrecondition, `child "bottom"`, "force")
	}
	t.Run("terminated and purged", func(t *testing.T) {
		s := newSite(t, Options{})
		p := s.connect(new(pb.GetWorkItemsRequest))
		failChain(p, func() {
			p.turn("executionStarted")
			must(s.WaitForInstanceStart(s.ctx, &pb.GetInstanceRequest{InstanceId: "bottom"}))(s)
			s.ok(s.hub.Terminate(s.ctx, "bottom", "", nil))
		})
		s.ok(s.hub.Purge(s.ctx, "bottom", nil))
		refuses(s)
	})
	t.Run("failed and replaced", func(t *testing.T) {
		s := newSite(t, Options{})
		p := s.connect(new(pb.GetWorkItemsRequest))
		failChain(p, func() { p.turn("executionStarted", failWith(0)) })
		s.start("bottom", string(Greet))
		refuses(s)
	})
}
