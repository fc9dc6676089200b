package pinned

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The code and the two lives of format2-calls.

const (
	Canceler orchestration = "Canceler"
	Lender   orchestration = "Lender"
	Tidier   orchestration = "Tidier"
	Patient  orchestration = "Patient"

	// Unwanted is only ever called to be canceled, or to be left open by an execution that ends.
	Unwanted = task.Activity[string, string]("Unwanted")
	// Busy asks for a delay of its own after its first attempt.
	Busy = task.Activity[string, string]("Busy")

	// laterQueue has no worker in the first life.
	laterQueue = task.Queue("later")
	// floodSize is more signals than a locked entity keeps outside its overflow.
	floodSize = 70
)

// callingCode counts the runs of Unwanted.
func callingCode(unwanted *atomic.Int32) *task.Registry {
	reg := task.NewRegistry()
	OneAtATime.Register(reg, task.Bound{Concurrent: 1})
	Copy.Register(reg, func(_ context.Context, in string) (string, error) { return in, nil })
	Unwanted.Register(reg, func(context.Context, string) (string, error) {
		unwanted.Add(1)
		return "", nil
	})
	Busy.Register(reg, func(ctx context.Context, _ string) (string, error) {
		attempt := task.Info(ctx).Attempt
		if attempt == 1 {
			return "", task.RetryAfter(Down, day)
		}
		return fmt.Sprint("attempt ", attempt), nil
	})
	Append.Register(reg, Note, func(_ *task.EntityContext, text *string, s string) (string, error) {
		*text += s
		return *text, nil
	})
	Echo.Register(reg, echo)
	Locker.Register(reg, locker)
	Canceler.Register(reg, canceler)
	Lender.Register(reg, func(ctx *task.Context, in string) (string, error) {
		return Echo.Call(ctx, in, OneAtATime.Key("lent")).Await()
	})
	Tidier.Register(reg, tidier)
	Patient.Register(reg, func(ctx *task.Context, _ string) (string, error) {
		return Busy.Call(ctx, "", task.Retry{MaxAttempts: task.Forever, MaxElapsed: 100 * day}).Await()
	})
	return reg
}

// canceler leaves a queued call open as it continues as new, and then cancels another.
func canceler(ctx *task.Context, in string) (string, error) {
	call := Unwanted.Call(ctx, "", laterQueue)
	if err := ctx.Sleep(time.Second); err != nil {
		return "", err
	}
	if in == "" {
		return Canceler.ContinueAsNew(ctx, "again")
	}
	call.Cancel()
	word, err := Word.Wait(ctx, task.Timeout(100*day)).Await()
	return in + word, err
}

// tidier cleans up after its time limit, until it gets a Word.
func tidier(ctx *task.Context, _ string) (string, error) {
	_, _ = task.Event[string]("Never").Wait(ctx).Await() // Only the cancel ends this wait.
	word, err := Word.Wait(ctx.WithoutCancel()).Await()
	return fmt.Sprint(word, " after a timeout: ", errors.Is(ctx.Err(), task.ErrTimeout)), err
}

var calling = pinned{
	checksum:   "4d5ea5ade8397683b4a83b20ffc87d74f628fa08dda5edcf03847ed037a4d2fd",
	code:       callingCode(new(atomic.Int32)),
	firstLife:  firstLifeOfCalls,
	secondLife: secondLifeOfCalls,
}

func firstLifeOfCalls(t *testing.T, store func(azurite.Hook) taskhub.Storage) life {
	l := open(t, store(nil), taskhub.Options{Name: "Pinned", Partitions: 3})
	w, err := l.hub.StartWorker(l.ctx(), callingCode(new(atomic.Int32)), nil)
	l.ok(err)
	start := func(o orchestration, input string, options taskhub.StartOptions) {
		_, err := taskhub.Start(l.ctx(), l.hub, o, input, &options)
		l.ok(err)
	}
	start(Canceler, "", taskhub.StartOptions{ID: "canceler"})
	start(Patient, "", taskhub.StartOptions{ID: "patient", Key: "once"})
	start(Tidier, "", taskhub.StartOptions{ID: "tidier", Timeout: time.Second, Grace: 100 * day})
	lent := OneAtATime.Key("lent")
	start(Lender, "l", taskhub.StartOptions{ID: "lender", Limit: lent, Queue: laterQueue, Priority: 3})
	start(Echo, "u", taskhub.StartOptions{ID: "undefined", Limit: Hourly.Key("")})
	start(Locker, "h", taskhub.StartOptions{ID: "holder"})
	settle()
	for range floodSize {
		l.ok(taskhub.Signal(l.ctx(), l.hub, Append, Note.Key("a"), "s", nil))
	}
	settle()
	l.ok(w.Stop(l.ctx()))
	return l
}

func secondLifeOfCalls(t *testing.T, store taskhub.Storage) {
	time.Sleep(8 * day) // In a dump of Azure, each message that was hidden stays hidden for a week.
	l := open(t, store, taskhub.Options{Name: "Pinned", MustExist: true})
	same(l, "the entity's backlog", l.status("@note@a").Backlog, floodSize)
	same(l, "the status under a limit that is undefined", l.status("undefined").Status, history.Pending)
	_, err := taskhub.Start(l.ctx(), l.hub, Patient, "", &taskhub.StartOptions{ID: "patient", Key: "once"})
	l.ok(err)

	var unwanted atomic.Int32
	reg := callingCode(&unwanted)
	Hourly.Register(reg, task.Bound{Rate: 1, Per: time.Hour})
	_, err = l.hub.StartWorker(l.ctx(), reg, &taskhub.WorkerOptions{Queues: []string{"default", string(laterQueue)}})
	l.ok(err)
	settle()
	for _, id := range []string{"canceler", "tidier", "holder"} {
		l.raise(id, "1")
	}
	l.checkResults(map[string]string{
		"canceler":  "again1",
		"patient":   "attempt 2",
		"tidier":    "1 after a timeout: true",
		"lender":    "l",
		"undefined": "u",
		"holder":    "h1",
	})
	settle()
	same(l, "the state after the overflow", l.note("a"), "h1"+strings.Repeat("s", floodSize))
	same(l, "the runs of canceled calls", unwanted.Load(), 0)
	l.checkHealthy()
}
