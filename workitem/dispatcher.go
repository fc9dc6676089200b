package workitem

import (
	"context"
	"sync"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
)

// InputBytes bounds the inputs of the activities that a worker holds at a time.
const InputBytes = 256 << 20

// Runner is the part of a worker that has users' code.
type Runner interface {
	// Find returns the code of an activity.
	Find(name, version string) (executor.Activity, bool)
	// Wants reports whether the runner would begin an activity of this name just now.
	Wants(name string) bool
	// IsCalledOff reads the instance of an activity, and reports whether that has called the activity off.
	IsCalledOff(m history.Message) (bool, error)
	// WhyStuck says for a person why none of so many slots for a name will come free, or returns "".
	WhyStuck(name string, slots int) string
	// Run runs an activity. It finishes the item or gives it back, exactly once.
	Run(activity executor.Activity, item *Item)
}

// Config sets up a [Dispatcher].
type Config struct {
	Keeper   *queue.LockKeeper
	Runner   Runner
	WorkerID string
	Log      *zap.Logger
	// Slots bounds the activities that run at once, and Limits those of some names.
	Slots  int
	Limits map[string]int
}

// Dispatcher receives the work items of one worker. It takes only as many as the worker can run at once, so that the
// rest stay free for other workers.
type Dispatcher struct {
	cfg     Config
	budget  *poll.Budget
	limits  map[string]activityLimit
	running sync.WaitGroup
}

// NewDispatcher returns a dispatcher that does not receive yet.
func NewDispatcher(cfg Config) *Dispatcher {
	return &Dispatcher{
		cfg:    cfg,
		budget: poll.NewBudget(cfg.Slots, InputBytes),
		limits: newActivityLimits(cfg.Limits, cfg.Slots),
	}
}

// Receive dispatches work items, each on its own goroutine, until the receiving context ends. Items that wait for their
// turn are given back when the waiting context ends. Outcomes are stored under the cleanup context.
func (d *Dispatcher) Receive(receiving, waiting, cleanup context.Context) {
	d.cfg.Keeper.Read(receiving, cleanup, storage.WorkItems, queue.Receiver{
		Label:  "workitems",
		Budget: d.budget,
		Shared: true,
		Wants:  d.cfg.Runner.Wants,
		Deliver: func(delivery *queue.Delivery) {
			item := &Item{Message: delivery.Message, cfg: &d.cfg, delivery: delivery, cleanup: cleanup}
			d.running.Go(func() { d.dispatch(waiting, item) })
		},
	})
}

// Wait returns when every item that was received has been run or given back.
func (d *Dispatcher) Wait() { d.running.Wait() }

// dispatch has the runner run an activity, unless that is called off or cannot run here.
func (d *Dispatcher) dispatch(ctx context.Context, item *Item) {
	// An activity that was handed over in memory needs no read of its instance, since its commit has just been made.
	hasWaited := !item.delivery.JustSent
	if !item.admit(hasWaited) {
		return
	}
	name := item.Message.Event.Name
	activity, found := d.cfg.Runner.Find(name, item.Message.Event.Version)
	if !found {
		item.leaveAsNotRegistered()
		return
	}
	if item.delivery.IsPoison() {
		item.setAsideAsPoison()
		return
	}

	limit := d.limits[name]
	entered, waitedAtLimit := limit.enter(ctx)
	if !entered {
		d.leaveAtLimit(item, limit)
		return
	}
	defer limit.leave()
	if waitedAtLimit && !item.AdmitAfterWait() {
		return
	}

	done, err := d.cfg.Keeper.Isolate(ctx, item.delivery)
	if err != nil {
		item.Release()
		return
	}
	defer done()
	d.cfg.Runner.Run(activity, item)
}

// leaveAtLimit gives back an activity that its limit holds back. If no slot will come free, the status says so.
func (d *Dispatcher) leaveAtLimit(item *Item, limit activityLimit) {
	if problem := d.cfg.Runner.WhyStuck(item.Message.Event.Name, limit.slots()); problem != "" {
		item.Stall(problem)
		return
	}
	item.RetryLater()
}
