package cli

import (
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
	"github.com/taskhub-go/durable/internal/workload"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

type benchFlags struct {
	only       []string
	duration   time.Duration
	inFlight   int
	steps      int
	fanOut     int
	partitions int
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
		Use:   "bench",
		Short: "Measure how fast the store runs orchestrations",
		Long: `Measure how fast the store runs orchestrations, with a client and a worker in this process,
default options, and activities that do nothing. Every result is checked.

  rate      three-step orchestrations a second, with many in flight
  latency   the median time of one of those on its own
  fan-out   the time of one orchestration whose activities run side by side
  chain     the time of one whose activities run one after another
  signals   signals that one entity counts in a second

It uses a hub of its own, whatever --hub says, and deletes that afterwards: on SQLite in a new
folder beside the file of --store, and elsewhere in the database or the account. It reads and
changes no other hub, but shares the disk or the server with them. Azure bills its requests.`,
		Example: a.examples("bench", "bench --only rate,latency --duration 10s", "bench --fan-out 500 --steps 100"),
		Args:    argsFromUse,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.runBench(cmd.Context(), f) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.only, "only", nil,
		"the `WORKLOADS` to run, of rate, latency, fan-out, chain and signals; without it, each")
	durationFlag(flags, &f.duration, "duration", 3*time.Second, "how long to measure rate, latency and signals")
	flags.IntVar(&f.inFlight, "in-flight", 64, "how many orchestrations, or senders of signals, to keep going")
	flags.IntVar(&f.fanOut, "fan-out", 10_000, "how many activities the fan-out has")
	flags.IntVar(&f.steps, "steps", 1000, "how many activities the chain has")
	partitionsFlag(cmd, &f.partitions)
	return cmd
}

func (a *app) runBench(ctx context.Context, f benchFlags) error {
	if err := f.check(); err != nil {
		return err
	}
	chosen, err := f.workloads()
	if err != nil {
		return err
	}
	// A terminal or a pipe that closes must not kill the process, which would leave the hub behind. The next result
	// fails to print instead.
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
	return a.withTemporaryHub(ctx, f.partitions, func(hub *taskhub.Hub) error {
		return a.measure(ctx, hub, chosen, f.duration)
	})
}

func (f benchFlags) check() error {
	const most = 100_000 // So many steps are within the limit of a history.
	for flag, n := range map[string]int{"in-flight": f.inFlight, "fan-out": f.fanOut, "steps": f.steps} {
		if n < 1 || n > most {
			return refusef("--%s is %d; use 1 to %d", flag, n, most)
		}
	}
	if f.duration <= 0 {
		return refusef("--duration is %v; use a time such as 3s", f.duration)
	}
	return nil
}

// workloads returns the workloads that --only names, or all of them.
func (f benchFlags) workloads() ([]workload.Workload, error) {
	all := []workload.Workload{
		workload.Rate(f.inFlight),
		workload.Latency(),
		workload.FanOut(f.fanOut),
		workload.Chain(f.steps),
		workload.Signals(f.inFlight),
	}
	if len(f.only) == 0 {
		return all, nil
	}
	var names []string
	var chosen []workload.Workload
	for _, w := range all {
		names = append(names, w.Name)
		if slices.Contains(f.only, w.Name) {
			chosen = append(chosen, w)
		}
	}
	for _, name := range f.only {
		if !slices.Contains(names, name) {
			return nil, refusef("%.40q is no workload; give --only some of %s", name, strings.Join(names, ", "))
		}
	}
	return chosen, nil
}

// measure runs the workloads one after another, and prints a line for each.
func (a *app) measure(ctx context.Context, hub *taskhub.Hub, chosen []workload.Workload, d time.Duration) error {
	engine, err := workload.StartWorker(ctx, hub)
	if engine.Worker != nil {
		// The worker must stop before its hub is deleted. Any work that it leaves undone goes with the hub.
		defer func() { _ = engine.Worker.Stop(context.WithoutCancel(ctx)) }()
	}
	if err != nil {
		return err
	}
	for _, w := range chosen {
		value, err := w.Run(ctx, engine, d)
		if err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
		m := measurement{Workload: w.Name, Description: w.Title, Value: value, Unit: w.Unit}
		text := fmt.Sprintf("%-8s %-36s %12s", w.Name, w.Title, workload.Format(value, w.Unit))
		if err := printResult(a, m, text); err != nil {
			return fmt.Errorf("%s: %w", w.Name, err)
		}
	}
	return nil
}

// withTemporaryHub points the app at a new hub, and deletes that hub however fn ends, after an interrupt too.
func (a *app) withTemporaryHub(ctx context.Context, partitions int, fn func(*taskhub.Hub) error) error {
	const announcement = "Measuring in %s, which is deleted afterwards. If this is killed, %s."
	a.hub = "bench" + ids.New()[:12]
	place := "a new hub"
	remedy := fmt.Sprintf("run '%s hub delete --hub %s'", a.name, a.hub)
	if a.onSQLite() {
		folder, err := makeFolderBeside(a.store)
		if err != nil {
			return err
		}
		defer os.RemoveAll(folder)
		a.store = filepath.Join(folder, "bench.db")
		place = folder
		remedy = "remove that folder"
	}
	return a.withHub(ctx, taskhub.Options{Partitions: partitions}, func(hub *taskhub.Hub) error {
		a.sayf(announcement, place, remedy)
		err := fn(hub)
		return errors.Join(err, a.deleteTemporaryHub(ctx, hub))
	})
}

// makeFolderBeside makes a new folder on the same disk as a SQLite store.
func makeFolderBeside(store string) (string, error) {
	parent := filepath.Dir(store)
	if info, err := os.Stat(store); err == nil && info.IsDir() {
		parent = store
	}
	folder, err := os.MkdirTemp(parent, "taskhub-bench-")
	if err != nil {
		const remedy = "give --store a path in a folder that you can write"
		return "", fmt.Errorf("make a folder beside the store: %w; %s", err, remedy)
	}
	return folder, nil
}

func (a *app) deleteTemporaryHub(ctx context.Context, hub *taskhub.Hub) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Minute)
	defer cancel()

	// Deleting a hub leaves a custom tracking store as it is.
	var purgeErr error
	if a.options.Tracking != nil {
		if err := purgeEverything(ctx, hub); err != nil {
			purgeErr = fmt.Errorf("empty the tracking store of hub %s: %w", hub.Name(), err)
		}
	}
	return errors.Join(purgeErr, hub.Delete(ctx, nil))
}

// purgeEverything removes all of a hub's instances, live ones too, and all of its entities.
func purgeEverything(ctx context.Context, hub *taskhub.Hub) error {
	if _, err := hub.TerminateAll(ctx, tracking.Query{}, "", nil); err != nil {
		return err
	}
	orchestrations := tracking.Query{}
	entities := tracking.Query{IDPrefix: "@"}
	for _, q := range []tracking.Query{orchestrations, entities} {
		for in, err := range hub.List(ctx, q, &taskhub.ListOptions{OmitPayloads: true}) {
			if err != nil {
				return err
			}
			if !ids.IsEntity(in.ID) {
				if _, err := hub.Wait(ctx, in.ID, nil); err != nil {
					return err
				}
			}
			if err := hub.Purge(ctx, in.ID, &taskhub.PurgeOptions{EntityState: true}); err != nil {
				return err
			}
		}
	}
	return nil
}
