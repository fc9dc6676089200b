package bulk

import (
	"context"
	"fmt"
	"strconv"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/taskhub"
)

// An instance that was restarted under a new ID keeps its status, so a filter goes on selecting it. This file keeps a
// change of many from doing such an instance's work a second time.

const maxSuccessorsRead = 10

// RestartID returns the ID under which a run is restarted. It is the same every time, so a restart that is repeated
// starts nothing more.
func RestartID(r Run) string { return NthRestartID(r, 1) }

// NthRestartID is like [RestartID], for a person who means to restart a run once more. The first restart has n = 1.
func NthRestartID(r Run, n int) string {
	suffix := "-restart-" + ids.Derive(r.ID, r.Incarnation, strconv.Itoa(n))[:8]
	return fmt.Sprintf("%.*s%s", limit.NameChars-len(suffix), r.ID, suffix)
}

// SuccessorIDs names the instances that a restart under a new ID, or a reset into a copy, has made of a run. They may
// have been purged since.
func SuccessorIDs(ctx context.Context, hub *taskhub.Hub, r Run) ([]string, error) {
	origin := history.Origin{InstanceID: r.ID, Incarnation: r.Incarnation}
	found, _, err := control.SuccessorIDs(ctx, *inside.Of(hub), origin, maxSuccessorsRead)
	if err != nil || len(found) > 0 {
		return found, err
	}
	// A restart that was cut off may have left no note of its instance.
	restarted, err := readStatus(ctx, hub, RestartID(r))
	if err != nil || restarted.Status == "" {
		return nil, err
	}
	return []string{restarted.ID}, nil
}

func refuseRestarted(ctx context.Context, hub *taskhub.Hub, r Run) error {
	successors, err := SuccessorIDs(ctx, hub, r)
	if len(successors) > 0 {
		return limit.Refuse(fmt.Sprintf("it has been restarted already, as %q", successors[0]))
	}
	return err
}

func (c Change) restart(ctx context.Context, hub *taskhub.Hub, r Run) error {
	if err := refuseRestarted(ctx, hub, r); err != nil {
		return err
	}
	o := taskhub.RestartOptions{Version: c.Version, Expect: c.expected(r)}
	if !c.Replace {
		o.ID = RestartID(r)
	}
	return hub.Restart(ctx, r.ID, &o)
}
