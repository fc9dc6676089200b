package cli

import (
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
)

func TestWorkersAreListedWithTheCodeThatSomeLack(t *testing.T) {
	inShell(t, func(s *shell) {
		const Pay = task.Orchestration[int, int]("Pay")
		pay := func(_ *task.Context, n int) (int, error) { return n, nil }
		s.run("hub|create", 0)
		s.run("hub|workers", 0, "The hub has no live worker.")

		before := task.NewRegistry()
		Pay.Register(before, pay)
		s.workerOf(before, "--worker-id", "old")
		after := task.NewRegistry()
		Pay.Register(after, pay)
		Pay.Register(after, pay, task.Version("2"))
		s.workerOf(after, "--worker-id", "new")
		time.Sleep(time.Second)

		s.run("hub|workers", 0, "\nnew ", "\nold ")
		s.run("hub|workers|--json", 0, `"id":"new"`, `"orchestrations":{"Pay":["","2"]}`)
		s.run("hub|workers|--code", 0, "2 of 2", "1 of 2")
		s.prints("hub|workers|--code|--json", `{"kind":"orchestration","name":"Pay","have":["new","old"]}`+"\n"+
			`{"kind":"orchestration","name":"Pay","version":"2","have":["new"],"lack":["old"]}`+"\n")
	})
}
