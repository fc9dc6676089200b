package cli

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
)

const Report = task.Orchestration[struct{ Shop string }, string]("Report")

func reportCode() *task.Registry {
	reg := task.NewRegistry()
	Report.Register(reg, func(ctx *task.Context, in struct{ Shop string }) (string, error) {
		return in.Shop, ctx.Sleep(5 * time.Second)
	})
	return reg
}

func TestBadScheduleCreatesNothing(t *testing.T) {
	inShell(t, func(s *shell) {
		s.reg = reportCode()
		for flags, mention := range map[string]string{
			"{}":                              "--cron '30 2 * * *' or --every 1h",
			"--cron|30 2 * *":                 `as in "30 2 * * *"`,
			"--cron|30|2|*|*|*":               "in quotes",
			"--cron|0 0 30 2 *":               "never comes",
			"--cron|@daily|--zone|Berlin":     "Europe/Berlin",
			"--cron|@daily|--every|1h":        "one of them",
			"--every|1h|--overlap|all":        "skip, queue",
			"--every|1h|--catch-up|all":       "latest, none",
			"--every|1h|--activity-queue|GPU": "lower-case",
			"--every|1h|7":                    `of the form {"Shop":""}`,
			`--every|1h|{"shpo":"a"}`:         "none of the fields",
		} {
			s.run("schedule|create|nightly|Report|"+flags, 2, mention)
		}
		if files, _ := os.ReadDir("."); len(files) > 0 {
			s.Fatalf("it created %v", files)
		}
	})
}

func TestSchedulesAreMadeShownAndSteered(t *testing.T) {
	inShell(t, func(s *shell) {
		// The fake clock begins at midnight UTC on Saturday 1 January 2000.
		const create = `schedule|create|nightly|Report|{"Shop":"a"}|--cron|30 2 * * *|--zone|Europe/Berlin`
		s.run(create, 0, "Sat 2000-01-01 02:30:00+01:00", "Wed 2000-01-05 02:30:00+01:00", "no worker has answered")
		s.run(create+"|--tag|a=b|--time-limit|1h|--catch-up|none|--jitter|1m|--json", 0, "Replaced the schedule",
			`"next":["2000-01-01T02:30:00+01:00",`, `"timeLimitSeconds":3600`, `"catchUpSeconds":-1`)
		s.offers("schedule|show|n", "nightly :4")
		time.Sleep(49 * time.Hour)
		s.run("schedule|list", 0, "30 2 * * * in Europe/Berlin", "Overdue")

		s.workerOf(reportCode())
		time.Sleep(time.Second)
		s.run("schedule|create|nightly|Report|7|--every|1h", 2, "does not fit the Go type")
		s.run("schedule|show|nightly", 0,
			"2 times, Sat 2000-01-01 02:30:00+01:00 to Sun 2000-01-02 02:30:00+01:00: no worker got to it in time")
		s.run("schedule|pause|nightly", 0, "is paused")
		s.run("schedule|show|nightly", 0, "If resumed      Mon 2000-01-03 02:30:00+01:00")
		id := strings.TrimSpace(s.run("schedule|trigger|nightly", 0))
		s.run("schedule|trigger|nightly", 1, id, "with --force")
		s.prints("wait|"+id, `"a"`+"\n")
		s.run("status|"+id, 0, "by schedule nightly", "a=b")

		const backfill = "schedule|backfill|nightly|--from|1999-12-31|--to|2000-01-02 02:30"
		s.run("schedule|backfill|nightly", 2, "--from")
		s.run("schedule|backfill|nightly|--from|yesterday", 2, "Europe/Berlin if no zone")
		s.run(backfill, 2, "Start 3 runs of Report, for the times between Fri 1999-12-31 00:00:00+01:00", "pass --yes")
		s.prints(backfill+"|--dry-run|--json", `{"toStart":3,"leftOut":0,"dryRun":true}`+"\n")
		s.run(backfill+"|--yes", 0, "Starting 3 runs")
		time.Sleep(20 * time.Second)
		s.run(backfill, 0, "Starting 0 runs", "3 left out")
		s.run("schedule|show|nightly", 0, "Completed   nightly-1999-12-31T01:30:00Z (backfill)", "(backfilled since)")

		s.run("schedule|resume|nightly", 0, "next due on Mon 2000-01-03 02:30:00+01:00")
		s.run("entity|list", 0, "0 with state")
		s.run("schedule|delete|nightly", 0, "Deleted")
		s.run("schedule|show|nightly", 1, "not found")
		s.run("schedule|list", 0, "no such schedules")
	})
}

func TestExportOfARunReplaysWithItsTime(t *testing.T) {
	inShell(t, func(s *shell) {
		const Dated = task.Orchestration[int, int]("Dated")
		s.reg = task.NewRegistry()
		Dated.Register(s.reg, func(ctx *task.Context, _ int) (int, error) {
			if ctx.ScheduledAt().IsZero() {
				return 0, nil
			}
			return 1, ctx.Sleep(time.Millisecond)
		})
		Dated.Schedule(s.reg, "s", task.Schedule{Every: time.Minute}, 0)
		s.workerOf(s.reg)
		time.Sleep(61 * time.Second)
		s.write("run.jsonl", s.run("history|s-2000-01-01T00:01:00Z|--json", 0, "TimerFired"))
		s.run("replay|--file|run.jsonl", 0)
		s.prints("start|Dated|--scheduled-at|1999-12-31|--wait", "1\n")
	})
}

func TestScheduleThatAStalledRunBlocksSaysSo(t *testing.T) {
	inShell(t, func(s *shell) {
		s.workerOf(reportCode())
		time.Sleep(time.Second)
		s.run("schedule|create|s|Report|--every|1m|--code-version|9", 0, `version "9" of orchestration "Report"`)
		time.Sleep(2 * time.Minute)
		s.run("schedule|list", 0, "Blocked")
		s.run("schedule|show|s", 0, "its run s-2000-01-01T00:01:00Z is stalled", "or terminate it")
	})
}
