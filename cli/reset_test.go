package cli

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
)

func TestResetShowsItsPlanAndAsks(t *testing.T) {
	inShell(t, func(s *shell) {
		var charges atomic.Int32
		reg := task.NewRegistry()
		pay.Register(reg, payOnGo, task.Version("2"))
		pay.Register(reg, payOnGo, task.Version("1"))
		charge.Register(reg, func(context.Context, int) (string, error) {
			return fmt.Sprint("charge ", charges.Add(1), " by "), nil
		})
		s.workerOf(reg)
		s.run("start|Pay|5|--id|a", 0)
		time.Sleep(time.Second)
		s.run("raise|a|Go|true", 0)
		s.prints("wait|a", `"charge 1 by 1"`+"\n")

		s.run("reset|a", 2, "--to is missing")
		s.run("reset|a|--to|Ship", 2, `no step named "Ship"`)
		s.run("reset|a|--to|7", 2, "no step 7")
		s.run("reset|none|--to|0", 1, "not found")
		s.run("reset|a|--to|Charge|--dry-run|--yes", 0, "canceled", "Charge", "runs again", ":1", "Nothing was changed")
		s.run("reset|a|--to|1|--dry-run|--json", 0, `"name":"Charge"`, `"action":"runs again"`, `"planToken":"`)
		s.run("reset|a|--to|1", 2, "runs again", "there is nobody to ask", "--yes")
		s.stdin = "n\n"
		s.run("reset|a|--to|1", 1,
			"Reset a to before step 1 on version 1, and run 1 step again?", "nothing was changed")
		s.prints("wait|a", `"charge 1 by 1"`+"\n")

		s.stdin = "y\n"
		s.prints("reset|a|--to|Charge|--code-version|2|--reason|a bad deploy", "Reset a to before step 1.\n")
		s.prints("wait|a", `"charge 2 by 2"`+"\n")
		s.run("history|a", 0, "ExecutionReset", "a bad deploy")

		s.stdin = ""
		s.prints("reset|a|--to|1|--as|b|--yes|--json", `{"instanceId":"b","accepted":"reset"}`+"\n")
		s.prints("wait|b", `"charge 3 by 2"`+"\n")
		s.prints("wait|a", `"charge 2 by 2"`+"\n")
		s.run("history|b", 0, "a copy of a")
		s.run("reset|a|--to|1|--as|b|--yes", 1, "already exists")
		s.run("status|b", 0, "a copy of a, made by a reset")

		s.reg = reg
		s.stdin = s.run("history|b|--json", 0)
		s.run("replay|--file|-", 0)
	})
}

// answerAfter is standard input on which a person takes a while to say yes.
type answerAfter func()

func (meanwhile answerAfter) Read(b []byte) (int, error) {
	meanwhile()
	return copy(b, "y\n"), nil
}

func TestResetDoesOnlyWhatWasConfirmed(t *testing.T) {
	inShell(t, func(s *shell) {
		reg := task.NewRegistry()
		pay.Register(reg, payOnGo)
		charge.Register(reg, func(context.Context, int) (string, error) { return "paid", nil })
		s.workerOf(reg)
		s.run("start|Pay|5|--id|a", 0)
		time.Sleep(time.Second)

		var stdout, stderr lockedBuffer
		a := s.app(&stdout, &stderr)
		a.stdin = answerAfter(func() {
			s.run("raise|a|Go|true", 0)
			s.run("wait|a", 0)
		})
		status := a.run(s.Context(), []string{"reset", "a", "--to", "0"})
		if status != 2 || !strings.Contains(stderr.String(), "no longer do what you were shown") {
			t.Fatalf("a charge has run during the question, and the reset has exited with %d:\n%s", status, &stderr)
		}
		s.run("status|a", 0, "Completed")
	})
}
