package pinned

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/taskhub-go/durable/task"
)

type orchestration = task.Orchestration[string, string]

const (
	Echo    orchestration = "Echo"
	Fragile orchestration = "Fragile"
	Sleeper orchestration = "Sleeper"
	Waiter  orchestration = "Waiter"
	Parent  orchestration = "Parent"
	Locker  orchestration = "Locker"
	Looper  orchestration = "Looper"
	Wide    orchestration = "Wide"
	Keyed   orchestration = "Keyed"
	Varied  orchestration = "Varied"
	Redone  orchestration = "Redone"
	Hasty   orchestration = "Hasty"
	Late    orchestration = "Late" // only the second life has it

	Copy = task.Activity[string, string]("Copy")
	Bank = task.Activity[string, string]("Bank") // down in the first life
	Life = task.Activity[string, string]("Life")
	Once = task.Activity[string, string]("Once") // fails the first time that a worker runs it
	Key  = task.Activity[string, string]("Key")

	Word = task.Event[string]("Word")

	Note   = task.Entity[string]("Note")
	Append = task.Operation[string, string, string]("Append")
	Stamp  = task.Operation[string, string, string]("Stamp") // fails in the first life

	Down = task.ErrorCode("Down")
)

const (
	day   = 24 * time.Hour
	width = 100 // more than one transaction of Azure holds
)

// large is past every store's limit for a row and for a message.
var large = strings.Repeat("größer 🙂 ", 10_000)

// code returns what a worker runs: in the hub's first life, up to its pinning, or in the second.
// The activity Key returns what key does for its idempotency key.
func code(first bool, key func(ctx context.Context, key string) (string, error)) *task.Registry {
	reg := task.NewRegistry()
	var outage error
	if first {
		outage = fmt.Errorf("the bank: %w", Down)
	}
	Copy.Register(reg, func(_ context.Context, s string) (string, error) { return s, nil })
	Bank.Register(reg, func(ctx context.Context, _ string) (string, error) {
		return fmt.Sprint("attempt ", task.Info(ctx).Attempt), outage
	})
	Life.Register(reg, func(context.Context, string) (string, error) { return fmt.Sprint("first is ", first), nil })
	var tried atomic.Bool
	Once.Register(reg, func(context.Context, string) (string, error) {
		triedBefore := tried.Swap(true)
		if !triedBefore {
			return "", Down
		}
		return "", nil
	})
	Key.Register(reg, func(ctx context.Context, _ string) (string, error) { return key(ctx, task.Info(ctx).Key) })
	Append.Register(reg, Note, func(_ *task.EntityContext, text *string, s string) (string, error) {
		*text += s
		return *text, nil
	})
	Stamp.Register(reg, Note, func(_ *task.EntityContext, text *string, s string) (string, error) {
		*text += s
		return "", outage
	})

	Echo.Register(reg, echo)
	Fragile.Register(reg, fragile)
	Sleeper.Register(reg, sleeper)
	Waiter.Register(reg, waiter)
	Parent.Register(reg, func(ctx *task.Context, s string) (string, error) { return Waiter.Call(ctx, s).Await() })
	Locker.Register(reg, locker)
	Looper.Register(reg, looper, task.Version("2"))
	Wide.Register(reg, wide)
	Keyed.Register(reg, func(ctx *task.Context, s string) (string, error) { return Key.Call(ctx, s).Await() })
	Varied.Register(reg, varied)
	Redone.Register(reg, redone)
	Hasty.Register(reg, func(ctx *task.Context, s string) (string, error) {
		task.Activity[string, string]("Unknown").Call(ctx, s) // this becomes a dead letter
		return s, nil
	})
	if !first {
		Late.Register(reg, echo)
		Looper.Register(reg, echo, task.Version("3"))
	}
	return reg
}

func echo(ctx *task.Context, s string) (string, error) { return Copy.Call(ctx, s).Await() }

func fragile(ctx *task.Context, how string) (string, error) {
	if _, err := echo(ctx, how); err != nil {
		return "", err
	} else if how == "retry" {
		return Bank.Call(ctx, how, task.Retry{MaxAttempts: 2, FirstDelay: 10 * day}).Await()
	}
	return Bank.Call(ctx, how).Await()
}

// sleeper shows whether a replay still gives the time that was recorded.
func sleeper(ctx *task.Context, _ string) (string, error) {
	began := ctx.Now().Format(time.RFC3339Nano)
	recorded, err := echo(ctx, began)
	if err = errors.Join(err, ctx.Sleep(30*day)); recorded != began {
		return "", fmt.Errorf("the replay began at %q, not %q", began, recorded)
	}
	return "rested", err
}

// waiter adds two events to its input.
func waiter(ctx *task.Context, s string) (string, error) {
	s, err := echo(ctx, s)
	if err = errors.Join(err, task.SetCustomStatus(ctx, s)); err != nil {
		return "", err
	}
	words, err := task.All(Word.Wait(ctx), Word.Wait(ctx))
	return s + strings.Join(words, ""), err
}

func locker(ctx *task.Context, s string) (string, error) {
	unlock, err := task.Lock(ctx, Note.Key("a"), Note.Key("b"))
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := Append.Call(ctx, Note.Key("a"), s).Await(); err != nil {
		return "", err
	}
	word, err := Word.Wait(ctx).Await()
	if err != nil {
		return "", err
	}
	return Append.Call(ctx, Note.Key("a"), word).Await()
}

func looper(ctx *task.Context, s string) (string, error) {
	if len(s) < 2 {
		return Looper.ContinueAsNew(ctx, s+"o")
	} else if ctx.Patched("mark") {
		s += "!"
	}
	word, err := Word.Wait(ctx).Await()
	return s + word + string(ctx.Version()), err
}

func wide(ctx *task.Context, s string) (string, error) {
	calls := make([]*task.Future[string], width)
	for i := range calls {
		calls[i] = Copy.Call(ctx, s)
	}
	copies, err := task.All(calls...)
	return strings.Join(copies, ""), err
}

// varied takes every other kind of step, after a rewind, and then waits.
func varied(ctx *task.Context, s string) (string, error) {
	errs := make([]error, 5)
	if _, err := Once.Call(ctx, s, task.Timeout(time.Minute)).Await(); err != nil {
		return "", err
	}
	for _, f := range task.Map(ctx, []string{"", ""}, 2, sameID) {
		_, err := f.Await()
		errs = append(errs, err)
	}
	_, errs[0] = Echo.Call(ctx.WithoutCancel(), s).Await()
	_, errs[1] = Echo.Start(ctx, s, task.ID("detached"))
	errs[2] = Word.Send(ctx, ctx.InstanceID(), "sent")
	unlock, err := task.Lock(ctx, Note.Key("c"))
	if err != nil {
		return "", err
	}
	errs[3] = Append.Signal(ctx, Note.Key("c"), s)
	unlock()
	_, errs[4] = sameID(ctx, "")
	words, err := task.All(Word.Wait(ctx), Word.Wait(ctx, task.Timeout(day)))
	return strings.Join(words, ""), errors.Join(append(errs, err)...)
}

// sameID fails if a replay makes another ID than was recorded.
func sameID(ctx *task.Context, _ string) (string, error) {
	made := ctx.NewID()
	recorded, err := echo(ctx, made)
	if err == nil && recorded != made {
		err = fmt.Errorf("the replay has made the ID %s, not %s", made, recorded)
	}
	return made, err
}

// redone takes a step that works after one that fails, so a rewind has to keep that.
func redone(ctx *task.Context, s string) (string, error) {
	payment := Bank.Call(ctx, s)
	if err := ctx.Sleep(20 * time.Second); err != nil {
		return "", err
	}
	life, err := Life.Call(ctx, s).Await()
	if err == nil {
		_, err = payment.Await()
	}
	return life, err
}
