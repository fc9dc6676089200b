package tasktest

import (
	"context"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func kitWithSchedules(t *testing.T) *Kit {
	kit := kitFor(t, func(ctx *task.Context, hours int) (string, error) {
		if _, err := Double.Call(ctx, hours).Await(); err != nil {
			return "", err
		}
		return ctx.ScheduledAt().Format(time.DateTime), ctx.Sleep(time.Duration(hours) * time.Hour)
	})
	Main.Schedule(kit.code, "slow", task.Schedule{Cron: "@daily"}, 30, task.Queue("night"))
	Main.Schedule(kit.code, "other", task.Schedule{Every: time.Minute}, 0)
	return kit
}

func TestKitRunsOneScheduleWithItsActions(t *testing.T) {
	kit := kitWithSchedules(t)
	kit.At(4*day, func(ctx context.Context, hub *taskhub.Hub, name string) error {
		return hub.PauseSchedule(ctx, name, nil)
	})
	week := kit.RunSchedule("slow", 7*day)
	check(t, "calls", len(Calls(kit, Double)), "2")
	check(t, "second result", week.Runs[1].Output.Text(), `"2000-01-04 00:00:00"`)
	check(t, "series of skips", len(week.Skips), "3")
	check(t, "times while paused", week.Skips[0].Count, "3")
}

func TestKitRunsNoScheduleBesideAnInstance(t *testing.T) {
	kit := kitWithSchedules(t)
	kit.Start.ScheduledAt = time.Date(1999, 12, 31, 2, 30, 0, 0, time.UTC)
	result, _ := Run(kit, Main, 48)
	check(t, "result", result, "1999-12-31 02:30:00")
	check(t, "calls", len(Calls(kit, Double)), "1")
}
