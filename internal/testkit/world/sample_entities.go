package world

import (
	"errors"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// These are the entities that tests share, with their operations. Add fails with Negative if the count falls below 0.
const (
	Counter = task.Entity[int]("Counter")
	Add     = task.Operation[int, int, int]("Add")
	Set     = task.Operation[int, int, int]("Set")
	Journal = task.Entity[string]("Journal")
	Append  = task.Operation[string, string, int]("Append")

	Negative = task.ErrorCode("Negative")
)

// RegisterEntities registers the operations of Counter and Journal.
func RegisterEntities(reg *task.Registry) {
	Add.Register(reg, Counter, func(_ *task.EntityContext, count *int, n int) (int, error) {
		*count += n
		if *count < 0 {
			return 0, Negative
		}
		return *count, nil
	})
	Set.Register(reg, Counter, func(_ *task.EntityContext, count *int, n int) (int, error) {
		*count = n
		return n, nil
	})
	Append.Register(reg, Journal, func(_ *task.EntityContext, text *string, s string) (int, error) {
		*text += s
		return len(*text), nil
	})
}

// Transfer is the name for [RunTransfer].
const Transfer = task.Orchestration[int, int]("Transfer")

const accounts = 5

// Account returns one of the five counters that transfers use.
func Account(n int) task.EntityID[int] { return Counter.Key(fmt.Sprint(n % accounts)) }

// accountsOf returns the two accounts of the nth transfer, which always differ.
func accountsOf(n int) (from, to int) {
	distance := 1 + n/accounts%(accounts-1)
	return n % accounts, (n + distance) % accounts
}

// RunTransfer moves one unit between two accounts, by reading and then writing both. Only its locks keep the total.
func RunTransfer(ctx *task.Context, n int) (int, error) {
	payer, payee := accountsOf(n)
	from, to := Account(payer), Account(payee)
	unlock, err := task.Lock(ctx, from, to)
	if err != nil {
		return 0, err
	}
	defer unlock()
	had, readErr := task.All(Add.Call(ctx, from, 0), Add.Call(ctx, to, 0))
	sleepErr := ctx.Sleep(10 * time.Millisecond)
	if err := errors.Join(readErr, sleepErr); err != nil {
		return 0, err
	}
	_, err = task.All(Set.Call(ctx, from, had[0]-1), Set.Call(ctx, to, had[1]+1))
	return 0, err
}

// OpenAccounts gives the accounts their money and starts n transfers. The function that it returns waits for the
// transfers, and checks the balances and that no lock is left.
func OpenAccounts(p *Process, n int) (audit func()) {
	want := make([]int, accounts)
	for i := range want {
		want[i] = 1000
		Signal(p, Set, Account(i), 1000)
	}
	p.UntilQuiet()
	for i := range n {
		Start(p, Transfer, fmt.Sprint(i), i)
		from, to := accountsOf(i)
		want[from]--
		want[to]++
	}
	return func() {
		for i := range n {
			Result(p.World, taskhub.Find(p.Hub, Transfer, fmt.Sprint(i)))
		}
		p.UntilQuiet()
		for i := range want {
			Same(p.World, "balance", State(p, Account(i)), want[i])
			Same(p.World, "locks", p.Waits(string(Account(i))), "[]")
		}
	}
}
