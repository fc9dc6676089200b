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

// openWorkflows uses what go-workflows offers for one process: the wrapper that spares it polls, and single-worker mode.
func openWorkflows(ctx context.Context, path string) (workload.Engine, func() error, error) {
	store := sqlite.NewSqliteBackend(path+durably,
		sqlite.WithBackendOptions(backend.WithLogger(slog.New(slog.DiscardHandler)), backend.WithMaxHistorySize(1_000_000)))
	b, options := monoprocess.NewMonoprocessBackend(store), worker.DefaultOptions
	options.SingleWorkerMode = true
	w := worker.New(b, &options)
	ctx, stop := context.WithCancel(ctx)
	err := errors.Join(w.RegisterWorkflow(workflowsChain), w.RegisterWorkflow(workflowsFanOut), w.RegisterActivity(workflowsStep), w.Start(ctx))
	return workflowsEngine{client.New(b)}, func() error {
		stop()
		return errors.Join(w.WaitForCompletion(), store.Close())
	}, err
}

func workflowsStep(_ context.Context, n int) (int, error) { return n + 1, nil }

func workflowsChain(ctx workflow.Context, steps int) (n int, err error) {
	for i := 0; i < steps && err == nil; i++ {
		n, err = workflow.ExecuteActivity[int](ctx, workflow.DefaultActivityOptions, workflowsStep, n).Get(ctx)
	}
	return n, err
}

func workflowsFanOut(ctx workflow.Context, steps int) (sum int, err error) {
	calls := make([]workflow.Future[int], steps)
	for i := range calls {
		calls[i] = workflow.ExecuteActivity[int](ctx, workflow.DefaultActivityOptions, workflowsStep, 0)
	}
	for _, call := range calls {
		n, failure := call.Get(ctx)
		sum, err = sum+n, errors.Join(err, failure)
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
	instance, err := e.client.CreateWorkflowInstance(ctx, client.WorkflowInstanceOptions{InstanceID: ids.NewOrdered()}, fn, steps)
	if err != nil {
		return 0, err
	}
	return client.GetWorkflowResult[int](ctx, e.client, instance, time.Hour)
}
