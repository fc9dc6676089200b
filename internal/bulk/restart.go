package bulk

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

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
	found, _, err := control.SuccessorIDs(ctx, *inside.Of(hub), r.asOrigin(), maxSuccessorsRead)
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

// findRestarted reports, for each run, whether it has a successor that keeps the change from taking the run.
func (c Change) findRestarted(ctx context.Context, hub *taskhub.Hub, runs []Run) ([]bool, error) {
	wasRestarted := make([]bool, len(runs))
	if !c.Verb.repeatsSteps() {
		return wasRestarted, nil
	}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(callsAtOnce)
	for i, r := range runs {
		reads.Go(func() error {
			successors, _, err := control.SuccessorIDs(ctx, *inside.Of(hub), r.asOrigin(), 1)
			wasRestarted[i] = len(successors) > 0
			return err
		})
	}
	return wasRestarted, reads.Wait()
}

func (r Run) asOrigin() history.Origin {
	return history.Origin{InstanceID: r.ID, Incarnation: r.Incarnation}
}

// errSameRestartExists says that a run has been restarted just as the change would restart it.
var errSameRestartExists = errors.New("it has been restarted under that ID already")

func (c Change) refuseRestarted(ctx context.Context, hub *taskhub.Hub, r Run) error {
	successors, err := SuccessorIDs(ctx, hub, r)
	switch {
	case len(successors) == 0:
		return err
	case c.Verb == Restart && !c.Replace && slices.Contains(successors, RestartID(r)):
		return errSameRestartExists
	default:
		return limit.Refuse(fmt.Sprintf("%s, as %q", isRestarted, successors[0]))
	}
}

func (c Change) rewind(ctx context.Context, hub *taskhub.Hub, r Run) error {
	if err := c.refuseRestarted(ctx, hub, r); err != nil {
		return err
	}
	return hub.Rewind(ctx, r.ID, c.Reason, &taskhub.RewindOptions{Force: c.Force, Expect: c.expected(r)})
}

func (c Change) restart(ctx context.Context, hub *taskhub.Hub, r Run) error {
	if err := c.refuseRestarted(ctx, hub, r); err != nil {
		return err
	}
	o := taskhub.RestartOptions{Version: c.Version, Expect: c.expected(r)}
	if !c.Replace {
		o.ID = RestartID(r)
	}
	return hub.Restart(ctx, r.ID, &o)
}
