package workitem

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
)

// InputBytes bounds the inputs of the activities that a worker holds at a time.
const InputBytes = 256 << 20

// Runner is the part of a worker that runs users' code.
type Runner interface {
	// CanBegin reports whether the runner would begin any activity just now.
	CanBegin() bool
	// IsCalledOff reads the instance of an activity, and reports whether that has called the activity off.
	IsCalledOff(m history.Message) (bool, error)
	// HasPlace reads the record of an activity's limit, and reports whether that still lists the activity's place.
	HasPlace(m history.Message) (bool, error)
	// WhyStuck says for a person why none of so many slots for a name will come free, or returns "".
	WhyStuck(name string, slots int) string
	// RequireLatestFormat moves the hub to the latest format version. A refusal matches limit.ErrInvalid.
	RequireLatestFormat(ctx context.Context) error
	// Run runs an activity. It finishes the item or gives it back, exactly once.
	Run(activity executor.Activity, item *Item)
}

// Config sets up a [Dispatcher].
type Config struct {
	Keeper   *queue.LockKeeper
	Code     executor.Activities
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
	inHand  inHandCounts
	running sync.WaitGroup
	// queuesChanged says that the code may serve other queues than those that are being read.
	queuesChanged poll.Signal
	// sawBacklog says that a work item which had waited for long has been received since the last look at this field.
	sawBacklog atomic.Bool
}

// NewDispatcher returns a dispatcher that does not receive yet.
func NewDispatcher(cfg Config) *Dispatcher {
	return &Dispatcher{
		cfg:           cfg,
		budget:        poll.NewBudget(cfg.Slots, InputBytes),
		limits:        newActivityLimits(cfg.Limits, cfg.Slots),
		queuesChanged: poll.NewSignal(),
	}
}

func (d *Dispatcher) hub() *storage.Hub { return d.cfg.Keeper.Client.Hub }

// NoteQueuesChanged has the dispatcher ask the code again which queues it serves.
func (d *Dispatcher) NoteQueuesChanged() { d.queuesChanged.Give() }

// Receive dispatches work items, each on its own goroutine, until the receiving context ends. Items that wait for their
// turn are given back when the waiting context ends. Outcomes are stored under the cleanup context.
func (d *Dispatcher) Receive(receiving, waiting, cleanup context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { d.announceWhileBusy(receiving) })
	loops.Go(func() { d.sweepUnserved(receiving, cleanup) })

	stopByQueue := map[string]context.CancelFunc{}
	for receiving.Err() == nil {
		served := d.cfg.Code.Queues()
		for name, stop := range stopByQueue {
			if !slices.Contains(served, name) {
				stop()
				delete(stopByQueue, name)
			}
		}
		for _, name := range served {
			if stopByQueue[name] == nil {
				reading, stop := context.WithCancel(receiving)
				stopByQueue[name] = stop
				loops.Go(func() { d.read(reading, waiting, cleanup, storage.Named(name)) })
			}
		}
		select {
		case <-d.queuesChanged:
		case <-receiving.Done():
		}
	}
}

// read receives from one queue. All the queues share the worker's slots.
func (d *Dispatcher) read(reading, waiting, cleanup context.Context, q storage.Queue) {
	d.cfg.Keeper.Read(reading, cleanup, q, queue.Receiver{
		Label:     "workitems",
		Budget:    d.budget,
		WorkItems: queueRoom{d, q},
		Deliver: func(delivery *queue.Delivery) {
			item := d.newItem(cleanup, q, delivery)
			// An item that has been put back is old for another reason.
			if !delivery.JustSent && delivery.Tries == 0 && item.age() >= UnservedAfter(d.hub())/2 {
				d.sawBacklog.Store(true)
			}
			d.inHand.add(item.Message.Event.Name, 1)
			d.running.Go(func() {
				defer d.noteDone(item)
				d.dispatch(waiting, item)
			})
		},
	})
}

func (d *Dispatcher) newItem(cleanup context.Context, q storage.Queue, delivery *queue.Delivery) *Item {
	return &Item{Message: delivery.Message, cfg: &d.cfg, delivery: delivery, queue: q, cleanup: cleanup}
}

// Wait returns when every item that was received has been run or given back.
func (d *Dispatcher) Wait() { d.running.Wait() }

// dispatch has the runner run an activity, unless that is called off or cannot run here.
func (d *Dispatcher) dispatch(ctx context.Context, item *Item) {
	// An activity that its instance has handed over in memory needs no read of that instance, since the commit has just
	// been made.
	e := &item.Message.Event
	hasWaited := !item.delivery.JustSent || e.Place != nil
	if !item.admit(hasWaited) {
		return
	}
	if err := item.delivery.Undecoded; err != nil {
		item.leaveForKey(err)
		return
	}
	activity, found := d.cfg.Code.Find(item.queue.Name, e.Name, e.Version)
	if !found {
		item.leaveAsNotRegistered()
		return
	}
	if item.delivery.IsPoison() {
		item.setAsideAsPoison()
		return
	}
	if !item.admitByPlace() || !item.readLeftOutTags() {
		return
	}

	limit := d.limits[e.Name]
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
