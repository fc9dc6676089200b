package main

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/rpc"
	"os"
	"sync/atomic"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"

	"github.com/taskhub-go/durable/internal/workload"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The realistic races have payloads of 2 KiB, steps that take 10 ms, and two processes on one store. Each process is a
// replica of a service: it takes a request, starts a workflow, and answers with the result. The measuring process
// stands for a load balancer, and gives the replicas requests in turn.
//
// That is the best set-up for DBOS, which runs a workflow where it was started, with no queue and no polling. taskhub
// runs an orchestration where its partition is, so about half of its runs go to the other process.

const (
	payloadBytes = 2 << 10
	stepTime     = 10 * time.Millisecond
	replicas     = 2
)

// realisticRate is the workload of the realistic races.
func realisticRate() workload.Workload {
	w := workload.Rate(64)
	w.Title = fmt.Sprintf("three steps of %v with 2 KiB, 64 in flight on %d processes", stepTime, replicas)
	return w
}

// order is the input and the result of a workflow, and of each of its steps.
type order struct {
	Steps, StepsDone int
	Details          string
}

// newDetails returns random text, which a store cannot compress to nothing.
func newDetails() string {
	random := make([]byte, base64.StdEncoding.DecodedLen(payloadBytes))
	_, _ = rand.Read(random) // It never fails.
	return base64.StdEncoding.EncodeToString(random)
}

// processOrder is a step. It stands for a call to another service.
func processOrder(_ context.Context, o order) (order, error) {
	time.Sleep(stepTime)
	o.StepsDone++
	o.Details = newDetails()
	return o, nil
}

// replica is one contestant in one process.
type replica struct {
	run func(order) (order, error)
	end func() error
}

// Chain serves one request of the load balancer.
func (r replica) Chain(steps int, stepsDone *int) error {
	result, err := r.run(order{Steps: steps, Details: newDetails()})
	if err != nil {
		return err
	}
	if len(result.Details) != payloadBytes {
		return fmt.Errorf("a result has %d bytes of details, and not %d", len(result.Details), payloadBytes)
	}
	*stepsDone = result.StepsDone
	return nil
}

func (r race) openReplica(ctx context.Context, contestant, store string) (replica, error) {
	if contestant == ours {
		return openHubReplica(ctx, r.storageAt(store))
	}
	return r.openDBOSReplica(ctx, store)
}

func openHubReplica(ctx context.Context, store taskhub.Storage) (replica, error) {
	const (
		fulfil  = task.Orchestration[order, order]("Fulfil")
		process = task.Activity[order, order]("Process")
	)
	reg := task.NewRegistry()
	process.Register(reg, processOrder)
	fulfil.Register(reg, func(ctx *task.Context, o order) (_ order, err error) {
		for err == nil && o.StepsDone < o.Steps {
			o, err = process.Call(ctx, o).Await()
		}
		return o, err
	})
	hub, err := taskhub.Open(ctx, store, nil)
	if err != nil {
		return replica{}, err
	}
	if _, err := hub.StartWorker(ctx, reg, nil); err != nil {
		return replica{}, errors.Join(err, hub.Close())
	}
	run := func(o order) (order, error) {
		started, err := taskhub.Start(ctx, hub, fulfil, o, nil)
		if err != nil {
			return order{}, err
		}
		return started.Result(ctx)
	}
	return replica{run: run, end: hub.Close}, nil
}

func (r race) openDBOSReplica(ctx context.Context, store string) (replica, error) {
	open := openDBOS
	if r.isOnPostgres() {
		open = openPostgresDBOS
	}
	engine, end, err := open(ctx, store)
	if err != nil {
		return replica{}, err
	}
	run := func(o order) (order, error) {
		handle, err := dbos.RunWorkflow(engine.(dbosEngine).ctx, dbosFulfil, o)
		if err != nil {
			return order{}, err
		}
		return handle.GetResult()
	}
	return replica{run: run, end: end}, nil
}

func dbosFulfil(ctx dbos.Context, o order) (_ order, err error) {
	for err == nil && o.StepsDone < o.Steps {
		o, err = dbos.RunAsStep(ctx, func(ctx context.Context) (order, error) { return processOrder(ctx, o) })
	}
	return o, err
}

// pipes joins the two pipes between the load balancer and a replica.
type pipes struct {
	io.Reader
	io.WriteCloser
}

// serveAsReplica answers requests until the standard input closes.
func (r race) serveAsReplica(ctx context.Context, j job) error {
	own, err := r.openReplica(ctx, j.Contestant, j.Store)
	if err != nil {
		return err
	}
	if err := rpc.RegisterName("Replica", own); err != nil {
		return errors.Join(err, own.end())
	}
	rpc.ServeConn(pipes{os.Stdin, os.Stdout})
	return own.end()
}

// balancer is an engine that passes each run to the next of its replicas.
type balancer struct {
	replicas []*rpc.Client
	requests atomic.Int64
}

func (b *balancer) Chain(_ context.Context, steps int) (stepsDone int, err error) {
	next := b.replicas[b.requests.Add(1)%int64(len(b.replicas))]
	err = next.Call("Replica.Chain", steps, &stepsDone)
	return stepsDone, err
}

func (*balancer) FanOut(context.Context, int) (int, error) { return 0, errors.ErrUnsupported }

// openReplicas returns a balancer once every replica is at work. A replica that is left behind by an error ends with
// this process, which closes its input.
func (r race) openReplicas(ctx context.Context, contestant, store string) (workload.Engine, func() error, error) {
	serve := job{Race: r.name, Contestant: contestant, Store: store, Role: serving}
	b := new(balancer)
	var stops []func() error
	for i := range replicas {
		client, wait, err := startReplica(ctx, serve, i)
		if err != nil {
			return nil, nil, err
		}
		b.replicas = append(b.replicas, client)
		stops = append(stops, client.Close, wait)
	}
	end := func() (err error) {
		for _, stop := range stops {
			err = errors.Join(err, stop())
		}
		return err
	}
	if contestant != ours {
		return b, end, nil
	}
	hub, err := taskhub.Open(ctx, r.storageAt(store), nil)
	if err != nil {
		return nil, nil, err
	}
	return b, end, errors.Join(awaitOwners(ctx, hub, replicas), hub.Close())
}

// startReplica returns once the process has answered a request, so that no two set up the store at the same time.
func startReplica(ctx context.Context, j job, number int) (_ *rpc.Client, wait func() error, _ error) {
	cmd := j.command(ctx)
	// A process of DBOS needs an ID of its own, or it would recover the other's running workflows as it starts.
	cmd.Env = append(cmd.Env, fmt.Sprint("DBOS__VMID=replica-", number))
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	client := rpc.NewClient(pipes{output, input})
	return client, cmd.Wait, client.Call("Replica.Chain", 1, new(int))
}
