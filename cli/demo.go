package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/cli/internal/samples"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// demoSummary is what a demo has done.
//
//json:label cli/demo-summary
type demoSummary struct {
	Orders  int `json:"orders"`
	Shipped int `json:"shipped"`
	Failed  int `json:"failed"`
	// Of the orders, these had been shipped by an earlier run, or left half done.
	ShippedEarlier int `json:"shippedEarlier"`
	Resumed        int `json:"resumed"`
	// StepsRun counts the activities that this process ran.
	StepsRun int     `json:"stepsRun"`
	Seconds  float64 `json:"seconds"`
}

func (a *app) demoCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use: "demo", Short: "Ship some orders, to see it work", Args: takes,
		Long: `Take orders through three steps: reserve stock, charge payment, create shipment.
Kill it halfway and run it again: it goes on where it was.

An orders file holds one JSON object per line, or a JSON array of them:
  ` + samples.OrderExample,
		Example: a.examples("demo", "demo --orders orders.jsonl --store shop.db"),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			ctx, orders := cmd.Context(), samples.BuiltInOrders()
			if cmd.Flags().Changed("orders") {
				orders, err = readFile(ctx, a, path, samples.ReadOrders)
				if err != nil {
					return err
				}
			}
			return a.withHub(ctx, taskhub.Options{}, func(hub *taskhub.Hub) error { return a.demo(ctx, hub, orders) })
		},
	}
	cmd.Flags().StringVar(&path, "orders", "", "the `FILE` of orders, or - for standard input (default: 200 built-in ones)")
	return cmd
}

func (a *app) demo(ctx context.Context, hub *taskhub.Hub, orders []samples.Order) error {
	began := time.Now()
	if err := a.checkCompany(ctx, hub); err != nil {
		return err
	}
	s, left, err := survey(ctx, hub, orders)
	if err != nil {
		return err
	}
	if s.Resumed > 0 {
		a.say(fmt.Sprintf("Resuming %s that an earlier run left half done.\nIf it was killed, its leases must end first: up to 4 s on SQLite, 30 s on Azure.", words.Plural(s.Resumed, "order")))
	}
	// A few at a time, so that there is something to watch, and time to kill it.
	inFlight := min(max(len(orders)/8, 4), 1024)
	reg := task.NewRegistry()
	steps := samples.Register(reg, samples.All)
	if _, err := hub.StartWorker(ctx, reg, &taskhub.WorkerOptions{ID: demoID(), MaxActivities: 2 * inFlight}); err != nil {
		return err
	}

	bar := a.progress("Shipping orders", len(orders))
	bar.skip(s.ShippedEarlier)
	var failed atomic.Int64
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for _, o := range left {
		group.Go(func() error {
			err := ship(running, hub, o)
			if _, ended := errors.AsType[*task.Failure](err); ended {
				failed.Add(1)
			} else if err != nil {
				return err
			}
			bar.step()
			return nil
		})
	}
	err = group.Wait()
	bar.end()
	if err != nil {
		a.say("Stopping. Run the demo again to go on.")
		return err
	}

	s.Failed, s.StepsRun, s.Seconds = int(failed.Load()), int(steps.Load()), time.Since(began).Round(time.Millisecond).Seconds()
	s.Shipped = s.Orders - s.Failed
	if err := result(a, s, s.String()); err != nil {
		return err
	}
	if s.Failed > 0 {
		return fmt.Errorf("%s did not ship; see 'list --status failed,terminated', and purge those to try them again", words.Plural(s.Failed, "order"))
	}
	if !a.json {
		a.say(fmt.Sprintf("\nOn the same store, try 'list', 'status %[1]s' or 'history %[1]s'.\nTo start afresh, 'purge --name %[2]s'.", orders[0].ID, samples.ProcessOrder))
	}
	return nil
}

func ship(ctx context.Context, hub *taskhub.Hub, o samples.Order) error {
	run, err := taskhub.Start(ctx, hub, samples.ProcessOrder, o, &taskhub.StartOptions{ID: string(o.ID), IfExists: taskhub.Join})
	if err == nil {
		_, err = run.Result(ctx)
	}
	return err
}

// survey finds out what earlier runs have done, and which orders are left. It
// refuses an order whose ID they used for another.
func survey(ctx context.Context, hub *taskhub.Hub, orders []samples.Order) (s demoSummary, left []samples.Order, err error) {
	s.Orders = len(orders)
	found, err := lookUp(ctx, hub, orders)
	if err != nil {
		return s, nil, err
	}
	for i, o := range orders {
		in := found[i]
		if in.Status == "" {
			left = append(left, o)
			continue
		}
		var stored samples.Order
		if json.Unmarshal([]byte(in.Input.Text()), &stored) != nil || stored != o || in.Name != string(samples.ProcessOrder) {
			return s, nil, fmt.Errorf("the hub already has something else under the ID of order %q, a %s of %s; purge that, or use another --store or --hub",
				o.ID, in.Name, words.Brief(in.Input.Text(), 200))
		}
		if in.Status == history.Completed {
			s.ShippedEarlier++
			continue
		}
		left = append(left, o)
		if in.Status.Live() {
			s.Resumed++
		}
	}
	return s, left, nil
}

// lookUp returns the instance of each order, or the zero instance.
func lookUp(ctx context.Context, hub *taskhub.Hub, orders []samples.Order) ([]tracking.Instance, error) {
	found := make([]tracking.Instance, len(orders))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, o := range orders {
		group.Go(func() (err error) {
			found[i], err = hub.Status(ctx, string(o.ID), nil)
			if errors.Is(err, taskhub.ErrNotFound) {
				return nil
			}
			return err
		})
	}
	return found, group.Wait()
}

func (s demoSummary) String() string {
	return fmt.Sprintf("Shipped %d of %s in %.1f s.\n", s.Shipped, words.Plural(s.Orders, "order"), s.Seconds) + fields(
		[2]string{"  Shipped by earlier runs", fmt.Sprint(s.ShippedEarlier)},
		[2]string{"  Resumed halfway", fmt.Sprint(s.Resumed)},
		[2]string{"  Steps run now", fmt.Sprintf("%d of %d", s.StepsRun, 3*s.Orders)},
	)
}
