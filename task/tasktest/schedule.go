package tasktest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// ScheduleResult is what a schedule has done in a test.
type ScheduleResult struct {
	// Runs holds all its instances, in the order of the times that they stand for.
	Runs []tracking.Instance
	// Skips is as in [taskhub.ScheduleInfo].
	Skips []taskhub.ScheduleSkip
}

// RunSchedule lets a schedule that the registry declares run for so long, from [Kit.StartTime] on. A time that is due
// at the very start is left out, and one at the very end is started, unless a jitter delays it.
//
// No other schedule runs, here or in [Run]. A function that was given to [Kit.At] gets the schedule's name as its ID.
// A kit runs once.
func (k *Kit) RunSchedule(name string, d time.Duration) (result ScheduleResult) {
	k.t.Helper()
	defined, isDeclared := inside.Of(k.code).Schedules()[name]
	if !isDeclared {
		k.t.Fatalf("tasktest: the registry has no schedule %q; declare it with the orchestration's Schedule", name)
	}
	k.schedules = map[string]schedule.Defined{name: defined}
	k.Start.ID = name
	problem := k.inBubble(func(ctx context.Context, hub *taskhub.Hub, abort context.CancelCauseFunc) (err error) {
		running, stop := context.WithTimeout(ctx, d)
		defer stop()
		k.act(running, hub, abort)
		<-running.Done()
		synctest.Wait()
		result, err = readSchedule(ctx, hub, name)
		return errors.Join(context.Cause(ctx), err)
	})
	if problem != nil {
		k.t.Fatal("tasktest: ", problem)
	}
	return result
}

func readSchedule(ctx context.Context, hub *taskhub.Hub, name string) (ScheduleResult, error) {
	if ctx.Err() != nil {
		return ScheduleResult{}, nil // The cause says why.
	}
	info, err := hub.GetSchedule(ctx, name, nil)
	if err != nil {
		return ScheduleResult{}, err
	}
	result := ScheduleResult{Skips: info.Skips}
	for in, err := range hub.List(ctx, tracking.Query{IDPrefix: name + "-"}, nil) {
		if err != nil {
			return result, fmt.Errorf("list the runs: %w", err)
		}
		if in.Scheduled != nil {
			result.Runs = append(result.Runs, in)
		}
	}
	slices.SortFunc(result.Runs, func(a, b tracking.Instance) int { return a.Scheduled.At.Compare(b.Scheduled.At) })
	return result, nil
}
