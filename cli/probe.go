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

// checkCompany refuses a hub whose workers lack the samples: they would stall the
// demo's orders, and its worker their instances. Only running a sample can tell.
func (a *app) checkCompany(ctx context.Context, hub *taskhub.Hub) error {
	others := func() (bool, error) {
		info, err := hub.Info(ctx, nil)
		return slices.ContainsFunc(owners(info), func(id string) bool { return !strings.HasPrefix(id, demoPrefix) }), err
	}
	present, err := others()
	if !present || err != nil {
		return err
	}
	probe, err := taskhub.Start(ctx, hub, samples.Hello, "demo", &taskhub.StartOptions{ID: demoID()})
	if err != nil {
		return err
	}
	var refusal error
	for pauses := poll.Backoff(20*time.Millisecond, time.Second); present; {
		in, err := hub.Status(ctx, probe.ID(), nil)
		if in.Stalled != "" {
			refusal = fmt.Errorf("hub %s has workers without the samples, and the two would stall each other's instances; give the demo its own, with --hub demo", a.hub)
		}
		present = in.Status.Live() && refusal == nil
		if present {
			present, err = others() // they may have been dead
		}
		if err = errors.Join(err, poll.Sleep(ctx, pauses.NextBackOff())); err != nil {
			return err
		}
	}
	if err = hub.Terminate(ctx, probe.ID(), "", nil); err == nil || errors.Is(err, taskhub.ErrFinished) {
		if _, err = hub.Wait(ctx, probe.ID(), nil); err == nil {
			err = hub.Purge(ctx, probe.ID(), nil)
		}
	}
	return errors.Join(refusal, err)
}

func demoID() string { return demoPrefix + ids.New()[:8] }
