package workitem

import (
	"maps"
	"slices"
	"sync"

	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/storage"
)

// Where the store sorts, a worker receives no more of an activity than it can begin. The rest stay in their line, for
// this worker or another, and hold up no other activity.

// inHandCounts counts, by name, the activities that a worker has received and is not done with.
type inHandCounts struct {
	mu     sync.Mutex
	byName map[string]int
}

func (c *inHandCounts) add(name string, by int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	lazy.Put(&c.byName, name, c.byName[name]+by)
	if c.byName[name] == 0 {
		delete(c.byName, name)
	}
}

func (c *inHandCounts) all() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.byName)
}

// capacity returns how many of an activity from a queue the worker can run at once.
func (d *Dispatcher) capacity(q storage.Queue, name string) int {
	capacity := d.cfg.Code.Capacity(q.Name, name)
	if limit, limited := d.cfg.Limits[name]; limited {
		return min(capacity, limit)
	}
	return capacity
}

// isCapped reports whether an activity reaches its capacity before the worker runs out of slots.
func (d *Dispatcher) isCapped(q storage.Queue, name string) bool {
	return d.capacity(q, name) < d.cfg.Slots
}

// noteDone has the worker receive again if the item has made room that its filters did not have.
func (d *Dispatcher) noteDone(item *Item) {
	name := item.Message.Event.Name
	d.inHand.add(name, -1)
	if !d.hub().Traits.Sorts || !d.isCapped(item.queue, name) {
		return
	}
	for _, served := range d.cfg.Code.Queues() {
		d.cfg.Keeper.Client.Nudge(storage.Named(served))
	}
}

// queueRoom is the room that a worker has for the work items of one queue.
type queueRoom struct {
	*Dispatcher
	queue storage.Queue
}

func (r queueRoom) Filter() storage.Filter {
	inHand := r.inHand.all()
	filter := storage.Filter{Room: map[string]int{}, OtherRoom: r.capacity(r.queue, "")}
	names := slices.AppendSeq(r.cfg.Code.Names(), maps.Keys(inHand))
	names = slices.AppendSeq(names, maps.Keys(r.cfg.Limits))
	for _, name := range names {
		capacity := r.capacity(r.queue, name)
		switch {
		case capacity >= r.cfg.Slots:
			filter.Room[name] = capacity
		case capacity > 0 && r.cfg.Runner.WhyStuck(name, capacity) != "":
			// No room will come, and only a work item that is received can have its status say so.
			filter.Room[name] = r.cfg.Slots
		default:
			filter.Room[name] = max(capacity-inHand[name], 0)
		}
	}
	return filter
}

func (r queueRoom) Wants(name string) bool {
	_, found := r.cfg.Code.Find(r.queue.Name, name, "")
	return found && r.cfg.Runner.CanBegin()
}

// TakesDirectly is false for an activity that only the filter can keep within its capacity.
func (r queueRoom) TakesDirectly(name string) bool {
	needsFilter := r.hub().Traits.Sorts && r.isCapped(r.queue, name)
	return r.Wants(name) && !needsFilter
}
