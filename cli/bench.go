package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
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
//
//json:label cli/measurement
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

  rate      three-step orchestrations a second, with many in flight
  latency   the median time of one of those on its own
  fan-out   the time of one orchestration whose activities run side by side
  chain     the time of one whose activities run one after another
  signals   signals that one entity counts in a second

It uses a hub of its own, whatever --hub says, and deletes that afterwards: on SQLite in a new
folder beside the file of --store, and on Azure in the account. It reads and changes no
other hub, but shares the disk or the account with them. Azure bills its requests.`,
		Example: a.examples("bench", "bench --only rate,latency --duration 10s", "bench --fan-out 500 --steps 100"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			chosen, err := f.workloads()
			if err != nil {
				return err
			}
			// A terminal or pipe that closes must not leave the hub behind.
			signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE) // the next result then fails to print
			ctx := cmd.Context()
			return a.withThrowawayHub(ctx, f.partitions, func(hub *taskhub.Hub) error { return a.bench(ctx, hub, chosen, f.duration) })
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.only, "only", nil, "the `WORKLOADS` to run, of rate, latency, fan-out, chain and signals; without it, each")
	flags.DurationVar(&f.duration, "duration", 3*time.Second, "how long to measure rate, latency and signals")
	flags.IntVar(&f.inFlight, "in-flight", 64, "how many orchestrations, or senders of signals, to keep going")
	flags.IntVar(&f.fanOut, "fan-out", 10_000, "how many activities the fan-out has")
	flags.IntVar(&f.steps, "steps", 1000, "how many activities the chain has")
	partitionsFlag(cmd, &f.partitions)
	return cmd
}

func (f benchFlags) workloads() ([]workload.Workload, error) {
	const most = 100_000 // within the limit of a history
	for flag, n := range map[string]int{"in-flight": f.inFlight, "fan-out": f.fanOut, "steps": f.steps} {
		if n < 1 || n > most {
			return nil, limit.Refuse(fmt.Sprintf("--%s is %d; use 1 to %d", flag, n, most))
		}
	}
	if f.duration <= 0 {
		return nil, limit.Refuse(fmt.Sprintf("--duration is %v; use a time such as 3s", f.duration))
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
	if engine.Worker != nil {
		defer func() { _ = engine.Worker.Stop(context.WithoutCancel(ctx)) }() // before its hub goes, with whatever it has left undone
	}
	if err != nil {
		return err
	}
	for _, w := range chosen {
		value, err := w.Run(ctx, engine, d)
		if err == nil {
			err = result(a, measurement{w.Name, w.Title, value, w.Unit}, fmt.Sprintf("%-8s %-36s %12s", w.Name, w.Title, workload.Format(value, w.Unit)))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
	}
	return nil
}

// withThrowawayHub removes its hub however fn ends, after an interrupt too.
func (a *app) withThrowawayHub(ctx context.Context, partitions int, fn func(*taskhub.Hub) error) error {
	a.hub = "bench" + ids.New()[:12]
	remains := fmt.Sprintf("Measuring in a new hub, which is deleted afterwards. If this is killed, run '%s hub delete --hub %s'.", a.name, a.hub)
	if !a.onAzure() {
		beside := filepath.Dir(a.store)
		if info, err := os.Stat(a.store); err == nil && info.IsDir() {
			beside = a.store
		}
		folder, err := os.MkdirTemp(beside, "taskhub-bench-")
		if err != nil {
			return fmt.Errorf("make a folder beside the store: %w; give --store a path in a folder that you can write", err)
		}
		defer os.RemoveAll(folder)
		a.store, remains = filepath.Join(folder, "bench.db"), fmt.Sprintf("Measuring in %s, which is deleted afterwards. If this is killed, remove that folder.", folder)
	}
	return a.withHub(ctx, taskhub.Options{Partitions: partitions}, func(hub *taskhub.Hub) error {
		a.say(remains)
		err := fn(hub)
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
