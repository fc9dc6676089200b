package cli

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
)

func TestLimitsAreShownSetAndCleared(t *testing.T) {
	inShell(t, func(s *shell) {
		const PerTenant, Render = task.Limit("PerTenant"), task.Orchestration[string, string]("Render")
		reg := task.NewRegistry()
		PerTenant.Register(reg, task.Bound{Concurrent: 1})
		Render.Register(reg, func(ctx *task.Context, in string) (string, error) {
			return task.Activity[string, string]("Draw").Call(ctx, in, task.Queue("gpu")).Await()
		})
		s.workerOf(reg)
		s.env["TASKHUB_LIMIT"] = "5" // This is for the command list.
		for _, id := range []string{"a", "b", "c"} {
			s.run(`start|Render|"x"|--limit-name|PerTenant|--limit-key|acme|--priority|3|--id|`+id, 0)
		}
		time.Sleep(5 * time.Second)

		s.run("status|c", 0, "Pending", `PerTenant, key "acme"`, "with 1 ahead", "Priority")
		s.run("status|a", 0, "in queue gpu", "start one with --queue gpu")
		s.run("scale|--queue|gpu|--activities-only|--json", 0, `"wanted":1`, `"workers":0`, `"advice":"add"`)
		s.run("limit|list", 0, "PerTenant", "1 at once", "code")
		s.prints("limit|list|PerTenant|--json", `{"key":"acme","inUse":1,"waiting":2}`+"\n")
		s.run("limit|list|Other", 1, "not found")

		s.run("limit|set|PerTenant|--concurrent|2|--rate|100|--per|1s", 0,
			"is now 2 at once, 100 per 1s, in place of the code's 1 at once")
		time.Sleep(time.Second)
		s.run("limit|list|--json", 0, `"overridden":true`, `"inUse":2,"waiting":1`)
		s.run("limit|set|Daily|--rate|5|--per|1d", 0, "is now 5 per 1d")
		s.run("limit|set|PerTenant", 2, "--unlimited")
		s.run("limit|set|PerTenant|--unlimited|--concurrent|1", 2, "one or the other")
		s.run("limit|set|PerTenant|--rate|5", 2, "a rate without a period")
		s.run("limit|set|PerTenant|--concurrent|-1", 2, "allows -1 at once")
		s.run("limit|set|PerTenent|--unlimited", 0, "No worker has registered a limit of this name")
		s.run("limit|clear|PerTenent", 0, "is now undefined")
		s.run("limit|clear|PerTenant", 0, "is now 1 at once, as in the code")
		s.run("limit|clear|Other", 1, "not found")

		s.run("start|Render|--limit-key|acme", 2, "goes with --limit-name")
		s.run("worker|--queue|GPU", 2, "lower-case")
		pool := task.NewRegistry()
		task.Activity[string, string]("Draw").Register(pool, func(context.Context, string) (string, error) {
			return "drawn", nil
		})
		s.workerOf(pool, "--queue", "gpu")
		s.run("wait|c", 0, "drawn")
	})
}

func TestBatchUnderALimitRunsInTheOrderOfItsFile(t *testing.T) {
	inShell(t, func(s *shell) {
		const One, Note = task.Limit("One"), task.Orchestration[int, int]("Note")
		const records = 40
		ran := make(chan int, records)
		reg := task.NewRegistry()
		One.Register(reg, task.Bound{Concurrent: 1})
		Note.Register(reg, func(_ *task.Context, n int) (int, error) {
			ran <- n
			return n, nil
		})
		s.workerOf(reg)
		for i := range records {
			s.stdin += fmt.Sprintln(i)
		}
		s.run("start|Note|--batch|-|--limit-name|One|--wait", 0)
		for want := range records {
			if got := <-ran; got != want {
				s.Fatalf("record %d has run in the place of %d", got, want)
			}
		}
	})
}
