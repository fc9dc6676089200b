package cli

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/task"
)

func TestManyInstancesAreGroupedAndRepaired(t *testing.T) {
	inShell(t, func(s *shell) {
		var isFixed atomic.Bool
		reg := task.NewRegistry()
		pay.Register(reg, func(ctx *task.Context, cents int) (string, error) {
			if !isFixed.Load() {
				return "", fmt.Errorf("no rate for %d cents \x1b[2J", cents)
			}
			_, err := task.Event[bool]("Go").Wait(ctx).Await()
			return "", err
		})
		s.workerOf(reg)
		s.run("causes", 0, "No instance that matches")
		for i := range 3 {
			s.run(fmt.Sprintf("start|Pay|%d|--id|a%d|--wait", i, i), 1)
		}
		s.run("causes", 0, "3      Pay", `no rate for … cents \x1b`)
		var group view.CauseGroup
		if err := json.Unmarshal([]byte(s.run("causes|--json", 0)), &group); err != nil {
			t.Fatal(err)
		}
		cause := "|--cause|" + group.Cause
		s.run("list"+cause, 0, "a0", "a2")
		s.run("replay"+cause, 1)

		isFixed.Store(true)
		time.Sleep(time.Second)
		s.run("restart|--name|Pay", 2, "say which statuses")
		s.run("restart|--as|b"+cause, 2, "--as names the copy of one instance")
		s.run("restart|--dry-run"+cause, 0, "Would restart 3 top-level instances under new IDs.")
		s.run("restart|--prefix|a0|--yes|--json"+cause, 0, `{"instancesRestarted":1}`)
		s.run("restart|--prefix|a0|--yes"+cause, 0, "Done: 0 instances restarted.")
		s.run("suspend"+cause, 2, "nothing that can be suspended")
		s.run("rewind"+cause, 2, "Rewind 2 top-level instances in hub", "pass --yes")
		s.run("rewind|--yes"+cause, 1, "Not rewound: a0", "Incomplete: 2 instances rewound.")
		time.Sleep(time.Second)
		s.run("suspend|--all|--yes", 0, "Done: 3 instances suspended.")
		s.run("resume|--name|Pay|--yes", 0, "Done: 3 instances resumed.")
		s.run("cancel|a1|--dry-run", 2, "an ID cannot go with --dry-run")
		s.run("cancel|--all|--yes|--reason|a drill", 0, "Done: 3 instances canceled.")
		s.run("wait|a1", 1, "a drill")
	})
}

// slowAnswer says yes, after something else has happened.
type slowAnswer func()

func (meanwhile slowAnswer) Read(answer []byte) (int, error) {
	meanwhile()
	return copy(answer, "y\n"), nil
}

func TestAnswerCoversOnlyWhatTheQuestionCounted(t *testing.T) {
	inShell(t, func(s *shell) {
		s.run("start|Pay|--id|counted", 0)
		var stdout, stderr lockedBuffer
		a := s.app(&stdout, &stderr)
		a.stdin = slowAnswer(func() { s.run("start|Pay|--id|late", 0) })
		status := a.run(s.Context(), []string{"terminate", "--all"})
		if status != 0 || !strings.Contains(stderr.String(), "Done: 1 instance terminated") {
			s.Fatalf("exit status %d: %s", status, stderr.String())
		}
		s.ids("list|--status|pending", "late")
	})
}
