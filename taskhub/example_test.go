package taskhub_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

const (
	Approval = task.Orchestration[string, string]("Approval")
	Decision = task.Event[string]("Decision")
)

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	ctx := context.Background()
	reg := task.NewRegistry()
	Approval.Register(reg, func(ctx *task.Context, request string) (string, error) {
		decision, err := Decision.Wait(ctx).Await()
		return request + ": " + decision, err
	})

	hub, err := taskhub.Open(ctx, memory.New(), nil) // or sqlite.File("hub.db")
	check(err)
	defer hub.Close()
	_, err = hub.StartWorker(ctx, reg, nil)
	check(err)

	_, err = taskhub.Start(ctx, hub, Approval, "a new laptop", &taskhub.StartOptions{ID: "request-17"})
	check(err)
	check(taskhub.Raise(ctx, hub, "request-17", Decision, "granted", nil))
	fmt.Println(taskhub.Find(hub, Approval, "request-17").Result(ctx))
	// Output: a new laptop: granted <nil>
}

// With an ID of your own, a start that is repeated does no harm.
func ExampleStart() {
	ctx := context.Background()
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	check(err)
	defer hub.Close()

	for _, choice := range []taskhub.IfExists{taskhub.Refuse, taskhub.Refuse, taskhub.Join} {
		_, err := taskhub.Start(ctx, hub, Approval, "a desk", &taskhub.StartOptions{ID: "request-17", IfExists: choice})
		fmt.Println(choice, "refused:", errors.Is(err, taskhub.ErrExists))
	}
	// Output:
	// refuse refused: false
	// refuse refused: true
	// join refused: false
}

func ExampleHub_List() {
	ctx := context.Background()
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	check(err)
	defer hub.Close()
	for id, team := range map[string]string{"request-1": "sales", "request-2": "support"} {
		options := &taskhub.StartOptions{ID: id, Tags: map[string]string{"team": team}}
		_, err := taskhub.Start(ctx, hub, Approval, "a desk", options)
		check(err)
	}

	q := tracking.Query{Statuses: []history.Status{history.Pending}, Tags: map[string]string{"team": "support"}}
	for in, err := range hub.List(ctx, q, nil) {
		check(err)
		fmt.Println(in.ID, in.Status, in.Input.Text())
	}
	// Output: request-2 Pending "a desk"
}

// A failure is the instance's outcome. Any other error says nothing of that.
func ExampleRun_Result() {
	ctx := context.Background()
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	check(err)
	defer hub.Close()
	run, err := taskhub.Start(ctx, hub, Approval, "a desk", nil)
	check(err)
	check(hub.Terminate(ctx, run.ID(), "asked twice", nil))

	_, err = run.Result(ctx)
	if failure, ended := errors.AsType[*task.Failure](err); ended {
		fmt.Println(errors.Is(failure, task.ErrTerminated))
	}
	// Output: true
}

// Under a key, a raise that is repeated counts once.
func ExampleRaise() {
	const (
		Tally = task.Orchestration[int, int]("Tally")
		Vote  = task.Event[int]("Vote")
	)
	ctx := context.Background()
	reg := task.NewRegistry()
	Tally.Register(reg, func(ctx *task.Context, votes int) (sum int, _ error) {
		for range votes {
			vote, err := Vote.Wait(ctx).Await()
			if err != nil {
				return 0, err
			}
			sum += vote
		}
		return sum, nil
	})
	hub := openWithWorker(ctx, reg)
	defer hub.Close()
	run, err := taskhub.Start(ctx, hub, Tally, 2, nil)
	check(err)

	check(taskhub.Raise(ctx, hub, run.ID(), Vote, 1, &taskhub.RaiseOptions{Key: "click-1"}))
	check(taskhub.Raise(ctx, hub, run.ID(), Vote, 1, &taskhub.RaiseOptions{Key: "click-1"}))
	check(taskhub.Raise(ctx, hub, run.ID(), Vote, 10, &taskhub.RaiseOptions{Key: "click-2"}))
	fmt.Println(run.Result(ctx))
	// Output: 11 <nil>
}

func ExampleSignal() {
	const (
		Account = task.Entity[int]("Account")
		Deposit = task.Operation[int, int, int]("Deposit")
	)
	ctx := context.Background()
	reg := task.NewRegistry()
	Deposit.Register(reg, Account, func(_ *task.EntityContext, balance *int, cents int) (int, error) {
		*balance += cents
		return *balance, nil
	})
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	check(err)
	defer hub.Close()
	_, err = hub.StartWorker(ctx, reg, nil)
	check(err)

	check(taskhub.Signal(ctx, hub, Deposit, Account.Key("rent"), 100, nil))
	// The signal is durable now, and runs soon.
	account, err := taskhub.GetEntity(ctx, hub, Account.Key("rent"), nil)
	for errors.Is(err, taskhub.ErrNotFound) {
		time.Sleep(10 * time.Millisecond)
		account, err = taskhub.GetEntity(ctx, hub, Account.Key("rent"), nil)
	}
	fmt.Println(account.State, err)
	// Output: 100 <nil>
}

// A program that stops gives its running activities some time to finish.
func ExampleHub_StartWorker() {
	ctx := context.Background()
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	check(err)
	defer hub.Close()
	w, err := hub.StartWorker(ctx, task.NewRegistry(), &taskhub.WorkerOptions{ID: "north", MaxActivities: 16})
	check(err)

	drain, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	fmt.Println(w.ID(), w.Stop(drain))
	// Output: north <nil>
}

func ExampleHub_PurgeAll() {
	ctx := context.Background()
	hub, err := taskhub.Open(ctx, memory.New(), nil)
	check(err)
	defer hub.Close()
	for _, id := range []string{"finished", "live"} {
		_, err := taskhub.Start(ctx, hub, Approval, "a desk", &taskhub.StartOptions{ID: id})
		check(err)
	}
	check(hub.Terminate(ctx, "finished", "", nil))

	fmt.Println(hub.PurgeAll(ctx, tracking.Query{Name: string(Approval)}, nil))
	// Output: 1 <nil>
}
