package storage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// Queue names a queue of a hub. The zero Queue is the first control queue.
type Queue struct {
	// Number is the partition of a control queue, and -1 for the default queue of work items. For a named queue it is
	// less, and derives from the name. It is stored.
	Number int64
	// Name is set on a named queue of work items.
	Name string
}

// WorkItems is the queue of the activities that name no other.
var WorkItems = Queue{Number: -1}

// DefaultQueueName is what users call [WorkItems].
const DefaultQueueName = "default"

// Control returns the control queue of a partition.
func Control(partition int) Queue { return Queue{Number: int64(partition)} }

// Named returns the queue of work items that has a name. The empty name stands for the default queue.
func Named(name string) Queue {
	if name == "" || name == DefaultQueueName {
		return WorkItems
	}
	const firstNamed = -2
	return Queue{Number: firstNamed - int64(DigestOf(name)>>2), Name: name}
}

// IsControl reports whether the queue is that of a partition. Every other queue holds work items.
func (q Queue) IsControl() bool { return q.Number >= 0 }

func (q Queue) String() string {
	switch {
	case q.IsControl():
		return fmt.Sprintf("control-%02d", q.Number)
	case q.Name == "":
		return "workitems"
	default:
		return "workitems-" + q.Name
	}
}

// SortedByName sorts named queues in place, and returns them.
func SortedByName(named []Queue) []Queue {
	slices.SortFunc(named, func(a, b Queue) int { return cmp.Compare(a.Name, b.Name) })
	return named
}

// FixedQueues returns the queues that a hub is created with: the default queue of work items, and the control queues.
func (i Info) FixedQueues() []Queue {
	all := []Queue{WorkItems}
	for partition := range i.Partitions {
		all = append(all, Control(partition))
	}
	return all
}

// WorkItemQueues returns the default queue of work items, and then the named ones.
func (h *Hub) WorkItemQueues(ctx context.Context) ([]Queue, error) {
	named, err := h.Queues.List(ctx)
	return append([]Queue{WorkItems}, named...), err
}

// AllQueues returns the queues of work items, and then the control queues.
func (h *Hub) AllQueues(ctx context.Context) ([]Queue, error) {
	named, err := h.Queues.List(ctx)
	return append(named, h.FixedQueues()...), err
}
