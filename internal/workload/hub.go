package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	chain  = task.Orchestration[int, int]("Chain")
	fanOut = task.Orchestration[int, int]("FanOut")
	step   = task.Activity[int, int]("Step")
	tally  = task.Entity[int]("Tally")
	count  = task.Operation[int, int, int]("Count")
)

// Hub is taskhub as an [Engine] and a [Counter].
type Hub struct {
	*taskhub.Hub
	Worker *taskhub.Worker
	// GivesIDs has each start name its instance, which keeps the start from sharing a commit with the first episode.
	GivesIDs bool
}

// counter is the entity that all signals go to.
var counter = tally.Key("one")

// StartWorker starts a worker with default options, and returns once the worker has run an orchestration. The worker
// may be running after an error too.
func StartWorker(ctx context.Context, hub *taskhub.Hub) (Hub, error) {
	reg := task.NewRegistry()
	step.Register(reg, runStep)
	chain.Register(reg, runChain)
	fanOut.Register(reg, runFanOut)
	count.Register(reg, tally, runCount)
	w, err := hub.StartWorker(ctx, reg, nil)
	if err != nil {
		return Hub{}, err
	}
	h := Hub{Hub: hub, Worker: w}
	return h, runAndCheck(ctx, h.Chain, 1)
}

func runStep(_ context.Context, n int) (int, error) { return n + 1, nil }

func runChain(ctx *task.Context, steps int) (n int, err error) {
	for range steps {
		n, err = step.Call(ctx, n).Await()
		if err != nil {
			return 0, err
		}
	}
	return n, nil
}

func runFanOut(ctx *task.Context, steps int) (sum int, err error) {
	calls := make([]*task.Future[int], steps)
	for i := range calls {
		calls[i] = step.Call(ctx, 0)
	}
	results, err := task.All(calls...)
	for _, n := range results {
		sum += n
	}
	return sum, err
}

func runCount(_ *task.EntityContext, sum *int, n int) (int, error) {
	*sum += n
	return *sum, nil
}

// Chain implements [Engine].
func (h Hub) Chain(ctx context.Context, steps int) (int, error) { return h.run(ctx, chain, steps) }

// FanOut implements [Engine].
func (h Hub) FanOut(ctx context.Context, steps int) (int, error) { return h.run(ctx, fanOut, steps) }

func (h Hub) run(ctx context.Context, o task.Orchestration[int, int], steps int) (int, error) {
	var options taskhub.StartOptions
	if h.GivesIDs {
		options.ID = ids.NewOrdered()
	}
	run, err := taskhub.Start(ctx, h.Hub, o, steps, &options)
	if err != nil {
		return 0, err
	}
	return run.Result(ctx)
}

// Signal implements [Counter].
func (h Hub) Signal(ctx context.Context) error {
	return taskhub.Signal(ctx, h.Hub, count, counter, 1, nil)
}

// AwaitCount implements [Counter].
func (h Hub) AwaitCount(ctx context.Context, n int) error {
	pauses := poll.Backoff(time.Millisecond, 100*time.Millisecond)
	for {
		e, err := taskhub.GetEntity(ctx, h.Hub, counter, nil)
		switch {
		case err != nil && !errors.Is(err, taskhub.ErrNotFound):
			return err
		case e.State > n:
			return fmt.Errorf("an entity has counted %d of %d signals", e.State, n)
		case e.State == n:
			return nil
		}
		if err := poll.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
	}
}
