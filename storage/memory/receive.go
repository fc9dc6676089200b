package memory

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

func (h queues) Receive(
	ctx context.Context, q storage.Queue, lock storage.Lock, limit int, filter storage.Filter,
) ([]storage.Item, error) {
	return h.lockChosen(ctx, lock, func(now time.Time) []*message {
		if q.IsControl() {
			return h.queue(q).ordered.firstAvailable(lock, now, limit)
		}
		return h.queue(q).chooseFromLines(filter, now, limit)
	})
}

func (h queues) ReceiveGroups(
	ctx context.Context, q storage.Queue, lock storage.Lock, groups []string, limitEach int,
) ([]storage.Item, error) {
	return h.lockChosen(ctx, lock, func(now time.Time) (chosen []*message) {
		for _, group := range groups {
			chosen = append(chosen, h.queue(q).byGroup[group].firstAvailable(lock, now, limitEach)...)
		}
		return chosen
	})
}

func (h queues) lockChosen(
	ctx context.Context, lock storage.Lock, choose func(now time.Time) []*message,
) (items []storage.Item, err error) {
	err = h.do(ctx, func() error {
		for _, m := range choose(time.Now()) {
			m.Deliveries++
			items = append(items, h.lock(m, lock))
		}
		return nil
	})
	return items, err
}

// firstAvailable is for control messages that are sorted by due time.
func (s sorted) firstAvailable(lock storage.Lock, now time.Time, limit int) (first []*message) {
	for _, m := range s {
		if len(first) == limit || m.isDelayed(now) {
			break
		}
		if m.isAvailableTo(lock, now) {
			first = append(first, m)
		}
	}
	return first
}

func (q *queue) chooseFromLines(filter storage.Filter, now time.Time, limit int) []*message {
	var lines [][]storage.Candidate[*message]
	for activity, messages := range q.byActivity {
		var line []storage.Candidate[*message]
		room := filter.RoomFor(activity, limit)
		for _, m := range messages {
			if len(line) == room {
				break
			}
			if m.isWaiting(now) && now.Sub(m.sent) >= filter.MinWait {
				line = append(line, storage.Candidate[*message]{Ref: m, Activity: activity, Priority: m.priority})
			}
		}
		lines = append(lines, line)
	}
	return storage.Choose(lines, filter.After, limit)
}

// Newcomers has the messages that were last sent and those that last came due in one list.
func (h queues) Newcomers(
	ctx context.Context, q storage.Queue, lock storage.Lock, limit int,
) (groups []string, err error) {
	err = h.do(ctx, func() error {
		now := time.Now()
		all := h.queue(q)
		dueCount := sort.Search(len(all.ordered), func(i int) bool { return all.ordered[i].isDelayed(now) })
		latest := slices.Clone(all.ordered[max(dueCount-storage.NewcomerWindow, 0):dueCount])
		slices.Reverse(latest)
		urgent := all.urgent[:min(len(all.urgent), storage.NewcomerWindow)]
		groups = append(urgent.firstGroups(lock, now, limit), latest.firstGroups(lock, now, limit)...)
		return nil
	})
	return groups, err
}

func (s sorted) firstGroups(lock storage.Lock, now time.Time, limit int) (groups []string) {
	for _, m := range s {
		isNew := m.group != "" && !slices.Contains(groups, m.group)
		if isNew && len(groups) < limit && m.isAvailableTo(lock, now) {
			groups = append(groups, m.group)
		}
	}
	return groups
}

func (h queues) CountAhead(ctx context.Context, item storage.Item) (ahead int, err error) {
	err = h.do(ctx, func() error {
		q := h.queue(item.Queue)
		own := q.byKey[item.Key]
		if own == nil {
			return nil
		}
		for _, m := range q.byActivity[own.activity] {
			if inLine(m, own) < 0 && m.isWaiting(time.Now()) {
				ahead++
			}
		}
		return nil
	})
	return ahead, err
}
