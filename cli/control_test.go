package cli

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
)

const (
	pay    = task.Orchestration[int, string]("Pay")
	charge = task.Activity[int, string]("Charge")
)

// payOnGo waits for an event, and then charges.
func payOnGo(ctx *task.Context, cents int) (string, error) {
	if _, err := task.Event[bool]("Go").Wait(ctx, task.Timeout(time.Hour)).Await(); err != nil {
		return "", err
	}
	receipt, err := charge.Call(ctx, cents).Await()
	return receipt + string(ctx.Version()), err
}

func TestControlCommands(t *testing.T) {
	inShell(t, func(s *shell) {
		var up atomic.Bool
		reg := task.NewRegistry()
		pay.Register(reg, payOnGo, task.Version("1"))
		pay.Register(reg, payOnGo, task.Version("2"))
		charge.Register(reg, func(context.Context, int) (string, error) {
			if !up.Load() {
				return "", errors.New("the bank is down")
			}
			return "paid by ", nil
		})
		s.workerOf(reg, "--activity-limit", "Charge=1")

		s.run("start|Pay|5|--id|a|--code-version|1", 0)
		time.Sleep(time.Second)
		s.run("status|a", 0, "Waiting for", "event Go", "a timer, until 2000-01-01 01:00")
		s.run("status|a|--json", 0, `"version":"1"`, `{"for":"event","name":"Go"}`)
		s.run("rewind|a", 1, "Running")
		s.run("restart|a", 1, "a")
		s.run("suspend|a|--reason|review", 0, "a is Suspended")
		s.run("raise|a|Go|true", 0)
		s.run("wait|a|--timeout|1m", 1, "not seen to finish")
		s.run("status|a", 0, "a resume")
		s.run("resume|a", 0)
		s.run("wait|a", 1, "the bank is down")
		s.run("rewind|a|--dry-run", 0, "Charge", "runs again", ":1", "the bank is down")
		s.run("rewind|a|--dry-run|--json", 0, `"name":"Charge"`, `"repeats":true`)
		s.run("status|a", 0, "Failed")
		up.Store(true)
		s.run("rewind|a|--reason|it is back", 0)
		s.prints("wait|a", `"paid by 1"`+"\n")
		s.run("history|a", 0, "ExecutionRewound", "it is back")

		s.prints("restart|a|--as|b", "b\n")
		s.run("raise|b|Go", 0)
		s.run("raise|b|og|true", 0)
		time.Sleep(time.Second)
		s.run("status|b", 0, "event Go", "Unread events  Go, og", "a restart of a")
		s.run("raise|b|Go|true", 0)
		s.prints("wait|b", `"paid by 2"`+"\n")
		s.prints("restart|a", "a\n")
		time.Sleep(time.Second)
		s.run("cancel|a|--reason|too late", 0, "a is ")
		s.run("wait|a", 1, "ended as Canceled", "too late")
		s.run("cancel|a", 1, "has finished")
		s.ids("list|--status|canceled", "a")
	})
}

func TestEntityCommands(t *testing.T) {
	inShell(t, func(s *shell) {
		reg := task.NewRegistry()
		const deposit = task.Operation[int, int, int]("Deposit")
		deposit.Register(reg, "Account", func(_ *task.EntityContext, balance *int, n int) (int, error) {
			*balance += n
			return *balance, nil
		})
		s.workerOf(reg)
		s.run("entity|get|account|eu-1", 1, "not found")
		s.run("entity|signal|account|eu-1|deposit|100|--idempotency-key|k", 0, "@account@eu-1")
		s.run("entity|signal|account|eu-1|deposit|100|--idempotency-key|k", 0)
		s.run("entity|signal|Account|us-1|Deposit|7|--at|1h", 0)
		s.run(`entity|signal|account|eu-1|deposit|"much"`, 0)
		s.run("entity|signal|account|eu-1|deposit|-50", 2, "put -- before")
		s.run("entity|signal|a@b|k|deposit", 2, "@")
		time.Sleep(time.Second)
		s.prints("entity|get|account|eu-1", "100\n")
		s.run("deadletter|list", 0, "@account@eu-1", "cannot take the signal", "the input")
		s.ids("entity|list", "@account@eu-1")
		time.Sleep(time.Hour)
		s.ids("entity|list|account|--prefix|us", "@account@us-1")
		s.run("entity|list", 0, "us-1", "2 with state")
		s.run("status|@account@us-1", 0, "Running")
		s.ids("list", "")
		s.run("entity|delete|account|eu-1", 0)
		time.Sleep(time.Second)
		s.ids("entity|list|account", "@account@us-1")
	})
}

func TestReplayChecksStoredAndExportedHistories(t *testing.T) {
	inShell(t, func(s *shell) {
		s.reg = task.NewRegistry()
		pay.Register(s.reg, payOnGo)
		s.workerOf(s.reg)
		s.run("start|Pay|1|--id|a", 0)
		s.run("start|Pay|2|--id|b", 0)
		time.Sleep(time.Second)
		s.run("cancel|b", 0)
		s.run("wait|b", 1)
		s.write("b.jsonl", s.run("history|b|--json", 0))
		s.run("replay", 0, "1 instance replayed")
		s.run("replay|--status|running,canceled", 0, "2 instances replayed")
		s.run("replay|--file|b.jsonl|--json", 0, `"instanceId":"b"`, `"ok":true`)

		s.reg = task.NewRegistry()
		s.run("replay|a", 1, "a (Pay)", "not registered")
		pay.Register(s.reg, func(ctx *task.Context, cents int) (string, error) {
			return charge.Call(ctx, cents).Await()
		})
		s.run("replay", 1, "a (Pay): replay mismatch", "Charge", "ctx.Patched")
		s.run("replay|--file|b.jsonl", 1, "b (Pay): replay mismatch")
		s.run("replay|--name|Pai", 1, "check --name")
		s.run("replay|missing", 1, "not found")
	})
}

func TestTerminateNamesChildrenAndRecursiveCommandsReachThem(t *testing.T) {
	inShell(t, func(s *shell) {
		const nest = task.Orchestration[int, int]("Nest")
		reg := task.NewRegistry()
		nest.Register(reg, func(ctx *task.Context, depth int) (int, error) {
			if depth == 0 {
				return 0, ctx.Sleep(time.Hour)
			}
			return nest.Call(ctx, depth-1, task.ID(ctx.InstanceID()+"+"), task.Tags{"root": "no"}).Await()
		})
		s.workerOf(reg)
		s.run("start|Nest|2|--id|a", 0)
		s.run("start|Nest|1|--id|b|--tag|root=yes", 0)
		time.Sleep(time.Second)
		s.run("terminate|a", 0, "still running:\n  a+\n", "--recursive")
		s.run("terminate|a|--recursive", 0)
		s.run("purge|a|--recursive", 0, "Purged a and 2 descendants")

		s.run("terminate|--tag|root=yes|--yes", 0, "still running:\n  b+\n")
		s.run("terminate|b+", 0)
		s.run("purge|--tag|root=yes|--recursive|--dry-run", 0, "1 finished instance with all descendants")
		s.run("purge|--tag|root=yes|--recursive|--yes", 0, "2 instances purged")
	})
}
