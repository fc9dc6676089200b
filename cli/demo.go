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
	// ShippedEarlier and Resumed count the orders that an earlier run had shipped, or had left half done.
	ShippedEarlier int `json:"shippedEarlier"`
	Resumed        int `json:"resumed"`
	// StepsRun counts the activities that this process ran.
	StepsRun int     `json:"stepsRun"`
	Seconds  float64 `json:"seconds"`
}

func (s demoSummary) String() string {
	const stepsPerOrder = 3
	headline := fmt.Sprintf("Shipped %d of %s in %.1f s.\n", s.Shipped, words.Plural(s.Orders, "order"), s.Seconds)
	return headline + formatFields([]field{
		{"  Shipped by earlier runs", fmt.Sprint(s.ShippedEarlier)},
		{"  Resumed halfway", fmt.Sprint(s.Resumed)},
		{"  Steps run now", fmt.Sprintf("%d of %d", s.StepsRun, stepsPerOrder*s.Orders)},
	})
}

func (a *app) demoCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Ship some orders, to see it work",
		Long: `Take orders through three steps: reserve stock, charge payment, create shipment.
Kill it halfway and run it again: it goes on where it was.

An orders file holds one JSON object per line, or a JSON array of them:
  ` + samples.OrderExample,
		Example: a.examples("demo", "demo --orders orders.jsonl --store shop.db"),
		Args:    argsFromUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			orders, err := a.readOrders(ctx, path)
			if err != nil {
				return err
			}
			return a.withHub(ctx, taskhub.Options{}, func(hub *taskhub.Hub) error { return a.demo(ctx, hub, orders) })
		},
	}
	cmd.Flags().StringVar(&path, "orders", "",
		"the `FILE` of orders, or - for standard input (default: 200 built-in ones)")
	return cmd
}

func (a *app) readOrders(ctx context.Context, path string) ([]samples.Order, error) {
	if path == "" {
		return samples.BuiltInOrders(), nil
	}
	return readFile(ctx, a, path, samples.ReadOrders)
}

func (a *app) demo(ctx context.Context, hub *taskhub.Hub, orders []samples.Order) error {
	began := time.Now()
	if err := a.checkOtherWorkers(ctx, hub); err != nil {
		return err
	}
	summary, unshipped, err := findEarlierWork(ctx, hub, orders)
	if err != nil {
		return err
	}
	if summary.Resumed > 0 {
		a.sayf("Resuming %s that an earlier run left half done.", words.Plural(summary.Resumed, "order"))
		if !a.onSQLite() {
			a.say("If it was killed on Azure or on another machine, its leases must end first. That takes up to 30 s.")
		}
	}

	// Only a few orders run at a time, so that there is something to watch, and time to kill the demo.
	inFlight := min(max(len(orders)/8, 4), 1024)
	reg := task.NewRegistry()
	steps := samples.Register(reg, samples.All)
	workerOptions := &taskhub.WorkerOptions{ID: newDemoID(), MaxActivities: 2 * inFlight}
	if _, err := hub.StartWorker(ctx, reg, workerOptions); err != nil {
		return err
	}

	bar := a.progress("Shipping orders", len(orders))
	bar.set(summary.ShippedEarlier)
	failed, err := shipAll(ctx, hub, unshipped, inFlight, bar)
	bar.end()
	if err != nil {
		a.say("Stopping. Run the demo again to go on.")
		return err
	}

	summary.Failed = failed
	summary.Shipped = summary.Orders - failed
	summary.StepsRun = int(steps.Load())
	summary.Seconds = time.Since(began).Round(time.Millisecond).Seconds()
	return a.reportDemo(summary, orders[0].ID)
}

func (a *app) reportDemo(summary demoSummary, example samples.OrderID) error {
	if err := printResult(a, summary, summary.String()); err != nil {
		return err
	}
	if summary.Failed > 0 {
		const remedy = "see 'list --status failed,terminated', and purge those to try them again"
		return fmt.Errorf("%s did not ship; %s", words.Plural(summary.Failed, "order"), remedy)
	}
	if !a.json {
		a.sayf("\nOn the same store, try 'list', 'status %[1]s' or 'history %[1]s'.", example)
		a.sayf("To start afresh, 'purge --name %s'.", samples.ProcessOrder)
	}
	return nil
}

// shipAll returns the number of orders whose orchestration did not complete. Any other error stops it.
func shipAll(ctx context.Context, hub *taskhub.Hub, orders []samples.Order, inFlight int, bar *progress) (int, error) {
	var failed atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for _, order := range orders {
		group.Go(func() error {
			err := ship(ctx, hub, order)
			if _, isFailure := errors.AsType[*task.Failure](err); isFailure {
				failed.Add(1)
			} else if err != nil {
				return err
			}
			bar.step()
			return nil
		})
	}
	err := group.Wait()
	return int(failed.Load()), err
}

func ship(ctx context.Context, hub *taskhub.Hub, order samples.Order) error {
	options := &taskhub.StartOptions{ID: string(order.ID), IfExists: taskhub.Join}
	run, err := taskhub.Start(ctx, hub, samples.ProcessOrder, order, options)
	if err != nil {
		return err
	}
	_, err = run.Result(ctx)
	return err
}

// findEarlierWork counts what earlier runs have done, and returns the orders that are not shipped. It refuses an order
// whose ID belongs to something else.
func findEarlierWork(
	ctx context.Context, hub *taskhub.Hub, orders []samples.Order,
) (summary demoSummary, unshipped []samples.Order, err error) {
	instances, err := instancesOf(ctx, hub, orders)
	if err != nil {
		return demoSummary{}, nil, err
	}
	summary.Orders = len(orders)
	for i, order := range orders {
		in := instances[i]
		switch {
		case in.Status == "": // No earlier run has started the order.
			unshipped = append(unshipped, order)
		case !isInstanceOf(order, in):
			const format = "the hub already has something else under the ID of order %q, a %s of %s; " +
				"purge that, or use another --store or --hub"
			return demoSummary{}, nil, fmt.Errorf(format, order.ID, in.Name, words.Shorten(in.Input.Text(), 200))
		case in.Status == history.Completed:
			summary.ShippedEarlier++
		case in.Status.Live():
			summary.Resumed++
			unshipped = append(unshipped, order)
		default:
			unshipped = append(unshipped, order)
		}
	}
	return summary, unshipped, nil
}

func isInstanceOf(order samples.Order, in tracking.Instance) bool {
	var input samples.Order
	err := json.Unmarshal([]byte(in.Input.Text()), &input)
	return err == nil && input == order && in.Name == string(samples.ProcessOrder)
}

// instancesOf returns the instance under the ID of each order, or the zero instance.
func instancesOf(ctx context.Context, hub *taskhub.Hub, orders []samples.Order) ([]tracking.Instance, error) {
	instances := make([]tracking.Instance, len(orders))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for i, order := range orders {
		group.Go(func() error {
			in, err := hub.Status(ctx, string(order.ID), nil)
			if errors.Is(err, taskhub.ErrNotFound) {
				return nil
			}
			instances[i] = in
			return err
		})
	}
	err := group.Wait()
	return instances, err
}
