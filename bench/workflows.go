package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cschleiden/go-workflows/backend"
	"github.com/cschleiden/go-workflows/backend/monoprocess"
	"github.com/cschleiden/go-workflows/backend/sqlite"
	"github.com/cschleiden/go-workflows/client"
	"github.com/cschleiden/go-workflows/worker"
	"github.com/cschleiden/go-workflows/workflow"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/workload"
)

type workflowsEngine struct{ client *client.Client }

// openWorkflows uses what go-workflows offers for one process: single-worker mode, and the wrapper that spares polls.
func openWorkflows(ctx context.Context, path string) (workload.Engine, func() error, error) {
	store := sqlite.NewSqliteBackend(path+syncEachCommit, sqlite.WithBackendOptions(
		backend.WithLogger(slog.New(slog.DiscardHandler)),
		backend.WithMaxHistorySize(1_000_000),
	))
	wrapped := monoprocess.NewMonoprocessBackend(store)
	options := worker.DefaultOptions
	options.SingleWorkerMode = true
	w := worker.New(wrapped, &options)

	ctx, stop := context.WithCancel(ctx)
	end := func() error {
		stop()
		return errors.Join(w.WaitForCompletion(), store.Close())
	}
	err := errors.Join(
		w.RegisterWorkflow(workflowsChain),
		w.RegisterWorkflow(workflowsFanOut),
		w.RegisterActivity(workflowsStep),
		w.Start(ctx),
	)
	return workflowsEngine{client.New(wrapped)}, end, err
}

func workflowsStep(_ context.Context, n int) (int, error) { return n + 1, nil }

func workflowsChain(ctx workflow.Context, steps int) (n int, err error) {
	for range steps {
		n, err = workflow.ExecuteActivity[int](ctx, workflow.DefaultActivityOptions, workflowsStep, n).Get(ctx)
		if err != nil {
			return 0, err
		}
	}
	return n, nil
}

func workflowsFanOut(ctx workflow.Context, steps int) (sum int, err error) {
	calls := make([]workflow.Future[int], steps)
	for i := range calls {
		calls[i] = workflow.ExecuteActivity[int](ctx, workflow.DefaultActivityOptions, workflowsStep, 0)
	}
	for _, call := range calls {
		n, failure := call.Get(ctx)
		sum += n
		err = errors.Join(err, failure)
	}
	return sum, err
}

func (e workflowsEngine) Chain(ctx context.Context, steps int) (int, error) {
	return e.run(ctx, workflowsChain, steps)
}

func (e workflowsEngine) FanOut(ctx context.Context, steps int) (int, error) {
	return e.run(ctx, workflowsFanOut, steps)
}

func (e workflowsEngine) run(ctx context.Context, fn func(workflow.Context, int) (int, error), steps int) (int, error) {
	options := client.WorkflowInstanceOptions{InstanceID: ids.NewOrdered()}
	instance, err := e.client.CreateWorkflowInstance(ctx, options, fn, steps)
	if err != nil {
		return 0, err
	}
	return client.GetWorkflowResult[int](ctx, e.client, instance, time.Hour)
}
