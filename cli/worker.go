package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/cli/internal/samples"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) workerCommand() *cobra.Command {
	var (
		hubOptions  taskhub.Options
		o           taskhub.WorkerOptions
		withSamples samples.Set
		drain       time.Duration
		listen      listenFlags
	)
	cmd := &cobra.Command{
		Use: "worker", Short: "Run orchestrations and activities", Args: takes, Annotations: serving,
		Long: `Run orchestrations and activities until stopped. The hub is created if it does
not exist. Any number of workers can share a hub, and take over from each other.
Any of them may be handed any instance, so all must have the same orchestrations and entities.

It also serves a dashboard at http://localhost:8080, the HTTP API of Durable Functions,
and the Durable Task SDKs over gRPC, their workers too. A second worker on one machine
needs other addresses, or off.

Ctrl+C or SIGTERM lets running activities finish; a second one exits at once.`,
		Example: a.examples("worker --samples", "worker --store shop.db --worker-id north --grpc off --http off"),
	}
	flags := cmd.Flags()
	flags.VarPF(&withSamples, "samples", "", "also run the samples Hello, ProcessOrder and ApproveOrder; =orders leaves out CreateShipment, and =shipments is only that").NoOptDefVal = "all"
	flags.StringVar(&o.ID, "worker-id", "", "the worker's `NAME` in leases and logs (default: made from the host's name)")
	flags.StringVar(&o.App, "app", "", "the `NAME` of this deployment; of several on a hub, one runs orchestrations (default \"default\")")
	flags.StringVar((*string)(&o.PartitionManager), "partition-manager", "", "the `KIND` of leases, the same for all workers: table, blob or legacy-blob (default table)")
	flags.IntVar(&o.MaxActivities, "max-activities", 0, "run at most `N` activities at once (default 128)")
	flags.StringToIntVar(&o.ActivityLimits, "activity-limit", nil, "run at most N of one activity at once, as `NAME=N`; can be repeated")
	flags.IntVar(&o.MaxEntities, "max-entities", 0, "run the operations of at most `N` entities at once (default 128)")
	flags.IntVar(&o.MaxOrchestrations, "max-orchestrations", 0, "run at most `N` episodes at once (default 128)")
	flags.DurationVar(&o.LeaseDuration, "lease", 0, "how long a dead worker keeps its partitions (default 4s; on Azure 30s)")
	flags.DurationVar(&o.LockDuration, "lock", 0, "how long a dead worker keeps its messages (default 4s; on Azure 30s)")
	flags.DurationVar(&hubOptions.MaxPollInterval, "max-poll", 0, "how long an idle worker may take to notice work (default 250ms; on Azure 9s)")
	flags.DurationVar(&drain, "drain", 30*time.Second, "how long running activities get to finish on a stop")
	partitionsFlag(cmd, &hubOptions.Partitions)
	listen.add(flags, address{"127.0.0.1:4001", "the Durable Task SDKs"}, address{"127.0.0.1:8080", "the dashboard, the HTTP API and /metrics"})
	listen.addPermissions(flags)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, log := cmd.Context(), a.log
		if err := a.checkWorker(o, drain); err != nil {
			return err
		}
		listeners, err := listen.open(ctx, log)
		if err != nil {
			return err
		}
		defer closeListeners(listeners)
		if a.codeless(withSamples) && listeners.GRPC == nil {
			log.Warn("this program has no code to run; pass --samples, turn --grpc on for an SDK's worker, or build your own on cli.Main")
		}
		reg, cleanup, err := a.registry(ctx, withSamples)
		if err != nil {
			return err
		}
		defer cleanup()
		return a.withServedHub(ctx, hubOptions, &listen.options, func(hub *taskhub.Hub) error {
			w, err := hub.StartWorker(ctx, reg, &o)
			if err != nil {
				return err
			}
			listen.options.Worker = w
			srv, err := server.New(hub, &listen.options)
			if err != nil {
				return err
			}
			if listeners.HTTP != nil {
				log.Info("the dashboard is ready", zap.String("url", dashboardURL(listeners)))
			}
			// The server outlasts the drain, which needs the results of the SDKs' workers.
			group, ended := errgroup.WithContext(ctx)
			defer context.AfterFunc(ended, func() {
				if ctx.Err() != nil {
					log.Info("draining; interrupt again to exit at once", zap.Duration("limit", drain))
				}
				stopWorker(w, drain, log)
			})()
			group.Go(func() error { return srv.Serve(context.WithoutCancel(ctx), listeners) })
			group.Go(func() error {
				defer srv.Close()
				return w.Wait()
			})
			return group.Wait()
		})
	}
	return cmd
}

// checkWorker refuses bad options before anything is created.
func (a *app) checkWorker(o taskhub.WorkerOptions, drain time.Duration) error {
	if drain < 0 {
		return limit.Refuse(fmt.Sprintf("--drain is %v; use 0 or a time such as 30s", drain))
	}
	store, err := a.storage()
	if err != nil {
		return err
	}
	return o.Check(store)
}

func (a *app) codeless(withSamples samples.Set) bool {
	return a.reg == nil && a.options.Setup == nil && withSamples == samples.None
}

// registry returns the functions that a worker is to run, and what to call once it has stopped.
func (a *app) registry(ctx context.Context, withSamples samples.Set) (*task.Registry, func(), error) {
	reg := a.reg
	if reg == nil {
		reg = task.NewRegistry()
	}
	// A signal interrupts Setup itself, but what it has opened must last through the drain.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	cleanup := func() { end() }
	if a.options.Setup != nil {
		keep := context.AfterFunc(ctx, end)
		own, err := a.options.Setup(life, reg)
		keep()
		if err != nil {
			end()
			return nil, nil, fmt.Errorf("set up the worker: %w", err)
		}
		if own != nil {
			cleanup = func() { own(); end() }
		}
	}
	samples.Register(reg, withSamples)
	return reg, cleanup, nil
}

func stopWorker(w *taskhub.Worker, drain time.Duration, log *zap.Logger) {
	ctx, cancel := context.WithTimeout(context.Background(), drain)
	defer cancel()
	defer context.AfterFunc(ctx, func() { log.Warn("the drain took too long; handing back what is left") })()
	_ = w.Stop(ctx) // its only error is the one just logged
}
