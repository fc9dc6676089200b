package growth

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/task"
)

// Each orchestration returns how many units of its job it has done.
const (
	LockAndCount    = task.Orchestration[int, int]("LockAndCount")
	ReadAndContinue = task.Orchestration[progress, int]("ReadAndContinue")
	TakeFirst       = task.Orchestration[int, int]("TakeFirst")
	SignalKeys      = task.Orchestration[int, int]("SignalKeys")
	WaitInBranches  = task.Orchestration[int, int]("WaitInBranches")
	AwaitTimers     = task.Orchestration[timers, int]("AwaitTimers")

	One  = task.Activity[int, int]("One")
	Item = task.Event[int]("Item")

	Keys      = task.Entity[map[string]int]("Keys")
	AddKey    = task.Operation[map[string]int, int, int]("AddKey")
	CountKeys = task.Operation[map[string]int, int, int]("CountKeys")
)

type progress struct {
	Read, Total int
	// Calls says that each execution also waits for an activity.
	Calls bool
}

type timers struct {
	Count int
	Due   time.Time
}

func newRegistry() *task.Registry {
	reg := task.NewRegistry()
	LockAndCount.Register(reg, lockAndCount)
	ReadAndContinue.Register(reg, readAndContinue)
	TakeFirst.Register(reg, takeFirst)
	SignalKeys.Register(reg, signalKeys)
	WaitInBranches.Register(reg, waitInBranches)
	AwaitTimers.Register(reg, awaitTimers)
	One.Register(reg, func(context.Context, int) (int, error) { return 1, nil })
	AddKey.Register(reg, Keys, func(_ *task.EntityContext, keys *map[string]int, key int) (int, error) {
		if *keys == nil {
			*keys = map[string]int{}
		}
		(*keys)["key-"+strconv.Itoa(key)] = key
		return 0, nil
	})
	CountKeys.Register(reg, Keys, func(_ *task.EntityContext, keys *map[string]int, _ int) (int, error) {
		return len(*keys), nil
	})
	return reg
}

func lockAndCount(ctx *task.Context, _ int) (int, error) {
	entity := Keys.Key("shared")
	unlock, err := task.Lock(ctx, entity)
	if err != nil {
		return 0, err
	}
	defer unlock()
	_, err = CountKeys.Call(ctx, entity, 0).Await()
	return 1, err
}

func readAndContinue(ctx *task.Context, p progress) (int, error) {
	if _, err := Item.Wait(ctx).Await(); err != nil {
		return 0, err
	}
	if p.Calls {
		if _, err := One.Call(ctx, 0).Await(); err != nil {
			return 0, err
		}
	}
	p.Read++
	if p.Read == p.Total {
		return p.Read, nil
	}
	return ReadAndContinue.ContinueAsNew(ctx, p)
}

func takeFirst(ctx *task.Context, count int) (done int, _ error) {
	open := make([]task.Awaitable, count)
	for i := range open {
		open[i] = One.Call(ctx, i)
	}
	for len(open) > 0 {
		first, err := task.First(ctx, open...)
		if err != nil {
			return 0, err
		}
		i := slices.Index(open, first)
		open = slices.Delete(open, i, i+1)
		done++
	}
	return done, nil
}

func signalKeys(ctx *task.Context, count int) (int, error) {
	entity := Keys.Key("shared")
	for key := range count {
		if err := AddKey.Signal(ctx, entity, key); err != nil {
			return 0, err
		}
	}
	return CountKeys.Call(ctx, entity, 0).Await()
}

func waitInBranches(ctx *task.Context, count int) (int, error) {
	branches := make([]*task.Future[int], count)
	for i := range branches {
		branches[i] = task.Go(ctx, func(ctx *task.Context) (int, error) { return Item.Wait(ctx).Await() })
	}
	items, err := task.All(branches...)
	return len(items), err
}

func awaitTimers(ctx *task.Context, t timers) (int, error) {
	futures := make([]*task.Future[struct{}], t.Count)
	for i := range futures {
		futures[i] = ctx.TimerAt(t.Due)
	}
	fired, err := task.All(futures...)
	return len(fired), err
}
