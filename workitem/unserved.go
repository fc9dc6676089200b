package workitem

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
)

// Where the store sorts, no worker receives an activity that it lacks. So an activity that no worker has would wait
// unseen. It is told from one that only waits for its turn in this way:
//
//   - A worker that has room takes what it can run within a poll or two.
//   - A worker that has no room says on the board what it would take.
//
// Whatever has waited for longer, and is not on the board, is unserved. In the default queue that is a fault of a
// deploy, so one worker sweeps for it and has the instance stall. The pool of a named queue may be scaled to zero, so
// only an explanation of the instance looks there.

const (
	// busyCheck is how often, at most, a worker looks whether it is busy. Its note lasts for at least busyNoteLife.
	busyCheck    = 500 * time.Millisecond
	busyNoteLife = 20 * time.Second
	// sweepInterval is how often, at most, the default queue is swept, and sweepSlots bounds the work items of a sweep.
	sweepInterval = 2 * time.Second
	sweepSlots    = 128
)

// UnservedAfter returns how long a work item must have waited before it can count as unserved.
func UnservedAfter(hub *storage.Hub) time.Duration { return time.Second + 3*hub.Traits.MaxPollInterval }

// NoWorkerServes completes a sentence about an unserved activity.
func NoWorkerServes(q storage.Queue) string {
	name := cmp.Or(q.Name, storage.DefaultQueueName)
	return fmt.Sprintf("waits in queue %s, and no worker of that queue has it; start one with --queue %[1]s", name)
}

// announceWhileBusy keeps the worker's notes on the board fresh whenever it is busy, until ctx ends.
func (d *Dispatcher) announceWhileBusy(ctx context.Context) {
	hub := d.hub()
	interval := max(busyCheck, hub.Traits.MaxPollInterval)
	life := max(busyNoteLife, 4*interval)
	var announcedAt time.Time
	var announced []served
	for poll.Sleep(ctx, interval) == nil {
		if !d.isBusy() {
			continue
		}
		all := d.listServed()
		if time.Since(announcedAt) < life/2 && slices.Equal(all, announced) {
			continue
		}
		// After an error the next check tries again.
		if err := announce(ctx, hub, all, life); err == nil {
			announcedAt = time.Now()
			announced = all
		}
	}
}

// isBusy reports whether the worker may be leaving work items in a queue for want of room.
func (d *Dispatcher) isBusy() bool {
	sawBacklog := d.sawBacklog.Swap(false)
	if sawBacklog || d.budget.IsAwaited() {
		return true
	}
	for name, count := range d.inHand.all() {
		for _, queueName := range d.cfg.Code.Queues() {
			if capacity := d.capacity(storage.Named(queueName), name); capacity > 0 && count >= capacity {
				return true
			}
		}
	}
	return false
}

// served is an activity that a worker takes from a queue. The empty name stands for any activity.
type served struct {
	queue    storage.Queue
	activity string
}

func (d *Dispatcher) listServed() (all []served) {
	names := append(d.cfg.Code.Names(), "")
	slices.Sort(names)
	for _, queueName := range d.cfg.Code.Queues() {
		for _, name := range names {
			// An SDK's worker that claims every name may have answered that it lacks this one.
			if _, found := d.cfg.Code.Find(queueName, name, ""); found {
				all = append(all, served{storage.Named(queueName), name})
			}
		}
	}
	return all
}

func announce(ctx context.Context, hub *storage.Hub, all []served, life time.Duration) error {
	return maintenance.Update(ctx, hub, func(b *maintenance.Board) (changed bool) {
		now := hub.Now()
		b.Busy.Forget(now)
		for _, s := range all {
			// Another worker of the same pool may have just renewed the note.
			if !b.Busy.Has(s.queue, s.activity, now.Add(life*3/4)) {
				b.Busy.Note(s.queue, s.activity, now.Add(life))
				changed = true
			}
		}
		return changed
	})
}

// sweepUnserved sweeps the default queue until ctx ends, whenever this process holds the first partition.
func (d *Dispatcher) sweepUnserved(ctx, cleanup context.Context) {
	hub, client := d.hub(), d.cfg.Keeper.Client
	for hub.Traits.Sorts && poll.Sleep(ctx, max(sweepInterval, hub.Traits.MaxPollInterval)) == nil {
		if client.Reads(storage.Control(0)) {
			_ = d.sweep(ctx, cleanup) // The readers of the queues log a fault of the store.
		}
	}
}

func (d *Dispatcher) sweep(ctx, cleanup context.Context) error {
	hub, q := d.hub(), storage.WorkItems
	first, _, err := hub.Queues.Peek(ctx, q, "", 1)
	if err != nil || len(first) == 0 {
		return err
	}
	board, err := maintenance.Read(ctx, hub)
	if err != nil {
		return err
	}
	taken := board.Busy.In(q, hub.Now())
	for _, s := range d.listServed() {
		if s.queue == q {
			taken = append(taken, s.activity)
		}
	}
	if slices.Contains(taken, "") {
		return nil // Some worker receives every activity, and so finds out itself which it lacks.
	}
	filter := storage.Filter{Room: map[string]int{}, OtherRoom: sweepSlots, MinWait: UnservedAfter(hub)}
	for _, name := range taken {
		filter.Room[name] = 0
	}

	var leaving sync.WaitGroup
	defer leaving.Wait()
	return d.cfg.Keeper.ReadOnce(ctx, cleanup, q, queue.Receiver{
		Label:     "workitems",
		Budget:    poll.NewBudget(sweepSlots, InputBytes),
		WorkItems: sweepRoom{d, filter},
		Deliver: func(delivery *queue.Delivery) {
			leaving.Go(func() { d.leaveUnserved(d.newItem(cleanup, q, delivery)) })
		},
	})
}

func (d *Dispatcher) leaveUnserved(item *Item) {
	// A work item that is stored without its name passes every filter.
	if _, found := d.cfg.Code.Find(item.queue.Name, item.Message.Event.Name, ""); found {
		item.Release()
		return
	}
	item.unserved = true
	if item.AdmitAfterWait() {
		item.leaveAsNotRegistered()
	}
}

// sweepRoom lets a sweep receive what its filter lets through.
type sweepRoom struct {
	*Dispatcher
	filter storage.Filter
}

func (r sweepRoom) Filter() storage.Filter  { return r.filter }
func (sweepRoom) Wants(string) bool         { return false }
func (sweepRoom) TakesDirectly(string) bool { return false }
