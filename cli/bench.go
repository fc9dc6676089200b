package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/workload"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

type benchFlags struct {
	only                    []string
	duration                time.Duration
	inFlight, steps, fanOut int
	partitions              int
}

// measurement is a line of bench's output.
type measurement struct {
	Workload    string  `json:"workload"`
	Description string  `json:"description"`
	Value       float64 `json:"value"`
	Unit        string  `json:"unit"`
}

func (a *app) benchCommand() *cobra.Command {
	var f benchFlags
	cmd := &cobra.Command{
		Use: "bench", Short: "Measure how fast the store runs orchestrations", Args: takes,
		Long: `Measure how fast the store runs orchestrations, with a client and a worker in this process,
default options, and activities that do nothing. Every result is checked.

It uses a hub of its own, and deletes that afterwards: on SQLite a new file in the folder
of --store, and on Azure a new hub in the account. It reads and changes no other hub,
but shares the disk or the account with them. Azure bills its requests.`,
		Example: a.examples("bench", "bench --only rate,latency --duration 10s", "bench --fan-out 500 --steps 100"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			chosen, err := f.workloads()
			if err != nil {
				return err
			}
			return a.withThrowawayHub(cmd.Context(), f.partitions, func(hub *taskhub.Hub) error {
				return a.bench(cmd.Context(), hub, chosen, f.duration)
			})
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.only, "only", nil, "the `WORKLOADS` to run, of rate, latency, fan-out, chain and signals (default all)")
	flags.DurationVar(&f.duration, "duration", 3*time.Second, "how long to measure rate, latency and signals")
	flags.IntVar(&f.inFlight, "in-flight", 64, "how many orchestrations, or senders of signals, to keep going")
	flags.IntVar(&f.fanOut, "fan-out", 10_000, "how many activities the fan-out has")
	flags.IntVar(&f.steps, "steps", 1000, "how many activities the chain has")
	flags.IntVar(&f.partitions, "partitions", 4, "how many partitions the hub has")
	return cmd
}

func (f benchFlags) workloads() ([]workload.Workload, error) {
	const most = 100_000 // within the limit of a history
	if min(f.inFlight, f.fanOut, f.steps) < 1 || max(f.inFlight, f.fanOut, f.steps) > most || f.duration <= 0 {
		return nil, limit.Refuse(fmt.Sprintf("give --in-flight, --fan-out and --steps each 1 to %d, and --duration more than zero", most))
	}
	all := []workload.Workload{workload.Rate(f.inFlight), workload.Latency(), workload.FanOut(f.fanOut), workload.Chain(f.steps), workload.Signals(f.inFlight)}
	var names []string
	for _, w := range all {
		names = append(names, w.Name)
	}
	for _, name := range f.only {
		if !slices.Contains(names, name) {
			return nil, limit.Refuse(fmt.Sprintf("%.40q is no workload; give --only some of %s", name, strings.Join(names, ", ")))
		}
	}
	return slices.DeleteFunc(all, func(w workload.Workload) bool { return len(f.only) > 0 && !slices.Contains(f.only, w.Name) }), nil
}

func (a *app) bench(ctx context.Context, hub *taskhub.Hub, chosen []workload.Workload, d time.Duration) error {
	engine, err := workload.On(ctx, hub)
	if err != nil {
		return err
	}
	for _, w := range chosen {
		value, err := w.Run(ctx, engine, d)
		if err == nil {
			err = result(a, measurement{w.Name, w.Title, value, w.Unit}, fmt.Sprintf("%-36s %12s", w.Title, workload.Format(value, w.Unit)))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
	}
	return nil
}

// withThrowawayHub removes its hub however fn ends, after an interrupt too.
func (a *app) withThrowawayHub(ctx context.Context, partitions int, fn func(*taskhub.Hub) error) error {
	if a.hub = "bench" + ids.New()[:12]; !a.onAzure() {
		folder, err := os.MkdirTemp(filepath.Dir(a.store), "taskhub-bench-")
		if err != nil {
			return fmt.Errorf("make a folder beside the store: %w; give --store a path in a folder that you can write", err)
		}
		defer os.RemoveAll(folder)
		a.store = filepath.Join(folder, "bench.db")
	}
	return a.withHub(ctx, taskhub.Options{Partitions: partitions}, func(hub *taskhub.Hub) error {
		info, err := hub.Info(ctx, nil)
		if err == nil {
			a.say(fmt.Sprintf("Measuring in hub %s at %s, which is deleted afterwards.", a.hub, info.Location))
			err = fn(hub)
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Minute)
		defer cancel()
		if a.options.Tracking != nil {
			err = errors.Join(err, empty(ctx, hub)) // deleting a hub leaves that store as it is
		}
		return errors.Join(err, hub.Delete(ctx, nil))
	})
}

func empty(ctx context.Context, hub *taskhub.Hub) error {
	_, err := hub.TerminateAll(ctx, tracking.Query{}, "", nil)
	for _, prefix := range []string{"", "@"} {
		for in, listErr := range hub.List(ctx, tracking.Query{IDPrefix: prefix}, &taskhub.ListOptions{OmitPayloads: true}) {
			if err = cmp.Or(err, listErr); err == nil && prefix == "" {
				_, err = hub.Wait(ctx, in.ID, nil)
			}
			if err == nil {
				err = hub.Purge(ctx, in.ID, &taskhub.PurgeOptions{EntityState: true})
			}
			if err != nil {
				return fmt.Errorf("empty the tracking store of hub %s: %w", hub.Name(), err)
			}
		}
	}
	return nil
}
