package cli

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// A long wait looks for a reason that the person should know, at intervals that double.
const (
	firstHintInterval   = 2 * time.Second
	longestHintInterval = time.Minute
	// hintTimeout bounds how far looking for a hint can make a wait overrun its time.
	hintTimeout = 3 * time.Second
)

func (a *app) waitCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:     "wait ID",
		Short:   "Wait for an instance to finish",
		Long:    "Wait for an instance to finish, and print its output. The exit status is 1 unless it completed.",
		Example: a.examples("wait order-17", "wait order-17 --timeout 30s --json"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			return a.awaitAnyRun(ctx, hub, args[0], timeout)
		}),
	}
	timeoutFlag(cmd, &timeout)
	return cmd
}

// awaitAnyRun is awaitAndPrint for whichever run has the ID, since a next run can replace one before its end is seen.
func (a *app) awaitAnyRun(ctx context.Context, hub *taskhub.Hub, id string, timeout time.Duration) error {
	began := time.Now()
	for {
		in, err := a.awaitWithHints(ctx, hub, id, began, timeout)
		if err == nil {
			return a.printOutcome(in)
		}
		if !errors.Is(err, outcome.ErrReplaced) {
			return err
		}
		a.say("The run has ended, and another has replaced it; waiting for that one.")
	}
}

// awaitAndPrint waits for an instance and prints its output. It returns an error unless the instance has completed.
func (a *app) awaitAndPrint(ctx context.Context, hub *taskhub.Hub, id string, timeout time.Duration) error {
	in, err := a.awaitWithHints(ctx, hub, id, time.Now(), timeout)
	if err != nil {
		return err
	}
	return a.printOutcome(in)
}

func (a *app) printOutcome(in tracking.Instance) error {
	if in.Status == history.Completed && in.Output.Encrypted() {
		return fmt.Errorf("instance %q has completed, but its output cannot be read %s; "+
			"give that key in TASKHUB_ENCRYPTION_KEY", in.ID, in.Output.Text())
	}
	if in.Status == history.Completed {
		return printResult(a, view.Of(in), in.Output.Text())
	}
	if a.json {
		if err := writeJSON(a.stdout, view.Of(in)); err != nil {
			return err
		}
	}
	message := words.Shorten(in.Failure.Message, shownPayload)
	return fmt.Errorf("instance %q ended as %s: %s", in.ID, in.Status, message)
}

// awaitWithHints waits for an instance to finish, until the timeout has passed since began. Zero is no timeout.
func (a *app) awaitWithHints(
	ctx context.Context, hub *taskhub.Hub, id string, began time.Time, timeout time.Duration,
) (tracking.Instance, error) {
	untilTimeout, cancel := withOptionalTimeout(ctx, began, timeout)
	defer cancel()
	lastHint := ""
	for round := 0; ; round++ {
		interval := poll.Doubled(firstHintInterval, round, longestHintInterval)
		untilHint, cancel := context.WithTimeout(untilTimeout, interval)
		in, err := hub.Wait(untilHint, id, nil)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return in, err
		}
		if hint := a.hint(ctx, hub, id); hint != "" && hint != lastHint {
			a.say(hint)
			lastHint = hint
		}
		if errors.Is(untilTimeout.Err(), context.DeadlineExceeded) {
			const format = "instance %q was not seen to finish within %v; giving up the wait does not end it"
			return in, fmt.Errorf(format, id, timeout)
		}
	}
}

// withOptionalTimeout returns a context that ends when the timeout has passed since began. Zero is no timeout.
func withOptionalTimeout(
	ctx context.Context, began time.Time, timeout time.Duration,
) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, began.Add(timeout))
}

// hintInBackground says why a wait for an instance is long, until stop is called. Stop can be called again.
// OwnHint gives a reason that is particular to the command, or "".
func (a *app) hintInBackground(
	ctx context.Context, hub *taskhub.Hub, id string, ownHint func(context.Context) string,
) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var hinting sync.WaitGroup
	hinting.Go(func() {
		lastHint := ""
		for round := 0; poll.Sleep(ctx, poll.Doubled(firstHintInterval, round, longestHintInterval)) == nil; round++ {
			hint := a.hint(ctx, hub, id)
			if hint == "" {
				hint = ownHint(ctx)
			}
			if hint != "" && hint != lastHint && ctx.Err() == nil {
				a.say(hint)
				lastHint = hint
			}
		}
	})
	return func() {
		cancel()
		hinting.Wait()
	}
}

// hint returns why a wait may be long, or "" if it finds no reason.
func (a *app) hint(ctx context.Context, hub *taskhub.Hub, id string) string {
	bounded, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	in, err := hub.Status(bounded, id, &taskhub.StatusOptions{OmitPayloads: true})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "The store is not answering; still trying."
	case err != nil && ctx.Err() == nil:
		return "Cannot read the store; still trying: " + err.Error()
	}
	if info, err := hub.Info(bounded, nil); err == nil && len(owners(info)) == 0 {
		return fmt.Sprintf("No worker holds a lease on this hub. If none is running, start one with '%s worker'.",
			a.name)
	}
	if in.Status == history.Suspended {
		return fmt.Sprintf("The instance is suspended; '%s resume' lets it go on.", a.name)
	}
	if in.Stalled != "" {
		return "The instance is stalled: " + in.Stalled
	}
	return ""
}
