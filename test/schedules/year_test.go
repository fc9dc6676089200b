package schedules

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// nights holds daily schedules with their times in 2030, worked out from the zones' rules as zdump prints them.
// Each offset is the one to take from the time of day, from its date on.
var nights = []struct {
	zone         string
	hour, minute int
	offsets      [3]offsetFrom
}{
	// 02:30 is jumped over on 31 March, and comes twice on 27 October.
	{"Europe/Berlin", 2, 30, [3]offsetFrom{{1, 1, 60}, {4, 1, 120}, {10, 28, 60}}},
	// 02:30 is jumped over on 10 March, and 01:30 comes twice on 3 November.
	{"America/New_York", 2, 30, [3]offsetFrom{{1, 1, -300}, {3, 11, -240}, {11, 3, -300}}},
	{"America/New_York", 1, 30, [3]offsetFrom{{1, 1, -300}, {3, 11, -240}, {11, 4, -300}}},
	// The clocks move by half an hour. 01:45 comes twice on 7 April, and 02:15 is jumped over on 6 October.
	{"Australia/Lord_Howe", 1, 45, [3]offsetFrom{{1, 1, 660}, {4, 8, 630}, {10, 7, 660}}},
	{"Australia/Lord_Howe", 2, 15, [3]offsetFrom{{1, 1, 660}, {4, 7, 630}, {10, 7, 660}}},
	// 23:30 comes twice on 6 April, and 8 September has no midnight.
	{"America/Santiago", 23, 30, [3]offsetFrom{{1, 1, -180}, {4, 7, -240}, {9, 8, -180}}},
	{"America/Santiago", 0, 0, [3]offsetFrom{{1, 1, -180}, {4, 7, -240}, {9, 9, -180}}},
}

type offsetFrom struct{ month, day, minutes int }

func TestAYearOfNightsWithTwoWorkersAndRestarts(t *testing.T) {
	world.On(t, world.Only(world.SQLite), func(w *world.World) {
		const day = 24 * time.Hour
		began := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		ended := began.AddDate(1, 0, 0)
		time.Sleep(time.Until(began))
		noted := register(w)
		var want []time.Time
		for i, night := range nights {
			cron := fmt.Sprintf("%d %d * * *", night.minute, night.hour)
			Job.Schedule(w.Registry, fmt.Sprint("night", i), task.Schedule{Cron: cron, Zone: night.zone}, 0)
			for date := began.Add(-day); !date.After(ended); date = date.Add(day) {
				minutes := night.offsets[0].minutes
				for _, offset := range night.offsets {
					if !date.Before(time.Date(2030, time.Month(offset.month), offset.day, 0, 0, 0, 0, time.UTC)) {
						minutes = offset.minutes
					}
				}
				due := date.Add(time.Duration(60*night.hour+night.minute-minutes) * time.Minute)
				if due.After(began) && due.Before(ended) {
					want = append(want, due)
				}
			}
		}

		w.Options.Partitions = 2
		w.Options.MaxPollInterval = 4 * time.Hour
		w.WorkerOptions = taskhub.WorkerOptions{LeaseDuration: 16 * time.Hour, LockDuration: 16 * time.Hour}
		steady, restarting := w.Serve(), w.Serve()
		for time.Now().Before(ended.Add(day)) {
			time.Sleep(9*day + 5*time.Hour)
			restarting.RestartAfter(time.Hour)
		}

		got := slices.DeleteFunc(noted.all(), func(t time.Time) bool { return !t.Before(ended) })
		slices.SortFunc(got, time.Time.Compare)
		slices.SortFunc(want, time.Time.Compare)
		world.Same(w, "nights", len(want), 365*len(nights))
		world.Same(w, "times", got, want)
		for info, err := range steady.ListSchedules(w.Ctx(), nil) {
			w.OK(err)
			world.Same(w, "skipped by "+info.Name, info.Skipped, 0)
		}
	})
}
