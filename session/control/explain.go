package control

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/progress"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
	"github.com/taskhub-go/durable/workitem"
)

// maxExplained bounds each of four things that an explanation looks up: children and entities, keys of limits, the
// places of activities in their queues, and their progress.
const maxExplained = 20

// Explain returns what an instance is waiting for. It fails with outcome.ErrNotFound.
func Explain(ctx context.Context, s *commit.Store, id string) ([]tracking.Wait, error) {
	r, err := s.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	if !r.Exists() {
		return nil, outcome.ErrNoInstance
	}
	// What the rest adds is only a help, so it ignores errors.
	waits := r.Waits(s.Hub.Now())
	explainOthers(ctx, s, id, waits)
	explainLimits(ctx, s, waits)
	explainQueues(ctx, s, r.Address(), waits)
	explainProgress(ctx, s, waits)

	var explained []tracking.Wait
	for _, wait := range waits {
		explained = append(explained, wait.Wait)
	}
	return explained, nil
}

// explainOthers adds to each wait what holds up its child or its entity.
func explainOthers(ctx context.Context, s *commit.Store, waiterID string, waits []instance.Wait) {
	reads := 0
	for i := range waits {
		wait := &waits[i]
		if wait.InstanceID == "" || reads == maxExplained {
			continue
		}
		reads++
		other, err := s.LoadHead(ctx, wait.InstanceID)
		if err != nil {
			continue
		}
		wait.Stalled = other.Instance().Stalled
		// The waiter's own lock does not hold up its operations.
		holder, _ := other.LockHolder()
		if wait.For == tracking.ForLock || holder.InstanceID != waiterID {
			wait.Holder = holder.InstanceID
		}
		if other.IsWaitingForPlace() {
			wait.PlaceID = other.OwnPlaceID()
			wait.LimitKey = other.Instance().Limit
		}
	}
}

// explainProgress adds what the activities have reported.
func explainProgress(ctx context.Context, s *commit.Store, waits []instance.Wait) {
	reads := 0
	for i := range waits {
		if wait := &waits[i]; wait.ProgressName != "" && reads < maxExplained {
			reads++
			wait.Progress = readProgress(ctx, s, wait.ProgressName)
		}
	}
}

// readProgress gives a placeholder, without a time, for progress whose key is missing.
func readProgress(ctx context.Context, s *commit.Store, name string) *tracking.Progress {
	reported, err := progress.Load(ctx, s.Hub.Blobs, name)
	if placeholder, wanted := codec.Placeholder(ctx, err); wanted {
		value, _ := json.Marshal(placeholder.Text()) // Text always encodes.
		return &tracking.Progress{Value: value}
	}
	return reported
}

// explainLimits turns the waits whose requests are in the line of a limit into waits for that limit.
func explainLimits(ctx context.Context, s *commit.Store, waits []instance.Wait) {
	byKey := map[history.LimitKey][]*instance.Wait{}
	for i := range waits {
		key := waits[i].LimitKey
		if key != nil && (len(byKey) < maxExplained || byKey[*key] != nil) {
			byKey[*key] = append(byKey[*key], &waits[i])
		}
	}
	if len(byKey) == 0 {
		return
	}
	board, _ := maintenance.Read(ctx, s.Hub) // Without the board, only the end of a rate's period is missing.
	for key, own := range byKey {
		record, err := s.Load(ctx, flow.RecordID(&key))
		if err != nil {
			continue
		}
		rateUsedUpUntil := record.RateUsedUpUntil(board.Limits[key.Name].InForce(), s.Hub.Now())
		showLine(own, record.Record, rateUsedUpUntil)
	}
}

// showLine fills in those of the waits under one key that are in the line of the key's record.
func showLine(waits []*instance.Wait, record *instance.Record, rateUsedUpUntil time.Time) {
	order := record.WaitingOrder()
	holder := record.LongestHolder()
	for _, wait := range waits {
		ahead, isInLine := order[wait.PlaceID]
		if !isInLine {
			continue
		}
		if wait.For != tracking.ForChild {
			wait.For = tracking.ForLimit
		}
		wait.Limit = wait.LimitKey.Name
		wait.Key = wait.LimitKey.Key
		wait.Ahead = ahead
		wait.Holder = holder
		wait.RateUsedUpUntil = rateUsedUpUntil
		if record.IsLimitUndefined() {
			wait.Stalled = "nobody has defined the limit; register it on a worker, or give it a bound with limit set"
		}
	}
}

// explainQueues adds to the waits for activities where those stand in their queues.
func explainQueues(ctx context.Context, s *commit.Store, waiter history.Address, waits []instance.Wait) {
	byQueue := map[string]map[int]*instance.Wait{} // The inner keys are steps.
	for i := range waits {
		if wait := &waits[i]; wait.For == tracking.ForActivity {
			own := byQueue[wait.Queue]
			lazy.Put(&own, wait.Step, wait)
			byQueue[wait.Queue] = own
		}
	}
	for name, own := range byQueue {
		q := storage.Named(name)
		unserved := findWaiting(ctx, s, q, waiter, own)
		// For the default queue, the status of the instance says what no worker serves.
		if q != storage.WorkItems && len(unserved) > 0 {
			showUnserved(ctx, s, q, own, unserved)
		}
	}
}

// findWaiting fills in the waits, by step, whose activities lie in a queue. It returns the names of the activities that
// have lain there for longer than a worker with room would leave them.
func findWaiting(
	ctx context.Context, s *commit.Store, q storage.Queue, waiter history.Address, waits map[int]*instance.Wait,
) (overdue map[string]bool) {
	isOverdue := func(since time.Time) bool { return s.Hub.Now().Sub(since) >= workitem.UnservedAfter(s.Hub) }
	if !s.Hub.Traits.Sorts {
		// This store shows only the first messages of a queue, which must stand for the rest.
		if q == storage.WorkItems {
			return nil
		}
		gauge, _ := s.Hub.Queues.Gauge(ctx, q)
		for _, wait := range waits {
			if gauge.Oldest >= workitem.UnservedAfter(s.Hub) && isOverdue(wait.Since) {
				lazy.Put(&overdue, wait.Name, true)
			}
		}
		return overdue
	}

	found, _ := s.Queues.FirstWaiting(ctx, q, waiter.InstanceID)
	for i, waiting := range found {
		m := waiting.Message()
		wait := waits[m.Event.Step]
		if wait == nil || m.To.ExecutionID != waiter.ExecutionID {
			continue
		}
		if isOverdue(m.Event.Time) {
			lazy.Put(&overdue, wait.Name, true)
		}
		if i < maxExplained {
			wait.Queue = cmp.Or(q.Name, storage.DefaultQueueName)
			wait.Ahead, _ = s.Queues.CountAhead(ctx, waiting)
		}
	}
	return overdue
}

// showUnserved marks the waits for overdue activities, unless a busy worker serves those.
func showUnserved(
	ctx context.Context, s *commit.Store, q storage.Queue, waits map[int]*instance.Wait, overdue map[string]bool,
) {
	board, err := maintenance.Read(ctx, s.Hub)
	if err != nil {
		return
	}
	for _, wait := range waits {
		if overdue[wait.Name] && !board.Busy.Has(q, wait.Name, s.Hub.Now()) {
			wait.Stalled = "it " + workitem.NoWorkerServes(q)
		}
	}
}
