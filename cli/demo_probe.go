package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/cli/internal/samples"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/taskhub"
)

// demoPrefix begins the ID of a demo's worker, and that of its probe.
const demoPrefix = "demo-"

func newDemoID() string { return demoPrefix + ids.New()[:8] }

// checkOtherWorkers refuses a hub whose workers lack the samples. They would stall the demo's orders, and the demo's
// worker would stall their instances. The only way to tell is to start a sample as a probe, and see whether it stalls.
func (a *app) checkOtherWorkers(ctx context.Context, hub *taskhub.Hub) error {
	present, err := hasOtherWorkers(ctx, hub)
	if err != nil || !present {
		return err
	}
	probe, err := taskhub.Start(ctx, hub, samples.Hello, "demo", &taskhub.StartOptions{ID: newDemoID()})
	if err != nil {
		return err
	}
	stalled, err := awaitProbe(ctx, hub, probe.ID())
	if err != nil {
		return err
	}
	var refusal error
	if stalled {
		refusal = fmt.Errorf("hub %s has workers without the samples, and the two would stall each other's instances; "+
			"give the demo its own, with --hub demo", a.hub)
	}
	return errors.Join(refusal, removeProbe(ctx, hub, probe.ID()))
}

// hasOtherWorkers reports whether a worker that is no demo's holds a partition.
func hasOtherWorkers(ctx context.Context, hub *taskhub.Hub) (bool, error) {
	info, err := hub.Info(ctx, nil)
	if err != nil {
		return false, err
	}
	isOther := func(id string) bool { return !strings.HasPrefix(id, demoPrefix) }
	return slices.ContainsFunc(owners(info), isOther), nil
}

// awaitProbe waits until the probe has stalled or finished, or until the other workers are gone.
func awaitProbe(ctx context.Context, hub *taskhub.Hub, id string) (stalled bool, _ error) {
	pauses := poll.Backoff(20*time.Millisecond, time.Second)
	for {
		in, err := hub.Status(ctx, id, nil)
		switch {
		case err != nil:
			return false, err
		case in.Stalled != "":
			return true, nil
		case !in.Status.Live():
			return false, nil
		}
		// The other workers may be dead, with leases that have not run out yet.
		if present, err := hasOtherWorkers(ctx, hub); err != nil || !present {
			return false, err
		}
		if err := poll.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return false, err
		}
	}
}

func removeProbe(ctx context.Context, hub *taskhub.Hub, id string) error {
	if err := hub.Terminate(ctx, id, "", nil); err != nil && !errors.Is(err, taskhub.ErrFinished) {
		return err
	}
	if _, err := hub.Wait(ctx, id, nil); err != nil {
		return err
	}
	return hub.Purge(ctx, id, nil)
}
