package tasktest_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/task/tasktest"
)

// t stands for the parameter of a test function. An example has no such parameter, so each one here is the body of a
// test, which TestExamples runs.
var t *testing.T

func TestExamples(outer *testing.T) {
	for name, example := range map[string]func(){
		"Run":         ExampleRun,
		"Fake":        ExampleFake,
		"Raise":       ExampleRaise,
		"Ask":         ExampleAsk,
		"SetState":    ExampleSetState,
		"Cancel":      ExampleKit_Cancel,
		"RunSchedule": ExampleKit_RunSchedule,
	} {
		outer.Run(name, func(inner *testing.T) {
			t = inner
			example()
		})
	}
}

const (
	Trial      = task.Orchestration[string, string]("Trial")
	Bill       = task.Activity[string, string]("Bill")
	Subscribed = task.Event[bool]("Subscribed")

	day = 24 * time.Hour
)

// registry has a trial that waits for 30 days, and bills a customer who subscribes in that time.
func registry() *task.Registry {
	reg := task.NewRegistry()
	Trial.Register(reg, func(ctx *task.Context, customer string) (string, error) {
		_, err := Subscribed.Wait(ctx, task.Timeout(30*day)).Await()
		if errors.Is(err, task.ErrTimeout) {
			return "expired", nil
		}
		if err != nil {
			return "", err
		}
		return Bill.Call(ctx, customer, task.Retry{}).Await()
	})
	Bill.Register(reg, func(_ context.Context, customer string) (string, error) { return "billed " + customer, nil })
	return reg
}

// The 30 days pass on a fake clock.
func ExampleRun() {
	kit := tasktest.New(t, registry())

	result, err := tasktest.Run(kit, Trial, "acme")
	if err != nil || result != "expired" || kit.Elapsed() != 30*day {
		t.Errorf("got %q and %v after %v", result, err, kit.Elapsed())
	}
}

func ExampleRaise() {
	kit := tasktest.New(t, registry())
	tasktest.Raise(kit, 12*day, Subscribed, true)

	result, err := tasktest.Run(kit, Trial, "acme")
	if err != nil || result != "billed acme" {
		t.Errorf("got %q and %v", result, err)
	}
	if !slices.Equal(kit.Steps(), []string{"Bill"}) {
		t.Errorf("the steps are %v", kit.Steps())
	}
}

// A fake that always fails shows how often the call is tried.
func ExampleFake() {
	kit := tasktest.New(t, registry())
	tasktest.Raise(kit, day, Subscribed, true)
	tasktest.Fake(kit, Bill, func(context.Context, string) (string, error) {
		return "", errors.New("the bank is down")
	})

	_, err := tasktest.Run(kit, Trial, "acme")
	attempts := tasktest.Calls(kit, Bill)
	if err == nil || len(attempts) != 3 {
		t.Errorf("got %v after the attempts %v", err, attempts)
	}
}

func ExampleKit_Cancel() {
	kit := tasktest.New(t, registry())
	kit.Cancel(5 * day)

	_, err := tasktest.Run(kit, Trial, "acme")
	if !errors.Is(err, task.ErrCanceled) || kit.Elapsed() != 5*day {
		t.Errorf("got %v after %v", err, kit.Elapsed())
	}
}

// The answer is filled in by the time that Run returns.
func ExampleAsk() {
	const (
		Sell = task.Orchestration[int, int]("Sell")
		Bid  = task.Request[int, bool]("Bid")
	)
	reg := task.NewRegistry()
	Sell.Register(reg, func(ctx *task.Context, price int) (int, error) {
		for {
			bid, err := Bid.Wait(ctx).Await()
			if err != nil {
				return 0, err
			}
			isEnough := bid.Input >= price
			if err := bid.Reply(isEnough, nil); err != nil {
				return 0, err
			}
			if isEnough {
				return bid.Input, nil
			}
		}
	})
	kit := tasktest.New(t, reg)
	answer := tasktest.Ask(kit, time.Hour, Bid, 120)

	_, err := tasktest.Run(kit, Sell, 100)
	if err != nil || answer.Err != nil || !answer.Value {
		t.Errorf("got %v, and the answer %+v", err, answer)
	}
}

func ExampleSetState() {
	const (
		TopUp   = task.Orchestration[int, int]("TopUp")
		Account = task.Entity[int]("Account")
		Deposit = task.Operation[int, int, int]("Deposit")
	)
	reg := task.NewRegistry()
	Deposit.Register(reg, Account, func(_ *task.EntityContext, balance *int, cents int) (int, error) {
		*balance += cents
		return *balance, nil
	})
	TopUp.Register(reg, func(ctx *task.Context, cents int) (int, error) {
		return Deposit.Call(ctx, Account.Key("rent"), cents).Await()
	})
	kit := tasktest.New(t, reg)
	tasktest.SetState(kit, Account.Key("rent"), 1000)

	_, err := tasktest.Run(kit, TopUp, 500)
	balance, _ := tasktest.State(kit, Account.Key("rent"))
	if err != nil || balance != 1500 {
		t.Errorf("got %v, and the balance %d", err, balance)
	}
}

func ExampleKit_RunSchedule() {
	const Report = task.Orchestration[string, time.Time]("Report")
	reg := task.NewRegistry()
	Report.Register(reg, func(ctx *task.Context, _ string) (time.Time, error) { return ctx.ScheduledAt(), nil })
	Report.Schedule(reg, "report", task.Schedule{Cron: "0 9 * * mon-fri"}, "sales")
	kit := tasktest.New(t, reg)

	fortnight := kit.RunSchedule("report", 14*day)
	if len(fortnight.Runs) != 10 {
		t.Errorf("it has had %d runs, and has skipped %v", len(fortnight.Runs), fortnight.Skips)
	}
}
