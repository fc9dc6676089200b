package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// bulkSlots bounds the instances that all the bulk calls of a hub work on at once. It is enough to fill a group commit.
const bulkSlots = 32

// slotPool has an entry for each instance that a bulk call is working on. No call holds a slot while it runs a callback
// of its caller, which may be slow.
type slotPool chan struct{}

func (p slotPool) take(ctx context.Context) error {
	select {
	case p <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// tryTake takes a slot if one is free.
func (p slotPool) tryTake() bool {
	select {
	case p <- struct{}{}:
		return true
	default:
		return false
	}
}

func (p slotPool) free() { <-p }

// pageAction does something to the instances of a page, and rowAction to one instance. Each calls count for every
// instance that it is to be credited with.
type (
	pageAction func(ctx context.Context, rows []tracking.Row, count func(id string)) error
	rowAction  func(ctx context.Context, row tracking.Row, count func(id string)) error
)

// confirmedIDs lets the command line keep a change to the instances that a person has confirmed. Nil stands for all.
type confirmedIDs = inside.Box[map[string]bool]

// isConfirmed reports whether a call may change an instance.
func isConfirmed(confirmed *confirmedIDs, id string) bool {
	only := *inside.Of(confirmed)
	return only == nil || only[id]
}

// onlyConfirmed returns an action that passes over the other instances.
func (action pageAction) onlyConfirmed(confirmed *confirmedIDs) pageAction {
	return func(ctx context.Context, rows []tracking.Row, count func(id string)) error {
		isOther := func(row tracking.Row) bool { return !isConfirmed(confirmed, row.Instance.ID) }
		return action(ctx, slices.DeleteFunc(slices.Clone(rows), isOther), count)
	}
}

// forEachPage does something to each page of a query. For each instance that is counted it calls onCounted, unless that
// is nil, on the caller's goroutine. It returns the count, also with an error.
//
// An instance that cannot be read does not keep it from the others, and is reported at the end.
func (h *Hub) forEachPage(
	ctx context.Context, q tracking.Query, token string, onCounted func(id string), action pageAction,
) (count int, _ error) {
	var damage error
	for page := range h.pages(ctx, q, token, limit.PageSize) {
		if page.err != nil {
			return count, page.at.interrupt(page.err)
		}
		var err error
		counted := make(chan string, len(page.rows))
		go func() {
			defer close(counted)
			err = action(ctx, page.rows, func(id string) { counted <- id })
		}()
		for id := range counted {
			count++
			if onCounted != nil {
				onCounted(id)
			}
		}
		if errors.Is(err, tracking.ErrCorrupt) {
			damage = cmp.Or(damage, fmt.Errorf("%w; those that can be read are done, and doctor names the rest", err))
		} else if err != nil {
			return count, page.at.interrupt(err)
		}
	}
	return count, damage
}

// forEachRow does something to several rows at a time. After a failure it starts no more, but lets those under way
// finish, so that the count is true. An instance that cannot be read is no such failure, and is reported last.
func (h *Hub) forEachRow(ctx context.Context, rows []tracking.Row, count func(id string), action rowAction) error {
	group, healthy := errgroup.WithContext(ctx)
	damage := make([]error, len(rows))
	var stopped error
	for i, row := range rows {
		stopped = healthy.Err()
		if stopped == nil {
			stopped = h.slots.take(healthy)
		}
		if stopped != nil {
			break
		}
		group.Go(func() error {
			var counted []string
			err := action(ctx, row, func(id string) { counted = append(counted, id) })
			h.slots.free()
			for _, id := range counted {
				count(id)
			}
			if errors.Is(err, tracking.ErrCorrupt) {
				damage[i] = err
				return nil
			}
			return err
		})
	}
	failure := group.Wait()
	return cmp.Or(failure, stopped, cmp.Or(damage...))
}

// countMatches is the action of a dry run. It counts the instances that match.
func (h *Hub) countMatches(matches func(tracking.Instance) bool) pageAction {
	return func(ctx context.Context, rows []tracking.Row, count func(string)) error {
		for _, row := range rows {
			e, err := h.exportRow(ctx, row, ExportOptions{OmitPayloads: true})
			if err != nil {
				return err
			}
			if e.Instance.Status != "" && matches(e.Instance) {
				count(e.Instance.ID)
			}
		}
		return nil
	}
}
