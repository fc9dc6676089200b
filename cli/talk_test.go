package cli

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// talkWorker runs Tally, which adds the event First to its input, and answers each Add with the new sum. Before it
// replies to a zero, an activity writes to the stream Notes, and fails once.
func (s *shell) talkWorker() {
	const (
		Tally = task.Orchestration[int, int]("Tally")
		Write = task.Activity[int, int]("Write")
	)
	reg := task.NewRegistry()
	Write.Register(reg, func(ctx context.Context, _ int) (int, error) {
		attempt := task.Info(ctx).Attempt
		err := errors.Join(task.Stream[string]("Notes").Write(ctx, "a\u009b\nb"), task.Progress(ctx, attempt))
		if attempt == 1 {
			return 0, errors.New("out of \x1b ink")
		}
		return 0, err
	})
	Tally.Register(reg, func(ctx *task.Context, sum int) (int, error) {
		first, _, err := task.Event[int]("First").Poll(ctx)
		sum += first
		for err == nil {
			var request *task.Incoming[int, int]
			request, err = task.Request[int, int]("Add").Wait(ctx).Await()
			switch {
			case err != nil:
			case request.Input < 0:
				err = request.Reply(0, errors.New("only \x1b more"))
			case request.Input == 0:
				_, err = Write.Call(ctx, 0, task.Retry{FirstDelay: time.Minute}).Await()
				return sum, request.Reply(sum, err)
			default:
				sum += request.Input
				err = request.Reply(sum, nil)
			}
		}
		return sum, err
	})
	s.workerOf(reg)
}

func TestAskAndStream(t *testing.T) {
	inShell(t, func(s *shell) {
		s.talkWorker()
		s.run("ask|a|Add|1", 1, "not found")
		s.run("raise|a|First|2|--input|10", 2, "--input goes with --or-start")
		s.run("raise|a|First|2|--or-start|Tally|--input|ten", 2, "--input")
		s.run("raise|a|First|2|--or-start|Tally|--input|10", 0, "Raised First on a.")
		s.prints("ask|a|Add|3|--idempotency-key|k", "15\n")
		s.prints("ask|a|Add|3|--idempotency-key|k|--json", `{"instanceId":"a","reply":15}`+"\n")
		s.run("ask|a|Add|--json|--|-1", 1, "has replied with an error: only", `"failure":{`)
		s.run(`ask|a|Add|"three"`, 2, "int")
		s.run("stream|a|Notes|--no-wait", 0, "streams: none")

		s.run("ask|a|Add|0|--timeout|10s|--idempotency-key|last", 1, "no reply came within 10s")
		s.run("status|a", 0, "attempt 2 of Write", "progress 1 at", "last error: out of")
		s.run("status|a", 0, "Unanswered     1 request", "Notes (1 item)")
		values := s.run("stream|a|Notes", 0, "Reset at offset 1")
		if strings.Count(values, "\n") != 2 || strings.Contains(values, "\u009b") {
			s.Errorf("the stream is printed as %q", values)
		}
		s.run("stream|a|Notes|--from|1|--json", 0, `{"offset":1,"writer":"`, `"reset":true}`, `{"offset":2,"value":"a`)
		s.run("stream|a|notes", 0, "streams: Notes (3 items)")
		s.prints("ask|a|Add|0|--idempotency-key|last", "15\n")
		s.run("ask|a|Add|1", 1, "has finished")
	})
}

func TestAskSaysWhyThereIsNoReply(t *testing.T) {
	inShell(t, func(s *shell) {
		s.run("raise|a|First|0|--or-start|Tally|--time-limit|1d|--tag|k=v", 0, "Created taskhub.db")
		s.run("status|a", 0, "1d, until", "k=v")
		s.run("ask|a|Add|1|--timeout|5s", 1, "No worker holds a lease")
		s.talkWorker()
		s.run("ask|a|Ad|1|--timeout|5s", 1, "The instance is waiting for:\nrequest Add")
		s.run("status|a", 0, "Unread events  request Ad")
	})
}

func TestStartTakesATimeLimit(t *testing.T) {
	inShell(t, func(s *shell) {
		s.run("start|Tally|--grace|1m", 2, "no time limit")
		s.run("start|Tally|--timeout|1m|--time-limit|1d", 2, "give one of them")
		s.run("start|Tally|--id|day|--timeout|1d", 0)
		s.run("status|day", 0, "1d, until 2000-01-02")
		s.run("status|day|--json", 0, `"cancelTime":"2000-01-02`)

		s.talkWorker()
		s.run("start|Tally|--id|waited|--wait|--timeout|5s", 1, "giving up the wait does not end it")
		s.env["TASKHUB_TIMEOUT"] = "5s"
		s.run("start|Tally|--id|variable", 0)
		delete(s.env, "TASKHUB_TIMEOUT")
		s.run("start|Tally|--id|limited|--wait|--time-limit|10s", 1, "time limit of 10s has passed")
		s.ids("list|--status|canceled", "limited")
	})
}

func TestSetupReachesTheHubAndTheLogger(t *testing.T) {
	inShell(t, func(s *shell) {
		var out lockedBuffer
		a := s.app(&out, &out)
		a.options.Setup = func(ctx context.Context, _ *task.Registry) (func(), error) {
			Logger(ctx).Info("setting up " + taskhub.From(ctx).Name())
			return nil, errors.New("enough")
		}
		a.run(s.Context(), []string{"worker", "--hub", "shop"})
		if !strings.Contains(out.String(), "setting up shop") {
			s.Errorf("it has logged:\n%s", &out)
		}
	})
}

func TestWaitGoesOnWithTheRunThatReplacesItsOwn(t *testing.T) {
	inShell(t, func(s *shell) {
		reg := task.NewRegistry()
		task.Orchestration[int, int]("One").Register(reg, func(ctx *task.Context, _ int) (int, error) {
			n, err := task.Event[int]("N").Wait(ctx).Await()
			return n, errors.Join(err, ctx.Sleep(1100*time.Millisecond))
		})
		s.workerOf(reg)
		s.run("raise|a|N|1|--or-start|One", 0)
		s.run("raise|a|N|2|--or-start|One", 0)
		s.prints("wait|a", "2\n")
	})
}
