package taskhub

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/task"
)

// LimitInfo is one of a hub's limits, with its use.
type LimitInfo struct {
	Name task.Limit
	// Bound is the one in force. It is nil if nobody has defined the limit, and all that is under it then waits.
	Bound *task.Bound
	// Overridden says that Bound is from [Hub.SetLimit]. Declared is the one in the code, or nil.
	Overridden bool
	Declared   *task.Bound
	// Keys counts the keys that have a place in use or something waiting. InUse and Waiting are over all of those.
	Keys, InUse, Waiting int
	// Busiest has the keys with the most waiting, and then with the most places in use.
	Busiest []KeyUse
}

// KeyUse is the use of one key of a limit.
type KeyUse struct {
	Key string
	// InUse counts the places that are held. One that its holder has lent to a call or a descendant counts once.
	InUse, Waiting int
}

// LimitsOptions configures [Hub.Limits].
type LimitsOptions struct {
	// Busiest is how many keys to list for each limit, up to 1000. The default is 5.
	Busiest int

	_ growing
}

const defaultBusiest = 5

// Limits returns the limits that are defined or used, by name. It reads a row for each key that is in use.
func (h *Hub) Limits(ctx context.Context, options *LimitsOptions) ([]LimitInfo, error) {
	busiest := cmp.Or(orZero(options).Busiest, defaultBusiest)
	if busiest < 0 || busiest > limit.PageSize {
		return nil, limit.Refuse(fmt.Sprintf("the number of keys to list is %d; use 1 to %d", busiest, limit.PageSize))
	}
	limits, err := h.readLimits(ctx, busiest)
	if err != nil {
		return nil, fmt.Errorf("read the limits: %w", err)
	}
	return limits, nil
}

func (h *Hub) readLimits(ctx context.Context, busiest int) ([]LimitInfo, error) {
	board, err := maintenance.Read(ctx, h.store)
	if err != nil {
		return nil, err
	}
	byName := map[string]*LimitInfo{}
	for name, setting := range board.Limits {
		byName[name] = &LimitInfo{
			Name:       task.Limit(name),
			Bound:      (*task.Bound)(setting.InForce()),
			Overridden: setting.Override != nil,
			Declared:   (*task.Bound)(setting.Declared),
		}
	}
	err = control.EachLimitUse(ctx, h.instances, func(name string, use flow.Use) {
		if use.InUse+use.Waiting == 0 {
			return
		}
		if byName[name] == nil {
			byName[name] = &LimitInfo{Name: task.Limit(name)}
		}
		byName[name].add(KeyUse(use), busiest)
	})

	var limits []LimitInfo
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		limits = append(limits, *byName[name])
	}
	return limits, err
}

// add counts a key, and keeps at most so many of the busiest.
func (l *LimitInfo) add(use KeyUse, busiest int) {
	l.Keys++
	l.InUse += use.InUse
	l.Waiting += use.Waiting
	i, _ := slices.BinarySearchFunc(l.Busiest, use, func(a, b KeyUse) int {
		return cmp.Or(b.Waiting-a.Waiting, b.InUse-a.InUse, cmp.Compare(a.Key, b.Key))
	})
	l.Busiest = slices.Insert(l.Busiest, i, use)
	l.Busiest = l.Busiest[:min(len(l.Busiest), busiest)]
}

// SetLimitOptions configures [Hub.SetLimit]. It has no fields yet.
type SetLimitOptions struct{ _ growing }

// SetLimit stores a bound that takes the place of the whole bound in the code, until [Hub.ClearLimit]. It also defines
// a limit that no code has registered. The zero bound has no rate, and lets 10,000 activities of a key run at once.
//
// SetLimit takes about half a second, and returns once every worker goes by the new bound. Lowering a bound interrupts
// nothing that has its place. After an error, call it again.
func (h *Hub) SetLimit(ctx context.Context, name task.Limit, bound task.Bound, _ *SetLimitOptions) error {
	err := cmp.Or(limit.CheckLimitName(string(name)), flow.Bound(bound).Check())
	if err == nil {
		err = h.changeLimit(ctx, name, func(s *flow.Setting) { s.Override = new(flow.Bound(bound)) })
	}
	if err != nil {
		return fmt.Errorf("set limit %.70q: %w", name, err)
	}
	return nil
}

// ClearLimitOptions configures [Hub.ClearLimit].
type ClearLimitOptions struct {
	// Declared also has the hub forget the bound in the code. It is for a limit that has left the code. The next worker
	// to start with that limit stores its bound again.
	Declared bool

	_ growing
}

// ClearLimit undoes [Hub.SetLimit], so that the bound in the code counts again. It fails with [ErrNotFound] if the hub
// has no bound at all for the limit.
func (h *Hub) ClearLimit(ctx context.Context, name task.Limit, options *ClearLimitOptions) error {
	if err := h.clearLimit(ctx, name, orZero(options)); err != nil {
		return fmt.Errorf("clear limit %.70q: %w", name, err)
	}
	return nil
}

func (h *Hub) clearLimit(ctx context.Context, name task.Limit, o ClearLimitOptions) error {
	if err := limit.CheckLimitName(string(name)); err != nil {
		return err
	}
	board, err := maintenance.Read(ctx, h.store)
	if err != nil {
		return err
	}
	if _, isDefined := board.Limits[string(name)]; !isDefined {
		return fmt.Errorf("%w; list the limits to see their names", ErrNotFound)
	}
	return h.changeLimit(ctx, name, func(s *flow.Setting) {
		s.Override = nil
		if o.Declared {
			s.Declared = nil
		}
	})
}

func (h *Hub) changeLimit(ctx context.Context, name task.Limit, change func(*flow.Setting)) error {
	return control.ChangeLimits(ctx, h.instances, func(settings map[string]flow.Setting) []string {
		setting := settings[string(name)]
		change(&setting)
		settings[string(name)] = setting
		return []string{string(name)}
	})
}
