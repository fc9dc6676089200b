package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/tracking"
)

// BoundLag is how long a worker may go by the bound of a limit after that has been changed.
const BoundLag = 500 * time.Millisecond

// wakeOverdueAfter is how long whoever has changed a limit has to wake its keys, before a worker does that.
const wakeOverdueAfter = 3 * time.Second

// ChangeLimits edits the stored settings of limits. Change returns the names of the limits that may now let more
// through, and may be called more than once. ChangeLimits returns once every worker goes by the new bounds.
func ChangeLimits(
	ctx context.Context, s *commit.Store, change func(settings map[string]flow.Setting) (names []string),
) error {
	if err := s.RequireLatestFormat(ctx); err != nil {
		return err
	}
	var names []string
	tooMany := false
	changedAt := s.Hub.Now()
	err := maintenance.Update(ctx, s.Hub, func(b *maintenance.Board) bool {
		if b.Limits == nil {
			b.Limits = map[string]flow.Setting{}
		}
		names = change(b.Limits)
		for _, name := range names {
			setting := b.Limits[name]
			setting.WakeOwedSince = changedAt
			b.Limits[name] = setting
		}
		maps.DeleteFunc(b.Limits, func(_ string, setting flow.Setting) bool { return setting.InForce() == nil })
		tooMany = len(b.Limits) > limit.Limits
		return len(names) > 0 && !tooMany
	})
	if err != nil || len(names) == 0 {
		return err
	}
	if tooMany {
		return limit.Refuse(fmt.Sprintf("a hub can have %d limits; give one limit many keys instead", limit.Limits))
	}
	owed := map[string]time.Time{}
	for _, name := range names {
		owed[name] = changedAt
	}
	return wakeChanged(ctx, s, owed)
}

// FinishLimitChanges wakes the keys of those limits on a board whose change was cut off.
func FinishLimitChanges(ctx context.Context, s *commit.Store, settings map[string]flow.Setting) error {
	owed := map[string]time.Time{}
	for name, setting := range settings {
		if since := setting.WakeOwedSince; !since.IsZero() && s.Hub.Now().Sub(since).Abs() >= wakeOverdueAfter {
			owed[name] = since
		}
	}
	if len(owed) == 0 {
		return nil
	}
	return wakeChanged(ctx, s, owed)
}

// wakeChanged wakes the keys of limits, and notes that on the board. It is given the time of each limit's change.
func wakeChanged(ctx context.Context, s *commit.Store, changedAt map[string]time.Time) error {
	// Otherwise a record could take the turn for its Wake under the old bound.
	if err := poll.Sleep(ctx, BoundLag); err != nil {
		return err
	}
	for name := range changedAt {
		if err := wakeKeysOf(ctx, s, name); err != nil {
			return err
		}
	}
	return maintenance.Update(ctx, s.Hub, func(b *maintenance.Board) (changed bool) {
		for name, at := range changedAt {
			if setting := b.Limits[name]; setting.WakeOwedSince.Equal(at) {
				setting.WakeOwedSince = time.Time{}
				b.Limits[name] = setting
				changed = true
			}
		}
		return changed
	})
}

func wakeKeysOf(ctx context.Context, s *commit.Store, limitName string) error {
	return eachLimitPage(ctx, s, flow.RecordsOf(limitName), func(rows []tracking.Row) error {
		recordIDs := make([]string, len(rows))
		for i, row := range rows {
			recordIDs[i] = row.Instance.ID
		}
		return WakeLimit(ctx, s, recordIDs...)
	})
}

// WakeLimit has the records of some keys take a turn.
func WakeLimit(ctx context.Context, s *commit.Store, recordIDs ...string) error {
	wakes := make([]queue.Routed, len(recordIDs))
	for i, id := range recordIDs {
		wakes[i] = controlqueue.Route(s.Hub, history.Message{
			ID:    ids.New(),
			To:    history.Address{InstanceID: id},
			Event: history.Event{Kind: history.Wake, Time: s.Hub.Now()},
		})
	}
	return s.Queues.Send(ctx, wakes...)
}

// EachLimitUse calls visit for each key of each limit whose record is live.
func EachLimitUse(ctx context.Context, s *commit.Store, visit func(limitName string, use flow.Use)) error {
	return eachLimitPage(ctx, s, flow.RecordPrefix, func(rows []tracking.Row) error {
		for _, row := range rows {
			text := row.Instance.Input
			err := s.Large.Resolve(ctx, &text)
			if err != nil && !errors.Is(err, storage.ErrNoBlob) {
				return err
			}
			// A row without its use is being written, or is damaged. The doctor finds the latter.
			var use flow.Use
			if json.Unmarshal([]byte(text.Text()), &use) == nil {
				visit(row.Instance.Name, use)
			}
		}
		return nil
	})
}

// eachLimitPage passes on the rows of the live records whose IDs have a prefix, a page at a time.
func eachLimitPage(ctx context.Context, s *commit.Store, prefix string, handle func([]tracking.Row) error) error {
	q := tracking.Query{IDPrefix: prefix, Statuses: []history.Status{history.Running}}
	token := ""
	for {
		page, err := s.Hub.Instances().Rows(codec.WithPlaceholders(ctx), q, token, limit.PageSize)
		if err == nil && len(page.Rows) > 0 {
			err = handle(page.Rows)
		}
		if err != nil || page.Next == "" {
			return err
		}
		token = page.Next
	}
}
