package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// acceptedView says, under --json, that a request is durable.
//
//json:label cli/accepted
type acceptedView struct {
	InstanceID string `json:"instanceId"`
	Accepted   string `json:"accepted"`
}

// request describes a command that asks something of one instance or of many, with a reason.
type request struct {
	change      *bulkChange
	short, long string
	examples    []string
	// send makes the request of one instance.
	send func(ctx context.Context, hub *taskhub.Hub, id, reason string) error
	// hasTakenEffect is asked only about an instance that has not finished.
	hasTakenEffect func(tracking.Instance) bool
}

// effectTimeout is how long a request's command waits for the effect, on which the next command often depends.
const effectTimeout = 2 * time.Second

func (a *app) requestCommand(r request) *cobra.Command {
	cmd := &cobra.Command{
		Short:   r.short,
		Long:    r.long,
		Example: a.examples(r.examples...),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			id := args[0]
			if err := r.send(ctx, hub, id, r.change.Reason); err != nil {
				return err
			}
			in, seen := r.awaitEffect(ctx, hub, id)
			return printResult(a, acceptedView{id, r.change.Verb.Name}, r.describeEffect(id, in, seen))
		}),
	}
	cmd.Flags().StringVar(&r.change.Reason, "reason", "", "`TEXT` to keep with the instance")
	a.addBulkForm(cmd, r.change)
	return cmd
}

// awaitEffect reports whether the request was seen to take effect within effectTimeout.
func (r request) awaitEffect(ctx context.Context, hub *taskhub.Hub, id string) (_ tracking.Instance, seen bool) {
	ctx, cancel := context.WithTimeout(ctx, effectTimeout)
	defer cancel()
	pauses := poll.Backoff(20*time.Millisecond, 250*time.Millisecond)
	for {
		in, err := hub.Status(ctx, id, &taskhub.StatusOptions{OmitPayloads: true})
		if err == nil && (in.Status.Finished() || r.hasTakenEffect(in)) {
			return in, true
		}
		if err := poll.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return tracking.Instance{}, false
		}
	}
}

func (r request) describeEffect(id string, in tracking.Instance, seen bool) string {
	switch {
	case !seen:
		return fmt.Sprintf("Asked to %s %s. The worker that holds its partition will see to it.\n"+
			"If that has died, start another, or repeat this once 'partitions' shows no owner.",
			r.change.Verb.Name, id)
	case ids.IsEntity(id): // The only request that an entity takes is terminate.
		return fmt.Sprintf("Asked %s to break its lock and fail its waiting operations. "+
			"Failed signals become dead letters.", id)
	default:
		return fmt.Sprintf("%s is %s.", id, statusText(in))
	}
}

func (a *app) cancelCommand() *cobra.Command {
	return a.requestCommand(request{
		change: newBulkChange(bulk.Cancel),
		short:  "Ask instances to stop, and let them clean up",
		long: `Ask a live instance to stop, or all that match the filters. Its code sees an error,
and may take compensating steps before it ends. Its children and activities are told too.`,
		examples: []string{`cancel order-17 --reason "changed their mind"`, "cancel --name Import --tag tenant=7"},
		send: func(ctx context.Context, hub *taskhub.Hub, id, reason string) error {
			return hub.Cancel(ctx, id, reason, nil)
		},
		hasTakenEffect: func(in tracking.Instance) bool { return in.CancelRequested },
	})
}

func (a *app) suspendCommand() *cobra.Command {
	return a.requestCommand(request{
		change: newBulkChange(bulk.Suspend),
		short:  "Pause instances",
		long: `Stop the code of an instance, or of all that match the filters, from running until it
is resumed. What it has started goes on, and whatever reaches it is kept.`,
		examples: []string{`suspend order-17 --reason "under review"`, "suspend --name Checkout"},
		send: func(ctx context.Context, hub *taskhub.Hub, id, reason string) error {
			return hub.Suspend(ctx, id, reason, nil)
		},
		hasTakenEffect: func(in tracking.Instance) bool { return in.Status == history.Suspended },
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.requestCommand(request{
		change:   newBulkChange(bulk.Resume),
		short:    "Let suspended instances go on",
		examples: []string{"resume order-17", "resume --name Checkout --yes"},
		send: func(ctx context.Context, hub *taskhub.Hub, id, reason string) error {
			return hub.Resume(ctx, id, reason, nil)
		},
		hasTakenEffect: func(in tracking.Instance) bool { return in.Status != history.Suspended },
	})
}
