package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func (a *app) waitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use: "wait ID", Short: "Wait for an instance to finish", Args: takes,
		Long:    "Wait for an instance to finish, and print its output. The exit status is 1 unless it completed.",
		Example: a.examples("wait order-17", "wait order-17 --timeout 30s --json"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			return a.await(ctx, hub, args[0], timeout)
		}),
	}
	timeoutFlag(cmd, &timeout)
	return cmd
}

func timeoutFlag(cmd *cobra.Command, timeout *time.Duration) {
	cmd.Flags().DurationVar(timeout, "timeout", 0, "when waiting, give up after this long; the instance goes on (default: no limit)")
}

// A wait looks for something that the person should know, ever less often.
const firstHint, slowestHint = 2 * time.Second, time.Minute

func (a *app) await(ctx context.Context, hub *taskhub.Hub, id string, timeout time.Duration) error {
	in, err := a.finished(ctx, hub, id, time.Now(), timeout)
	switch {
	case err != nil:
		return err
	case in.Status == history.Completed:
		return result(a, view.Of(in), in.Output.Text())
	case a.json:
		err = writeJSON(a.stdout, view.Of(in))
	}
	return cmp.Or(err, fmt.Errorf("instance %q ended as %s: %s", id, in.Status, words.Brief(in.Failure.Message, shownPayload)))
}

// finished waits for an instance, with hints, until the timeout has passed since began.
func (a *app) finished(ctx context.Context, hub *taskhub.Hub, id string, began time.Time, timeout time.Duration) (tracking.Instance, error) {
	waiting := ctx
	if timeout != 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithDeadline(ctx, began.Add(timeout))
		defer cancel()
	}
	for said, n := "", 0; ; n++ {
		round, cancel := context.WithTimeout(waiting, poll.Doubled(firstHint, n, slowestHint))
		in, err := hub.Wait(round, id, nil)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return in, err
		}
		if hint := a.hint(ctx, hub, id); hint != said && hint != "" {
			a.say(hint)
			said = hint
		}
		if errors.Is(waiting.Err(), context.DeadlineExceeded) {
			return in, fmt.Errorf("instance %q was not seen to finish within %v; giving up the wait does not end it", id, timeout)
		}
	}
}

// hintTimeout bounds how far a hint can make a wait overrun its time.
const hintTimeout = 3 * time.Second

// hint says why a wait may be long.
func (a *app) hint(ctx context.Context, hub *taskhub.Hub, id string) string {
	asking, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	in, err := hub.Status(asking, id, &taskhub.StatusOptions{OmitPayloads: true})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "The store is not answering; still trying."
	case err != nil && ctx.Err() == nil:
		return "Cannot read the store; still trying: " + err.Error()
	}
	if info, err := hub.Info(asking, nil); err == nil && len(owners(info)) == 0 {
		return fmt.Sprintf("No worker holds a lease on this hub. If none is running, start one with '%s worker'.", a.name)
	}
	if in.Status == history.Suspended {
		return fmt.Sprintf("The instance is suspended; '%s resume' lets it go on.", a.name)
	}
	if in.Stalled != "" {
		return "The instance is stalled: " + in.Stalled
	}
	return ""
}
