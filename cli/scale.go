package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/taskhub"
)

var adviceText = map[taskhub.Advice]string{
	taskhub.AddWorker:    "add a worker",
	taskhub.RemoveWorker: "remove a worker",
	taskhub.KeepWorkers:  "no change",
}

func (a *app) scaleCommand() *cobra.Command {
	var o taskhub.ScaleOptions
	cmd := &cobra.Command{
		Use:   "scale",
		Short: "Show the backlog, and whether to add or remove a worker",
		Long: `Watch the queues for a moment, and advise on the number of workers. A timer that is
not due is no backlog. Only workers that hold partitions can be counted, so give
--workers if there are others. The pool of a named queue counts as empty without it.`,
		Example: a.examples(
			"scale",
			"scale --workers 6 --window 20s --json",
			"scale --activities CreateShipment --activities-only --workers 2",
			"scale --queue gpu --activities-only --workers 2",
		),
		Args: argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			s, err := hub.Scale(ctx, &o)
			if err != nil {
				return err
			}
			return a.printScale(s)
		}),
	}
	flags := cmd.Flags()
	flags.IntVar(&o.Workers, "workers", 0, "advise for `N` running workers (default: those that hold partitions)")
	durationFlag(flags, &o.Window, "window", time.Second, "how long to watch")
	flags.StringSliceVar(&o.Queues, "queue", nil,
		"advise for workers that serve the queue of this `NAME`; can be repeated (default \"default\")")
	flags.StringSliceVar(&o.Activities, "activities", nil, "count only the activities with these `NAMES`")
	flags.BoolVar(&o.ActivitiesOnly, "activities-only", false, "advise for workers that have no orchestrations")
	flags.IntVar(&o.ActivitiesPerWorker, "max-activities", 0, "each worker runs `N` activities at once (default 128)")
	return cmd
}

func (a *app) printScale(s taskhub.Scale) error {
	if a.json {
		return writeJSON(a.stdout, view.OfScale(s))
	}
	header := []string{"QUEUE", "BACKLOG", "OLDEST", "IN PROGRESS"}
	if _, err := printTable(a, streamOf(s.Queues), header, queueCells); err != nil {
		return err
	}
	return a.printText("\n" + formatFields([]field{
		{"Workers", fmt.Sprint(s.Workers)},
		{"Wanted", fmt.Sprint(s.Wanted)},
		{"Advice", adviceText[s.Advice] + ": " + s.Reason},
	}))
}

func queueCells(q taskhub.Queue) []string {
	oldest := "-"
	if q.Backlog > 0 {
		oldest = q.Oldest.Round(100 * time.Millisecond).String()
	}
	return []string{q.Name, fmt.Sprint(q.Backlog), oldest, fmt.Sprint(q.InProgress)}
}

func (a *app) scalerCommand() *cobra.Command {
	var listen listenFlags
	cmd := &cobra.Command{
		Use:   "scaler",
		Short: "Tell KEDA how many workers the hub needs",
		Long: `Serve KEDA's external-scaler protocol over gRPC until stopped, and health checks and
/metrics over HTTP. It is no worker, and changes nothing.`,
		Example:     a.examples("scaler", "scaler --grpc :4002 --http :8081"),
		Args:        argsFromUse,
		Annotations: servingAnnotations,
		RunE:        func(cmd *cobra.Command, _ []string) error { return a.runScaler(cmd.Context(), &listen) },
	}
	listen.add(cmd.Flags(), service{"127.0.0.1:4002", "KEDA"}, service{"127.0.0.1:8081", "health checks and /metrics"})
	return cmd
}

func (a *app) runScaler(ctx context.Context, listen *listenFlags) error {
	listeners, err := listen.open(ctx, a.log)
	if err != nil {
		return err
	}
	defer closeListeners(listeners)
	if listeners.GRPC == nil && listeners.HTTP == nil {
		return limit.Refuse("--grpc and --http are both off, so there is nothing to serve; give an address")
	}
	return a.withServedHub(ctx, taskhub.Options{MustExist: true}, &listen.options, func(hub *taskhub.Hub) error {
		srv, err := server.NewScaler(hub, &listen.options)
		if err != nil {
			return err
		}
		return srv.Serve(ctx, listeners)
	})
}
