package test

import (
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
)

// These tests cover how the results of an SDK's fan-out are gathered into turns. Their times are of the fake clock.

// sdkFanOut calls so many activities at once, and returns how many results it has had.
const sdkFanOut = task.Orchestration[int, int]("sdkFanOut")

// fanOutWorker is an SDK's worker that has sdkFanOut.
type fanOutWorker struct {
	// replayed counts the past events of all turns, and results the new events that were results.
	replayed, results atomic.Int64
	// events counts the new events that were raised.
	events atomic.Int64
}

func (f *fanOutWorker) turn(r *pb.OrchestratorRequest) (actions []*pb.OrchestratorAction) {
	f.replayed.Add(int64(len(r.GetPastEvents())))
	size, done := 0, 0
	for i, e := range slices.Concat(r.GetPastEvents(), r.GetNewEvents()) {
		isNew := i >= len(r.GetPastEvents())
		switch {
		case e.GetExecutionStarted() != nil:
			size, _ = strconv.Atoi(e.GetExecutionStarted().GetInput().GetValue())
		case e.GetTaskCompleted() != nil:
			done++
			if isNew {
				f.results.Add(1)
			}
		case e.GetEventRaised() != nil && isNew:
			f.events.Add(1)
		}
	}
	if len(r.GetPastEvents()) == 0 {
		for id := range size {
			actions = append(actions, activityAction(int32(id), "theirs"))
		}
	}
	if done == size {
		end := &pb.OrchestratorAction_CompleteOrchestration{CompleteOrchestration: &pb.CompleteOrchestrationAction{
			OrchestrationStatus: pb.OrchestrationStatus_ORCHESTRATION_STATUS_COMPLETED,
			Result:              wrapperspb.String(strconv.Itoa(done)),
		}}
		actions = append(actions, &pb.OrchestratorAction{Id: int32(size), OrchestratorActionType: end})
	}
	return actions
}

func TestFanOutOfAnSDKReplaysInProportionToItsSize(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		const size = 500
		s, f := withServer(w.Serve()), new(fanOutWorker)
		s.connectWorker(f.turn, func(*pb.ActivityRequest) *pb.ActivityResponse {
			time.Sleep(500 * time.Microsecond)
			return new(pb.ActivityResponse)
		})
		world.Same(w.T, "results", world.Result(w, world.Start(s.Process, sdkFanOut, "a", size)), size)
		if replayed := f.replayed.Load(); replayed > 10*size {
			w.Errorf("%d events were replayed for %d activities", replayed, size)
		}
	})
}

// heldFanOut is a fan-out whose activities end one by one, when the test says so.
type heldFanOut struct {
	*served
	*fanOutWorker
	end chan struct{}
}

func startHeldFanOut(w *world.World, size int) heldFanOut {
	f := heldFanOut{withServer(w.Serve()), new(fanOutWorker), make(chan struct{})}
	f.connectWorker(f.turn, func(*pb.ActivityRequest) *pb.ActivityResponse {
		select {
		case <-f.end:
		case <-w.Context().Done():
		}
		return new(pb.ActivityResponse)
	})
	world.Start(f.Process, sdkFanOut, "a", size)
	f.UntilStatus("a", history.Running)
	return f
}

// endOne ends an activity, and lets all happen that takes no time.
func (f heldFanOut) endOne() {
	f.end <- struct{}{}
	time.Sleep(time.Microsecond)
}

func TestResultOfASmallInstanceDoesNotWait(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		f := startHeldFanOut(w, 200)
		f.endOne()
		world.Same(w.T, "results", f.results.Load(), 1)
	})
}

func TestGatheringHoldsUpNothingElse(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		w.WorkerOptions.MaxOrchestrations = 1
		f := startHeldFanOut(w, 1000)
		f.endOne()
		world.Same(w.T, "results at once", f.results.Load(), 0)

		world.Start(f.Process, sdkFanOut, "neighbor", 0)
		time.Sleep(time.Millisecond)
		world.Same(w.T, "the neighbor", f.StatusOf("neighbor").Status, history.Completed)
		world.Same(w.T, "results meanwhile", f.results.Load(), 0)
		time.Sleep(10 * time.Millisecond)
		world.Same(w.T, "results after a gap", f.results.Load(), 1)

		f.endOne()
		world.Raise(f.Process, "a", world.Number, 1)
		time.Sleep(time.Millisecond)
		world.Same(w.T, "events", f.events.Load(), 1)
		world.Same(w.T, "results before the event", f.results.Load(), 2)

		// Results that keep coming do not put the turn off for good.
		for range 25 {
			f.endOne()
			time.Sleep(5 * time.Millisecond)
		}
		if f.results.Load() == 2 {
			w.Error("the turn is still waiting")
		}
	})
}
