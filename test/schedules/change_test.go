package schedules

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestPauseSkipsAndABackfillMakesUp(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		noted := register(w)
		w.Serve()
		client := w.Client()
		set(client, everyTick, 0)
		sleepPast(1)
		pause(client)
		sleepPast(3)
		world.Same(w, "skips while paused", skips(client), "2-3 paused")
		world.Same(w, "next while paused", get(client).Next, nil)
		resume(client)
		sleepPast(4)
		world.Same(w, "ticks", noted.ticks(), []int{1, 4})

		dryRun := &taskhub.BackfillScheduleOptions{DryRun: true}
		counts, err := client.BackfillSchedule(w.Ctx(), "s", tickAt(0), tickAt(99), dryRun)
		w.OK(err)
		world.Same(w, "dry run", counts, taskhub.Backfill{ToStart: 3, LeftOut: 2})
		pause(client)
		world.Same(w, "backfill", backfill(client, 0, 4), counts)
		world.Same(w, "second backfill", backfill(client, 0, 4), taskhub.Backfill{LeftOut: 5})
		untilIdle(client)
		world.Same(w, "ticks", noted.ticks(), []int{1, 4, 0, 2, 3})
		w.Mentions(skips(client), "2-3 paused backfilled")
	})
}

func TestDueTimeGoesAheadOfABackfill(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		noted := register(w)
		p := w.Serve()
		set(p, everyTick, 4)
		backfill(p, -4, 0)
		sleepPast(2)
		world.Same(w, "ticks", noted.ticks(), []int{-4, -3, -2, 1, -1, 2, 0})
		world.Same(w, "skips", skips(p), "")
	})
}

func TestPauseStopsABackfillEvenIfItLosesEveryRace(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		noted := register(w)
		w.Serve()
		client := w.Client()
		set(client, task.Schedule{Every: tick}, 1)
		backfill(client, -5000, 0)
		client.Intercept(func(c faulty.Call, do func() error) error {
			if c.Op == "Commit" {
				time.Sleep(1500 * time.Millisecond) // A run ends meanwhile.
			}
			return do()
		})
		pause(client)
		begun := len(noted.all())
		time.Sleep(2 * tick)
		world.Same(w, "runs after the pause", len(noted.all()), begun)
		if begun > 30 {
			w.Fatalf("the pause took as long as %d runs", begun)
		}
		w.Mentions(skips(client), "paused")
	})
}

func TestTrigger(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		register(w)
		w.Serve()
		p := w.Client()
		set(p, task.Schedule{Cron: "@yearly"}, 20)
		sleepPast(0)
		pause(p)
		trigger := func(o taskhub.TriggerScheduleOptions) string {
			id, err := p.TriggerSchedule(w.Ctx(), "s", &o)
			w.OK(err)
			return id
		}
		first := trigger(taskhub.TriggerScheduleOptions{Key: "k"})
		world.Same(w, "schedule", p.StatusOf(first).Scheduled.Schedule, "s")
		world.Same(w, "repeat", trigger(taskhub.TriggerScheduleOptions{Key: "k"}), first)
		_, err := p.TriggerSchedule(w.Ctx(), "s", nil)
		w.ErrorIs(err, taskhub.ErrLive, first)
		trigger(taskhub.TriggerScheduleOptions{Force: true})
		untilIdle(p)
		world.Same(w, "outcomes", outcomes(p), "Completed Completed")
	})
}

func TestTriggersOfOneMomentAreRunsOfTheirOwn(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		noted := register(w)
		p := w.Client()
		set(p, task.Schedule{Cron: "@yearly", Overlap: task.OverlapAllow}, 0)
		for range 3 {
			_, err := p.TriggerSchedule(w.Ctx(), "s", nil)
			w.OK(err)
		}
		untilIdle(p.Work())
		world.Same(w, "runs", len(noted.all()), 3)
	})
}

func TestNewDefinitionKeepsThePauseAndThePast(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		noted := register(w)
		p := w.Serve()
		set(p, task.Schedule{Every: 5 * tick}, 0)
		sleepPast(7)
		set(p, everyTick, 0) // The ticks 6 and 7 were never due.
		sleepPast(9)
		p.Stop()
		sleepPast(12)
		set(p, task.Schedule{Every: 20 * tick}, 0) // The old timing has missed three.
		p.Work()
		sleepPast(13)
		pause(p)
		set(p, everyTick, 1)
		sleepPast(14)
		world.Same(w, "ticks", noted.ticks(), []int{5, 8, 9, 12})
		world.Same(w, "skips", skips(p), "10-11 missed, 14 paused")
	})
}

func TestPurgeAndRetentionRepeatNothingAndRemoveNoSchedule(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		noted := register(w)
		tap := new(world.Tap)
		w.Wrap = tap.Wrap
		p := w.Serve()
		set(p, everyTick, 0)
		sleepPast(2)
		pause(p)
		for _, q := range []tracking.Query{{}, {IDPrefix: "@"}, {IDPrefix: "@@"}} {
			_, err := p.PurgeAll(w.Ctx(), q, nil)
			w.OK(err)
		}
		w.ErrorIs(p.Purge(w.Ctx(), "@@schedule@s", &taskhub.PurgeOptions{EntityState: true}), taskhub.ErrLive)
		w.ErrorIs(p.Terminate(w.Ctx(), "@@schedule@s", "", nil), taskhub.ErrInvalid, "pause or delete")
		world.Same(w, "instances", p.Statuses(tracking.Query{}), nil)
		world.Same(w, "entities", p.Statuses(tracking.Query{IDPrefix: "@"}), nil)
		if w.BackEnd.Stepwise {
			tap.Repeat(w, p)
		}
		world.Same(w, "backfill", backfill(p, 1, 2), taskhub.Backfill{LeftOut: 2})

		p.RestartAfter(72 * time.Hour)
		w.OK(p.SetRetention(w.Ctx(), time.Hour, nil))
		p.MustRunJob(taskhub.RetentionJob)
		p.MustRunJob(taskhub.OrphansJob)
		world.Same(w, "later backfill", backfill(p, 1, 2), taskhub.Backfill{LeftOut: 2})
		world.Same(w, "outcomes", outcomes(p), "Completed Completed")
		world.Same(w, "ticks", noted.ticks(), []int{1, 2})
	})
}

func TestCopyOfAStartThatWaitedThroughDowntimeRunsNothingAfterAPurge(t *testing.T) {
	world.On(t, world.Only(world.Memory), func(w *world.World) {
		noted := register(w)
		tap := new(world.Tap)
		w.Wrap = tap.Wrap
		p := w.Serve()
		set(p, everyTick, 0)
		sleepPast(1)
		pause(p)
		p.Stop()
		time.Sleep(72 * time.Hour)
		w.OK(p.Purge(w.Ctx(), runID(1), nil))
		tap.Repeat(w, p.Work())
		world.Same(w, "ticks", noted.ticks(), []int{1})
	})
}

func TestDeletedScheduleRepeatsNothingAndLeavesNothing(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.RegisterBasics()
		runs := new(world.Tally)
		world.Text.Register(w.Registry, func(ctx *task.Context, in string) (string, error) {
			runs.Add(ctx.InstanceID())
			return fmt.Sprint(len(in)), nil
		})
		p := w.Serve()
		create := func() {
			large := strings.Repeat("x", 200_000)
			w.OK(taskhub.SetSchedule(w.Ctx(), p.Hub, "s", world.Text, everyTick, large, nil))
		}
		remove := func() { w.OK(p.DeleteSchedule(w.Ctx(), "s", nil)) }
		create()
		sleepPast(1)
		world.Same(w, "result", world.Result(w, taskhub.Find(p.Hub, world.Text, runID(1))), "200000")
		remove()
		_, err := p.GetSchedule(w.Ctx(), "s", nil)
		w.ErrorIs(err, taskhub.ErrNotFound)
		sleepPast(2)
		create()
		world.Same(w, "backfill", backfill(p, 1, 1), taskhub.Backfill{LeftOut: 1})
		sleepPast(3)
		remove()

		// A day later the hub has forgotten the schedule, and only the instances stand in the way.
		p.RestartAfter(25 * time.Hour)
		p.MustRunJob(taskhub.OrphansJob)
		create()
		world.Same(w, "later backfill", backfill(p, 1, 1), taskhub.Backfill{ToStart: 1})
		w.Until("the start is refused", func() bool { return strings.Contains(skips(p), "1 id-taken") })
		remove()
		world.Same(w, "runs", [2]int{runs.All()[runID(1)], runs.All()[runID(2)]}, [2]int{1, 0})

		p.RestartAfter(25 * time.Hour)
		_, err = p.PurgeAll(w.Ctx(), tracking.Query{}, nil)
		w.OK(err)
		p.MustRunJob(taskhub.OrphansJob)
		p.CheckEmpty("@@schedule@s")
	})
}

func TestBadScheduleIsRefusedAndChangesNothing(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		register(w)
		p := w.Serve()
		set(p, everyTick, 0)
		before := get(p)
		const RawJob = task.Orchestration[json.RawMessage, json.RawMessage]("Job")
		try := func(name string, s task.Schedule, input string, o *taskhub.SetScheduleOptions) error {
			return taskhub.SetSchedule(w.Ctx(), p.Hub, name, RawJob, s, json.RawMessage(input), o)
		}
		badQueue := &taskhub.SetScheduleOptions{RunOptions: taskhub.RunOptions{Queue: "A B"}}
		_, reversed := p.BackfillSchedule(w.Ctx(), "s", tickAt(-1), tickAt(-2), nil)
		_, endless := p.BackfillSchedule(w.Ctx(), "s", time.Time{}, tickAt(0), nil)
		_, tooMany := p.BackfillSchedule(w.Ctx(), "s", tickAt(-1_000_000), tickAt(0), nil)
		_, future := p.BackfillSchedule(w.Ctx(), "s", tickAt(5), tickAt(6), nil)
		for text, err := range map[string]error{
			"give JSON of the form 0": try("s", everyTick, `"seven"`, nil),
			"never comes":             try("s", task.Schedule{Cron: "0 0 31 2 *"}, "1", nil),
			"skip, queue":             try("s", task.Schedule{Every: tick, Overlap: "buffer"}, "1", nil),
			"the jitter":              try("s", task.Schedule{Every: tick, Jitter: -tick}, "1", nil),
			"catching up":             try("s", task.Schedule{Every: tick, CatchUp: -tick}, "1", nil),
			"1024 KiB":                try("s", everyTick, `"`+strings.Repeat("x", 1<<20)+`"`, nil),
			"queue name":              try("s", everyTick, "1", badQueue),
			"starts with @":           try("@s", everyTick, "1", nil),
			"at most 200":             try(strings.Repeat("s", 201), everyTick, "1", nil),
			"the earlier time first":  reversed,
			"has no start":            endless,
			"a shorter range":         tooMany,
			"in the future":           future,
		} {
			w.ErrorIs(err, taskhub.ErrInvalid, text)
		}
		w.ErrorIs(p.PauseSchedule(w.Ctx(), "other", nil), taskhub.ErrNotFound, "list the schedules")
		after := get(p)
		world.Same(w, "schedule", after.Schedule, before.Schedule)
		world.Same(w, "input", after.Input.Text(), "0")
		world.Same(w, "waiting", after.Waiting, 0)
	})
}

func TestRawInputThatNobodyCanCheckGetsAWarning(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		register(w)
		p := w.Client()
		warningFor := func(name task.Orchestration[json.RawMessage, json.RawMessage]) (warning string) {
			o := taskhub.SetScheduleOptions{OnWarning: func(text string) { warning = text }}
			w.OK(taskhub.SetSchedule(w.Ctx(), p.Hub, "s", name, everyTick, json.RawMessage("0"), &o))
			return warning
		}
		w.Mentions(warningFor("Job"), "no worker has answered")
		w.Serve()
		sleepPast(0)
		world.Same(w, "warning", warningFor("Job"), "")
		w.Mentions(warningFor("Jbo"), `does not have orchestration "Jbo"`)
		sleepPast(2)
		w.Mentions(get(p).Runs[0].Stalled, "not registered")
	})
}

func TestListing(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		register(w)
		world.RegisterEntities(w.Registry)
		p := w.Serve()
		large := new(taskhub.SetScheduleOptions)
		large.RunOptions.Tags = task.Tags{"t": strings.Repeat("x", 100_000)}
		for _, name := range []string{"b/ü #1", "a", "b2", "b3", "gone"} {
			w.OK(taskhub.SetSchedule(w.Ctx(), p.Hub, name, Job, everyTick, -1, nil))
		}
		w.OK(taskhub.SetSchedule(w.Ctx(), p.Hub, "large", Job, everyTick, 99, large))
		w.OK(p.DeleteSchedule(w.Ctx(), "gone", nil))
		sleepPast(1)
		list := func(prefix string) map[string]history.Status {
			lastRuns := map[string]history.Status{}
			o := taskhub.ListSchedulesOptions{NamePrefix: prefix, PageSize: 2}
			for info, err := range p.ListSchedules(w.Ctx(), &o) {
				w.OK(err)
				world.Same(w, "next", info.Next[0], tickAt(2))
				lastRuns[info.Name] = info.Runs[0].Status
			}
			return lastRuns
		}
		failed := map[string]history.Status{"b/ü #1": "Failed", "b2": "Failed", "b3": "Failed"}
		world.Same(w, "by prefix", list("b"), failed)
		world.Same(w, "count", len(list("")), 5)
		world.Same(w, "large", list("l")["large"], history.Running)

		// The records of schedules take no room in a page of entities.
		if w.BackEnd.Stepwise && !w.IsAzure() {
			return // The store in memory keeps its code short instead.
		}
		world.Signal(p, world.Add, world.Counter.Key("c"), 1)
		w.Until("the entity is on the first page", func() bool {
			page, err := w.RawHub().Instances().Rows(w.Ctx(), tracking.Query{IDPrefix: "@"}, "", 2)
			w.OK(err)
			return len(page.Rows) == 1
		})
	})
}
