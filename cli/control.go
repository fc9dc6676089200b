package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/task"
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

func (a *app) raiseCommand() *cobra.Command {
	var o taskhub.RaiseOptions
	cmd := &cobra.Command{
		Use: "raise ID EVENT [JSON|@FILE|-]", Short: "Send an event to an instance", Args: takes,
		Long:    "Send an event to a live instance, which keeps it until it waits for it.\nGo code that needs a value does not take an event without one.",
		Example: a.examples("raise order-17 Approved true", `raise order-17 Address @address.json --idempotency-key request-5521`),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			value, err := a.readValue(ctx, args[2:])
			if err != nil {
				return err
			}
			if err := taskhub.Raise(ctx, hub, args[0], task.Event[json.RawMessage](args[1]), value, &o); err != nil {
				return err
			}
			return result(a, acceptedView{args[0], "raise"}, fmt.Sprintf("Raised %s on %s.", args[1], args[0]))
		}),
	}
	keyFlag(cmd, &o.Key)
	return cmd
}

func keyFlag(cmd *cobra.Command, key *string) {
	cmd.Flags().StringVar(key, "idempotency-key", "", "any `TEXT`; commands with the same one count once")
}

// request is a command that asks something of an instance.
type request struct {
	verb, short, long string
	examples          []string
	do                func(ctx context.Context, hub *taskhub.Hub, id, reason string) error
	// done reports whether the request has taken effect.
	done func(tracking.Instance) bool
}

// requestCommand waits a moment for the effect, since the next command often depends on it.
func (a *app) requestCommand(r request) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use: r.verb + " ID", Short: r.short, Long: r.long, Args: takes, Example: a.examples(r.examples...),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			id := args[0]
			if err := r.do(ctx, hub, id, reason); err != nil {
				return err
			}
			brief, cancel := context.WithTimeout(ctx, firstHint)
			defer cancel()
			text := fmt.Sprintf("Asked to %s %s. The worker that holds its partition will see to it.\nIf that has died, start another, or repeat this once 'partitions' shows no owner.", r.verb, id)
			for pauses := poll.Backoff(20*time.Millisecond, 250*time.Millisecond); ; {
				in, err := hub.Status(brief, id, &taskhub.StatusOptions{OmitPayloads: true})
				if err == nil && (in.Status.Finished() || r.done(in)) {
					text = fmt.Sprintf("%s is %s.", id, statusText(in))
					if ids.IsEntity(id) {
						text = fmt.Sprintf("Asked %s to break its lock and fail its waiting operations. Failed signals become dead letters.", id)
					}
					break
				}
				if poll.Sleep(brief, pauses.NextBackOff()) != nil {
					break
				}
			}
			return result(a, acceptedView{id, r.verb}, text)
		}),
	}
	cmd.Flags().StringVar(&reason, "reason", "", "`TEXT` to keep with the instance")
	return cmd
}

func (a *app) cancelCommand() *cobra.Command {
	return a.requestCommand(request{
		verb: "cancel", short: "Ask an instance to stop, and let it clean up",
		long:     "Ask a live instance to stop. Its code sees an error, and may take compensating\nsteps before it ends. Its children and activities are told too.",
		examples: []string{`cancel order-17 --reason "changed their mind"`},
		do: func(ctx context.Context, hub *taskhub.Hub, id, reason string) error {
			return hub.Cancel(ctx, id, reason, nil)
		},
		done: func(in tracking.Instance) bool { return in.CancelRequested },
	})
}

func (a *app) suspendCommand() *cobra.Command {
	return a.requestCommand(request{
		verb: "suspend", short: "Pause an instance",
		long:     "Stop an instance's code from running until it is resumed. What it has started\ngoes on, and whatever reaches it is kept.",
		examples: []string{`suspend order-17 --reason "under review"`},
		do: func(ctx context.Context, hub *taskhub.Hub, id, reason string) error {
			return hub.Suspend(ctx, id, reason, nil)
		},
		done: func(in tracking.Instance) bool { return in.Status == history.Suspended },
	})
}

func (a *app) resumeCommand() *cobra.Command {
	return a.requestCommand(request{
		verb: "resume", short: "Let a suspended instance go on", examples: []string{"resume order-17"},
		do: func(ctx context.Context, hub *taskhub.Hub, id, reason string) error {
			return hub.Resume(ctx, id, reason, nil)
		},
		done: func(in tracking.Instance) bool { return in.Status != history.Suspended },
	})
}

func (a *app) restartCommand() *cobra.Command {
	var o taskhub.RestartOptions
	cmd := &cobra.Command{
		Use: "restart ID", Short: "Run an instance again from the top", Args: takes,
		Long:    "Run an instance's orchestration again with the same input and tags, and print the\nnew run's ID. It replaces the old instance, which must have finished, unless given --as.",
		Example: a.examples("restart order-17", "restart order-17 --as order-17-again"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			if err := hub.Restart(ctx, args[0], &o); err != nil {
				return err
			}
			id := cmp.Or(o.ID, args[0])
			return result(a, acceptedView{id, "restart"}, id)
		}),
	}
	cmd.Flags().StringVar(&o.ID, "as", "", "the `ID` of the new instance; the old one is left as it is")
	versionFlag(cmd, &o.Version)
	return cmd
}
