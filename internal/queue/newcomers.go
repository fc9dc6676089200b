package queue

import (
	"context"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
)

// A control queue goes by age, and all instances share a worker's budget. So a flood of messages to one instance would
// hold up every other. While the budget is full or the queue has a backlog, the instances that are not crowded have two
// more ways in, each with a small budget of its own:
//
//   - A message from this process is still handed over in memory (local.go).
//   - The reader also looks at the end of the queue, and takes the first messages of the receivers that it finds there.
//     This needs a store that sorts.

// ControlReceiver has the room for instances that are not crowded.
type ControlReceiver struct {
	Spare, Newcomers *poll.Budget
	// IsCrowded reports whether an instance has so many messages in hand that it must wait for its turn in the queue.
	IsCrowded func(instanceID string) bool
}

const (
	// A look for newcomers takes up to newcomerMessages of each. It finds up to newcomersPerWindow in each of the
	// windows that the store looks at.
	newcomersPerWindow = 8
	newcomerMessages   = 4
	// The pause between two looks doubles, within these bounds, while they find nothing.
	firstNewcomerPause   = 5 * time.Millisecond
	longestNewcomerPause = 80 * time.Millisecond
)

// newcomerPace says when a reader looks for newcomers.
type newcomerPace struct {
	lastLook time.Time
	// emptyLooks counts the looks in a row that have found nothing.
	emptyLooks int
}

func (p *newcomerPace) pause() time.Duration {
	return poll.Doubled(firstNewcomerPause, p.emptyLooks, longestNewcomerPause)
}

// overtakesBacklog reports whether the room is in one of the budgets for instances that are not crowded.
func (res reservation) overtakesBacklog() bool { return res.budget != res.reader.budget }

func (r *reader) looksForNewcomers() bool {
	return r.receiver.Control != nil && r.keeper.Client.Hub.Traits.Sorts
}

// takeSlots waits for room for a receive. It gives up, and takes no slot, when it is time to look for newcomers.
func (r *reader) takeSlots(ctx context.Context) (int, error) {
	batch := r.batchSize()
	if !r.looksForNewcomers() {
		return r.budget.Take(ctx, batch)
	}
	untilLook, cancel := context.WithTimeout(ctx, r.newcomers.pause())
	defer cancel()
	slots, _ := r.budget.Take(untilLook, batch) // The only error is the end of a context.
	if slots > 0 {
		return slots, nil
	}
	return 0, ctx.Err()
}

// receiveNewcomers looks at the end of the queue, unless it has just done so.
func (r *reader) receiveNewcomers(ctx, cleanup context.Context) error {
	pace, fair, queues := &r.newcomers, r.receiver.Control, r.keeper.Client.Hub.Queues
	if time.Since(pace.lastLook) < pace.pause() {
		return nil
	}
	pace.lastLook = time.Now()
	pace.emptyLooks++
	found, err := queues.Newcomers(ctx, r.queue, r.lock(), newcomersPerWindow)
	if err != nil {
		return err
	}
	var groups []string
	for _, group := range found {
		if !slices.Contains(groups, group) && !fair.IsCrowded(group) {
			groups = append(groups, group)
		}
	}
	if len(groups) == 0 {
		return nil
	}

	pace.emptyLooks = 0
	slots := fair.Newcomers.TakeFree(len(groups) * newcomerMessages)
	groups = groups[:slots/newcomerMessages]
	_, err = reservation{r, fair.Newcomers}.fill(ctx, cleanup, slots, func(lock storage.Lock) ([]storage.Item, error) {
		if len(groups) == 0 {
			return nil, nil
		}
		return queues.ReceiveGroups(ctx, r.queue, lock, groups, newcomerMessages)
	})
	return err
}
