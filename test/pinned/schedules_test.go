package pinned

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The code and the two lives of format2-schedules.

// Dated returns its input with the time that it stands for. If the input is "wait", it first waits for a Word.
const Dated orchestration = "Dated"

func scheduledCode() *task.Registry {
	reg := task.NewRegistry()
	Dated.Register(reg, func(ctx *task.Context, in string) (_ string, err error) {
		if in == "wait" {
			_, err = Word.Wait(ctx).Await()
		}
		return in + " " + ctx.ScheduledAt().Format(time.DateTime), err
	})
	Dated.Schedule(reg, "declared", task.Schedule{Cron: "1 1 * * sat", Zone: "Europe/Berlin"}, "weekly")
	return reg
}

var scheduled = pinned{
	checksum:   "a4197cfa76fad5e1280e423a4bb2af21bd0a05176e1ebb0e78e7049462ad7b81",
	code:       scheduledCode(),
	firstLife:  firstLifeOfSchedules,
	secondLife: secondLifeOfSchedules,
}

var newYear = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func (l life) schedule(name string) taskhub.ScheduleInfo {
	info, err := l.hub.GetSchedule(l.ctx(), name, nil)
	l.ok(err)
	return info
}

func firstLifeOfSchedules(t *testing.T, store func(azurite.Hook) taskhub.Storage) life {
	l := open(t, store(nil), taskhub.Options{Name: "Pinned", Partitions: 3})
	w, err := l.hub.StartWorker(l.ctx(), scheduledCode(), nil)
	l.ok(err)
	queued := task.Schedule{Cron: "1-3 0 1 1 *", Overlap: task.OverlapQueue}
	l.ok(taskhub.SetSchedule(l.ctx(), l.hub, "queued", Dated, queued, "wait", nil))
	tagged := taskhub.RunOptions{Tags: task.Tags{"région": "nord"}}
	paused := &taskhub.SetScheduleOptions{Paused: true, RunOptions: tagged}
	l.ok(taskhub.SetSchedule(l.ctx(), l.hub, "paused", Dated, task.Schedule{Every: 7 * day}, large, paused))
	late := task.Schedule{Cron: "0 12 2-4 1 *", CatchUp: 30 * day, Jitter: time.Second, Overlap: task.OverlapAllow}
	l.ok(taskhub.SetSchedule(l.ctx(), l.hub, "late", Dated, late, "caught up", nil))
	time.Sleep(time.Until(newYear.Add(210 * time.Second)))
	l.ok(w.Stop(l.ctx()))
	_, err = l.hub.BackfillSchedule(l.ctx(), "paused", newYear.Add(-14*day), newYear, nil)
	l.ok(err)
	return l
}

func secondLifeOfSchedules(t *testing.T, store taskhub.Storage) {
	time.Sleep(8 * day) // In a dump of Azure, each message that was hidden stays hidden for a week.
	l := open(t, store, taskhub.Options{Name: "Pinned", MustExist: true})
	queued := l.schedule("queued")
	same(l, "the started runs", queued.Started, 1)
	same(l, "the waiting runs", queued.Waiting, 1)
	same(l, "the reason of the first skip", queued.Skips[0].Reason, "overlap")

	w, err := l.hub.StartWorker(l.ctx(), scheduledCode(), nil)
	l.ok(err)
	settle()
	l.ok(taskhub.Raise(l.ctx(), l.hub, "queued-2000-01-01T00:01:00Z", Word, "", nil))
	settle()
	same(l, "the run that was queued", l.schedule("queued").Runs[0].ID, "queued-2000-01-01T00:02:00Z")
	l.ok(w.Stop(l.ctx()))
	time.Sleep(8 * day)
	_, err = l.hub.StartWorker(l.ctx(), scheduledCode(), nil)
	l.ok(err)
	settle()
	l.checkResults(map[string]string{
		"queued-2000-01-01T00:01:00Z":   "wait 2000-01-01 00:01:00",
		"declared-2000-01-15T00:01:00Z": "weekly 2000-01-15 00:01:00",
		"late-2000-01-02T12:00:00Z":     "caught up 2000-01-02 12:00:00",
		"late-2000-01-04T12:00:00Z":     "caught up 2000-01-04 12:00:00",
		"paused-1999-12-30T00:00:00Z":   large + " 1999-12-30 00:00:00",
	})
	counts, err := l.hub.BackfillSchedule(l.ctx(), "declared", newYear, newYear.Add(day), nil)
	l.ok(err)
	same(l, "a backfill of what has run", fmt.Sprintf("%+v", counts), "{ToStart:0 LeftOut:1}")
	isPause := func(skip taskhub.ScheduleSkip) bool { return skip.Reason == taskhub.SkippedAsPaused }
	same(l, "whether the pause holds", slices.ContainsFunc(l.schedule("paused").Skips, isPause), true)
	l.checkHealthy()
}
