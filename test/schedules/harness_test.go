package schedules

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestMain(m *testing.M) { world.RunTests(m) }

const (
	// Job notes its time, and then sleeps for so many seconds. It fails if they are negative.
	Job  = task.Orchestration[int, time.Time]("Job")
	Note = task.Activity[time.Time, struct{}]("Note")
)

// A tick is short, since the emulator is slow to poll through time. The fake clock begins on a tick.
const tick = 10 * time.Second

var (
	epoch     = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	everyTick = task.Schedule{Every: tick}
)

func tickAt(n int) time.Time { return epoch.Add(time.Duration(n) * tick) }

func runID(n int) string { return "s-" + tickAt(n).Format(time.RFC3339) }

// sleepPast sleeps until half-way between a tick and the next.
func sleepPast(n int) { time.Sleep(time.Until(tickAt(n).Add(tick / 2))) }

// notes records the times that runs have stood for, in the order of their beginning.
type notes struct {
	mu    sync.Mutex
	times []time.Time
}

func (n *notes) all() []time.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.times)
}

func (n *notes) ticks() (ticks []int) {
	for _, t := range n.all() {
		ticks = append(ticks, int(t.Sub(epoch)/tick))
	}
	return ticks
}

func (n *notes) registry() *task.Registry {
	reg := task.NewRegistry()
	Job.Register(reg, func(ctx *task.Context, seconds int) (time.Time, error) {
		if _, err := Note.Call(ctx, ctx.ScheduledAt()).Await(); err != nil {
			return time.Time{}, err
		}
		if seconds < 0 {
			return time.Time{}, world.Negative
		}
		return ctx.ScheduledAt(), ctx.Sleep(time.Duration(seconds) * time.Second)
	})
	Note.Register(reg, func(_ context.Context, t time.Time) (struct{}, error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.times = append(n.times, t)
		return struct{}{}, nil
	})
	return reg
}

func register(w *world.World) *notes {
	n := new(notes)
	w.Registry = n.registry()
	return n
}

// set makes the schedule "s", whose runs take so many seconds.
func set(p *world.Process, s task.Schedule, seconds int) {
	p.World.Helper()
	p.World.OK(taskhub.SetSchedule(p.World.Ctx(), p.Hub, "s", Job, s, seconds, nil))
}

func get(p *world.Process) taskhub.ScheduleInfo {
	p.World.Helper()
	info, err := p.GetSchedule(p.World.Ctx(), "s", nil)
	p.World.OK(err)
	return info
}

// skips describes the skipped ticks, oldest first, as in "1-3 missed, 5 overlap".
func skips(p *world.Process) string {
	p.World.Helper()
	var parts []string
	for _, skip := range slices.Backward(get(p).Skips) {
		first := skip.First.Sub(epoch) / tick
		text := fmt.Sprint(int(first))
		if skip.Count > 1 {
			text += fmt.Sprint("-", int(first)+skip.Count-1)
		}
		text += " " + string(skip.Reason)
		if skip.Backfilled {
			text += " backfilled"
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, ", ")
}

// outcomes lists the statuses of the latest runs, oldest first.
func outcomes(p *world.Process) string {
	p.World.Helper()
	var parts []string
	for _, run := range slices.Backward(get(p).Runs) {
		parts = append(parts, string(run.Status))
	}
	return strings.Join(parts, " ")
}

func backfill(p *world.Process, from, to int) taskhub.Backfill {
	p.World.Helper()
	counts, err := p.BackfillSchedule(p.World.Ctx(), "s", tickAt(from), tickAt(to), nil)
	p.World.OK(err)
	return counts
}

func pause(p *world.Process) {
	p.World.Helper()
	p.World.OK(p.PauseSchedule(p.World.Ctx(), "s", nil))
}

func resume(p *world.Process) {
	p.World.Helper()
	p.World.OK(p.ResumeSchedule(p.World.Ctx(), "s", nil))
}

func untilIdle(p *world.Process) {
	p.World.Helper()
	p.World.Until("the schedule is idle", func() bool {
		info := get(p)
		isLive := func(run taskhub.ScheduleRun) bool { return run.Status.Live() }
		return info.Waiting == 0 && !slices.ContainsFunc(info.Runs, isLive)
	})
}
