package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/cli/internal/samples"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/taskhub"
)

type workerFlags struct {
	hub     taskhub.Options
	worker  taskhub.WorkerOptions
	samples samples.Set
	drain   time.Duration
	listen  listenFlags
}

func (a *app) workerCommand() *cobra.Command {
	var f workerFlags
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run orchestrations and activities",
		Long: `Run orchestrations and activities until stopped. The hub is created if it does
not exist. Any number of workers can share a hub, and take over from each other.
Any of them may be handed any instance, so all must have the same orchestrations and entities.

It also serves a dashboard at http://localhost:8080, the HTTP API of Durable Functions,
and the Durable Task SDKs over gRPC, their workers too. A second worker on one machine
needs other addresses, or off.

Ctrl+C or SIGTERM lets running activities finish; a second one exits at once.`,
		Example:     a.examples("worker --samples", "worker --store shop.db --worker-id north --grpc off --http off"),
		Args:        argsFromUse,
		Annotations: servingAnnotations,
		RunE:        func(cmd *cobra.Command, _ []string) error { return a.runWorker(cmd.Context(), &f) },
	}
	f.addTo(cmd)
	return cmd
}

func (f *workerFlags) addTo(cmd *cobra.Command) {
	samplesFlag(cmd, &f.samples, "also run the samples Hello, ProcessOrder and ApproveOrder; "+
		"=orders leaves out CreateShipment, and =shipments is only that")

	flags := cmd.Flags()
	o := &f.worker
	flags.StringVar(&o.ID, "worker-id", "",
		"the worker's `NAME` in leases and logs (default: made from the host's name)")
	flags.StringVar(&o.App, "app", "",
		"the `NAME` of this deployment; of several on a hub, one runs orchestrations (default \"default\")")
	flags.StringVar((*string)(&o.PartitionManager), "partition-manager", "",
		"the `KIND` of leases, the same for all workers: table, blob or legacy-blob (default table)")
	flags.StringSliceVar(&o.Queues, "queue", nil,
		"run the activities of the queue of this `NAME`; can be repeated (default \"default\")")
	flags.IntVar(&o.MaxActivities, "max-activities", 0, "run at most `N` activities at once (default 128)")
	flags.StringToIntVar(&o.ActivityLimits, "activity-limit", nil,
		"run at most N of one activity at once, as `NAME=N`; can be repeated")
	flags.IntVar(&o.MaxEntities, "max-entities", 0, "run the operations of at most `N` entities at once (default 128)")
	flags.IntVar(&o.MaxOrchestrations, "max-orchestrations", 0,
		"run the code of at most `N` orchestrations at once (default 128)")
	durationFlag(flags, &o.LeaseDuration, "lease", 0,
		"how long a silent worker keeps its partitions (default 4s; on PostgreSQL 10s; on Azure 30s)")
	durationFlag(flags, &o.LockDuration, "lock", 0,
		"how long a silent worker keeps its messages (default 4s; on PostgreSQL 10s; on Azure 30s)")
	durationFlag(flags, &f.hub.MaxPollInterval, "max-poll", 0,
		"how long an idle worker may take to notice work (default 250ms; on Azure 9s)")
	durationFlag(flags, &f.drain, "drain", 30*time.Second, "how long running activities get to finish on a stop")
	partitionsFlag(cmd, &f.hub.Partitions)

	grpc := service{"127.0.0.1:4001", "the Durable Task SDKs"}
	http := service{"127.0.0.1:8080", "the dashboard, the HTTP API and /metrics"}
	f.listen.add(flags, grpc, http)
	f.listen.addPermissions(flags)
}

// runWorker opens the hub last, so that a mistake in the flags creates nothing.
func (a *app) runWorker(ctx context.Context, f *workerFlags) error {
	if err := a.checkWorkerFlags(f); err != nil {
		return err
	}
	listeners, err := f.listen.open(ctx, a.log)
	if err != nil {
		return err
	}
	defer closeListeners(listeners)

	if a.hasNoCode(f.samples) && listeners.GRPC == nil {
		a.log.Warn("this program has no code to run; " +
			"pass --samples, turn --grpc on for an SDK's worker, or build your own on cli.Main")
	}
	return a.withServedHub(ctx, f.hub, &f.listen.options, func(hub *taskhub.Hub) error {
		return a.runWorkerOn(ctx, hub, f, listeners)
	})
}

func (a *app) runWorkerOn(ctx context.Context, hub *taskhub.Hub, f *workerFlags, listeners server.Listeners) error {
	reg, cleanup, err := a.setUpCode(taskhub.NewContext(ctx, hub), f.samples)
	if err != nil {
		return err
	}
	defer cleanup()
	w, err := hub.StartWorker(ctx, reg, &f.worker)
	if err != nil {
		return err
	}
	f.listen.options.Worker = w
	srv, err := server.New(hub, &f.listen.options)
	if err != nil {
		a.drainWorker(w, f.drain) // No code may run after the cleanup.
		return err
	}
	if listeners.HTTP != nil {
		a.log.Info("the dashboard is ready", zap.String("url", dashboardURL(listeners)))
	}
	return a.serveUntilStopped(ctx, w, srv, listeners, f.drain)
}

func (a *app) checkWorkerFlags(f *workerFlags) error {
	store, err := a.storage()
	if err != nil {
		return err
	}
	return f.worker.Check(store)
}

// serveUntilStopped returns once the worker and the server have both stopped. An interrupt, or a failure of the server,
// drains the worker. The server is closed only after that, since the drain needs the results of the SDKs' workers.
func (a *app) serveUntilStopped(
	ctx context.Context, w *taskhub.Worker, srv *server.Server, listeners server.Listeners, drain time.Duration,
) error {
	group, untilStop := errgroup.WithContext(ctx)
	cancelDrain := context.AfterFunc(untilStop, func() {
		if ctx.Err() != nil {
			a.log.Info("draining; interrupt again to exit at once", zap.Duration("limit", drain))
		}
		a.drainWorker(w, drain)
	})
	defer cancelDrain()

	group.Go(func() error { return srv.Serve(context.WithoutCancel(ctx), listeners) })
	group.Go(func() error {
		defer srv.Close()
		return w.Wait()
	})
	return group.Wait()
}

func (a *app) drainWorker(w *taskhub.Worker, drain time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), drain)
	defer cancel()
	cancelWarning := context.AfterFunc(ctx, func() { a.log.Warn("the drain took too long; handing back what is left") })
	defer cancelWarning()
	_ = w.Stop(ctx) // Its only error is the timeout, which the warning reports.
}
