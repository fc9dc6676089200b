//go:build soak && unix

package upgrade

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// These names are those of testdata/worker.
const (
	Order  = task.Orchestration[int, int]("Order")
	Urgent = task.Orchestration[int, int]("Urgent")
	Paid   = task.Event[int]("Paid")
	Till   = task.Entity[int]("Till")
)

const (
	payment       = 3
	stepsPerOrder = 3
	// mostOpen bounds the orders that are under way, so that the load follows the pace of any store and machine.
	mostOpen = 20
	// Every order whose number is a multiple of heldEvery gets its payment only when the upgrade is over.
	heldEvery = 5
)

func orderID(n int) string { return fmt.Sprint("order-", n) }

// load starts orders and pays them until it is stopped.
type load struct {
	*site
	client *world.Process
	stop   func()
	// orders is how many have been started. It may be read once the load has stopped.
	orders int
}

func (s *site) startLoad(client *world.Process) *load {
	ctx, cancel := context.WithCancel(s.Context())
	var wg sync.WaitGroup
	l := &load{site: s, client: client}
	l.stop = func() {
		cancel()
		wg.Wait()
	}
	s.Cleanup(l.stop)
	wg.Go(func() {
		slots := make(chan struct{}, mostOpen)
		for ; ctx.Err() == nil; l.orders++ {
			slots <- struct{}{}
			n := l.orders
			wg.Go(func() {
				defer func() { <-slots }()
				if err := l.place(n); err != nil && s.Context().Err() == nil {
					s.Errorf("%s: %v", orderID(n), err)
				}
			})
			time.Sleep(20 * time.Millisecond)
		}
	})
	return l
}

// place starts an order. Unless the order is held, it also pays and waits for the end.
func (l *load) place(n int) error {
	ctx, cancel := context.WithTimeout(l.Context(), l.Patience)
	defer cancel()
	run, err := taskhub.Start(ctx, l.client.Hub, Order, n, &taskhub.StartOptions{ID: orderID(n)})
	if err != nil || n%heldEvery == 0 {
		return err
	}
	// Some payments come before the order's timer has fired, and some after.
	time.Sleep(time.Duration(n%4) * 500 * time.Millisecond)
	if err := taskhub.Raise(ctx, l.client.Hub, orderID(n), Paid, payment, nil); err != nil {
		return err
	}
	_, err = run.Result(ctx)
	return err
}

// untilShared waits until just these two workers hold the partitions, in equal shares, and both have run more steps.
func (l *load) untilShared(first, second string) {
	l.Helper()
	l.Until(first+" and "+second+" share the partitions", func() bool {
		held := l.client.PartitionsByOwner()
		return held[first] == 2 && held[second] == 2
	})
	before := len(l.ledger())
	l.Until(first+" and "+second+" run steps", func() bool {
		steps := map[string]int{}
		for _, r := range l.ledger()[before:] {
			steps[r.worker]++
		}
		return steps[first] > 0 && steps[second] > 0 && steps[first]+steps[second] >= 2*mostOpen*stepsPerOrder
	})
}

// finish stops the load, pays the orders that were held, and checks all that the orders have done.
func (l *load) finish() {
	l.Helper()
	l.stop()
	for n := 0; n < l.orders; n += heldEvery {
		world.Raise(l.client, orderID(n), Paid, payment)
	}
	for n := range l.orders {
		result := world.Result(l.World, taskhub.Find(l.client.Hub, Order, orderID(n)))
		world.Same(l, "result of "+orderID(n), result, 8*n+4*payment)
		world.Same(l, "timers of "+orderID(n), len(l.client.Events(orderID(n), history.TimerFired)), 1)
	}
	l.client.UntilQuiet()
	world.Same(l, "total of the till", world.State(l.client, Till.Key("shop")), l.orders*payment)
	world.Same(l, "dead letters", l.client.AllDeadLetters(), nil)
	l.client.CheckHealthy()
}

// checkEachStepRanOnce allows no second run at all, since no worker has been killed. Others counts the steps of the
// instances that are not the load's.
func (l *load) checkEachStepRanOnce(others int) {
	l.Helper()
	firstRuns := map[string]stepRun{}
	beganOnReleased, crossed := map[string]bool{}, map[string]bool{}
	for _, r := range l.ledger() {
		if first, ranBefore := firstRuns[r.key]; ranBefore {
			l.Errorf("step %s of %s has run on %s, and again on %s", r.key, r.instance, first.worker, r.worker)
		}
		firstRuns[r.key] = r
		if strings.HasPrefix(r.worker, "old") {
			beganOnReleased[r.instance] = true
		} else if beganOnReleased[r.instance] {
			crossed[r.instance] = true
		}
	}
	world.Same(l, "steps with keys of their own", len(firstRuns), l.orders*stepsPerOrder+others)
	world.Same(l, "whether any order has run under both releases", len(crossed) > 0, true)
	l.Logf("%d orders and %d steps; %d orders ran under both releases", l.orders, len(firstRuns), len(crossed))
}
