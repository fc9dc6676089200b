package test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/inside"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
)

// These tests imitate the retry policy of the Python SDK, which asks for every attempt under the ID of the first.

// connectWorker runs an SDK worker that takes one activity at a time.
func (s *served) connectWorker(
	turn func(*pb.OrchestratorRequest) []*pb.OrchestratorAction,
	activity func(*pb.ActivityRequest) *pb.ActivityResponse,
) {
	ctx := s.World.Context()
	stream, err := s.rpc.GetWorkItems(ctx, &pb.GetWorkItemsRequest{MaxConcurrentActivityWorkItems: 1})
	s.World.OK(err)
	var running sync.WaitGroup
	s.World.Cleanup(running.Wait)
	// An answer can only fail once the test is over.
	running.Go(func() {
		for item, err := stream.Recv(); err == nil; item, err = stream.Recv() {
			token := item.GetCompletionToken()
			if r := item.GetOrchestratorRequest(); r != nil {
				answer := &pb.OrchestratorResponse{CompletionToken: token, Actions: turn(r)}
				_, _ = s.rpc.CompleteOrchestratorTask(ctx, answer)
			}
			if r := item.GetActivityRequest(); r != nil {
				running.Go(func() {
					answer := activity(r)
					answer.CompletionToken = token
					_, _ = s.rpc.CompleteActivityTask(ctx, answer)
				})
			}
		}
	})
}

func timerAction(id int32, at *timestamppb.Timestamp) *pb.OrchestratorAction {
	kind := &pb.OrchestratorAction_CreateTimer{CreateTimer: &pb.CreateTimerAction{FireAt: at}}
	return &pb.OrchestratorAction{Id: id, OrchestratorActionType: kind}
}

// pythonReplay is one replay of an orchestration that makes a call with up to three attempts, sleeps, and ends.
type pythonReplay struct {
	call *pb.OrchestratorAction

	now              time.Time
	lastID, attempts int32
	result           *wrapperspb.StringValue
	pending          map[int32]*pb.OrchestratorAction
}

func python(call *pb.OrchestratorAction) func(*pb.OrchestratorRequest) []*pb.OrchestratorAction {
	return func(r *pb.OrchestratorRequest) []*pb.OrchestratorAction {
		p := pythonReplay{call: call, lastID: call.GetId(), pending: map[int32]*pb.OrchestratorAction{}}
		for _, e := range slices.Concat(r.GetPastEvents(), r.GetNewEvents()) {
			p.play(e)
		}
		return slices.Collect(maps.Values(p.pending))
	}
}

func (p *pythonReplay) play(e *pb.HistoryEvent) {
	switch {
	case e.GetOrchestratorStarted() != nil:
		p.now = e.GetTimestamp().AsTime()
	case e.GetEventId() >= 0 && p.pending[e.GetEventId()] == nil:
		p.fail(fmt.Sprint("the history has an action that the code does not ask for: ", e.GetEventId()))
	case e.GetEventId() >= 0:
		delete(p.pending, e.GetEventId())
	case e.GetTimerFired() != nil && p.result != nil:
		p.end(&pb.CompleteOrchestrationAction{
			OrchestrationStatus: pb.OrchestrationStatus_ORCHESTRATION_STATUS_COMPLETED, Result: p.result,
		})
	case e.GetExecutionStarted() != nil, e.GetTimerFired() != nil:
		p.attempts++
		p.pending[p.call.GetId()] = p.call
	case e.GetTaskCompleted() != nil:
		p.answered(e.GetTaskCompleted().GetTaskScheduledId(), e.GetTaskCompleted().GetResult(), nil)
	case e.GetTaskFailed() != nil:
		p.answered(e.GetTaskFailed().GetTaskScheduledId(), nil, e.GetTaskFailed().GetFailureDetails())
	case e.GetSubOrchestrationInstanceCompleted() != nil:
		reply := e.GetSubOrchestrationInstanceCompleted()
		p.answered(reply.GetTaskScheduledId(), reply.GetResult(), nil)
	case e.GetSubOrchestrationInstanceFailed() != nil:
		reply := e.GetSubOrchestrationInstanceFailed()
		p.answered(reply.GetTaskScheduledId(), nil, reply.GetFailureDetails())
	}
}

func (p *pythonReplay) answered(id int32, result *wrapperspb.StringValue, f *pb.TaskFailureDetails) {
	switch {
	case id != p.call.GetId():
		p.fail(fmt.Sprint("the history answers an action that the code does not know: ", id))
	case f != nil && p.attempts == 3:
		p.fail(fmt.Sprintf("Activity task #%d failed: %s", id, f.GetErrorMessage()))
	default:
		p.result = result
		p.lastID++
		p.pending[p.lastID] = timerAction(p.lastID, timestamppb.New(p.now.Add(time.Second)))
	}
}

func (p *pythonReplay) fail(message string) {
	p.end(&pb.CompleteOrchestrationAction{
		OrchestrationStatus: pb.OrchestrationStatus_ORCHESTRATION_STATUS_FAILED,
		FailureDetails:      &pb.TaskFailureDetails{ErrorType: "TaskFailedError", ErrorMessage: message},
	})
}

func (p *pythonReplay) end(a *pb.CompleteOrchestrationAction) {
	p.lastID++
	kind := &pb.OrchestratorAction_CompleteOrchestration{CompleteOrchestration: a}
	p.pending[p.lastID] = &pb.OrchestratorAction{Id: p.lastID, OrchestratorActionType: kind}
}

func activityAction(id int32, name string) *pb.OrchestratorAction {
	kind := &pb.OrchestratorAction_ScheduleTask{ScheduleTask: &pb.ScheduleTaskAction{Name: name}}
	return &pb.OrchestratorAction{Id: id, OrchestratorActionType: kind}
}

const inPython = task.Orchestration[int, int]("inPython")

// sdkHistory returns the IDs of the steps that an SDK's client sees.
func (s *served) sdkHistory(id string) (steps []int32) {
	stream, err := s.rpc.StreamInstanceHistory(s.World.Ctx(), &pb.StreamInstanceHistoryRequest{InstanceId: id})
	s.World.OK(err)
	for chunk, err := stream.Recv(); err == nil; chunk, err = stream.Recv() {
		for _, e := range chunk.GetEvents() {
			if e.GetEventId() >= 0 {
				steps = append(steps, e.GetEventId())
			}
		}
	}
	return steps
}

func TestPythonRetriesAnActivityUnderOneKey(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var keys world.Tally
		world.Double.Register(w.Registry, func(ctx context.Context, _ int) (int, error) {
			info := task.Info(ctx)
			nth := keys.Add(info.Key)
			if nth < 6 {
				return 0, fmt.Errorf("attempt %d failed", info.Attempt)
			}
			return info.Attempt, nil
		})
		s := withServer(w.Serve())
		s.connectWorker(python(activityAction(1, string(world.Double))), nil)
		run := world.Start(s.Process, inPython, "a", 0)
		w.Mentions(world.Failure(w, run).Message, "#1 failed", "attempt 3 failed")
		world.Same(w.T, "steps", s.sdkHistory("a"), []int32{1, 2, 1, 3, 1})
		world.Same(w.T, "blame", s.Events("a", history.ExecutionCompleted)[0].Blame, []int{1})

		// The policy begins anew, and none of its old pauses puts a later timer in doubt.
		w.OK(s.Rewind(w.Ctx(), "a", "", nil))
		world.Same(w.T, "the attempt that succeeded", world.Result(w, run), 3)
		world.Same(w.T, "runs by key", slices.Collect(maps.Values(keys.All())), []int{6})
	})
}

func TestPythonRetriesAChild(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var runs world.Tally
		world.Main.Register(w.Registry, world.DoubleOnce)
		world.Double.Register(w.Registry, func(context.Context, int) (int, error) {
			if n := runs.Add(""); n < 3 {
				return 0, fmt.Errorf("run %d failed", n)
			}
			return 7, nil
		})
		s := withServer(w.Serve())
		child := &pb.CreateSubOrchestrationAction{Name: string(world.Main), InstanceId: "a:0001"}
		kind := &pb.OrchestratorAction_CreateSubOrchestration{CreateSubOrchestration: child}
		s.connectWorker(python(&pb.OrchestratorAction{Id: 1, OrchestratorActionType: kind}), nil)
		world.Same(w.T, "result", world.Result(w, world.Start(s.Process, inPython, "a", 0)), 7)
		world.Same(w.T, "steps", s.sdkHistory("a"), []int32{1, 2, 1, 3, 1, 4})
	})
}

func TestLateCopyOfAFailureDoesNotAnswerTheRetry(t *testing.T) {
	// With the second of these IDs, the SDK goes on to use the numbers that retries would get.
	for _, id := range []int32{1, 999_999_999} {
		t.Run(fmt.Sprint(id), func(t *testing.T) {
			world.OnEach(t, func(w *world.World) { lateCopyOfAFailure(w, id) })
		})
	}
}

func lateCopyOfAFailure(w *world.World, id int32) {
	var runs world.Tally
	s := withServer(w.Serve())
	s.connectWorker(python(activityAction(id, "theirs")), func(r *pb.ActivityRequest) *pb.ActivityResponse {
		nth := runs.Add(fmt.Sprint(r.GetTaskId()))
		if nth == 1 {
			return &pb.ActivityResponse{FailureDetails: &pb.TaskFailureDetails{ErrorMessage: "not yet"}}
		}
		_ = world.Sleep(w.Context(), 5*time.Second)
		return &pb.ActivityResponse{Result: wrapperspb.String("7")}
	})
	run := world.Start(s.Process, inPython, "a", 0)
	w.Until("the retry runs", func() bool { return runs.All()[fmt.Sprint(id)] == 2 })

	in := s.StatusOf("a")
	w.OK(controlqueue.Send(w.Ctx(), (*inside.Of(s.Hub)).Queues, history.Message{
		ID: "copy", To: history.Address{InstanceID: "a", Incarnation: in.Incarnation, ExecutionID: in.ExecutionID},
		Event: s.Events("a", history.TaskFailed)[0],
	}))
	world.Same(w.T, "result", world.Result(w, run), 7)
	world.Same(w.T, "runs by task ID", runs.All(), map[string]int{fmt.Sprint(id): 2})
	world.Same(w.T, "steps", s.sdkHistory("a"), []int32{id, id + 1, id, id + 2})
}

// An earlier release passed over the action of a retry, and so stored a turn without it.
func TestRetryThatIsMissingFromAHistoryComesAtTheNextTurn(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		var runs world.Tally
		world.Double.Register(w.Registry, func(context.Context, int) (int, error) {
			nth := runs.Add("")
			if nth == 1 {
				return 0, world.ErrInjected
			}
			return 7, nil
		})
		s, replay := withServer(w.Serve()), python(activityAction(1, string(world.Double)))
		s.connectWorker(func(r *pb.OrchestratorRequest) []*pb.OrchestratorAction {
			if r.GetNewEvents()[1].GetTimerFired().GetTimerId() == 2 {
				return nil
			}
			return replay(r)
		}, nil)
		run := world.Start(s.Process, inPython, "a", 0)
		w.Until("the pause is over", func() bool { return len(s.Events("a", history.TimerFired)) == 1 })
		w.OK(s.Suspend(w.Ctx(), "a", "", nil))
		w.OK(s.Resume(w.Ctx(), "a", "", nil))
		world.Same(w.T, "result", world.Result(w, run), 7)
	})
}
