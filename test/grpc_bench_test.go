package test

import (
	"context"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// BenchmarkThroughGRPC runs three steps with the client and the worker both on
// gRPC. It alternates that with the same steps on an embedded worker, and reports both.
func BenchmarkThroughGRPC(b *testing.B) {
	hub := benchHub(b)
	embedded, remote := func() { benchRun(b, hub, benchChain, 3) }, benchOverGRPC(b)
	const batch = 2000
	var took [2]time.Duration
	var alone [2][]time.Duration
	for b.Loop() {
		for i, run := range []func(){embedded, remote} {
			took[i] += inFlight(64, batch, run)
			for range 5 {
				time.Sleep(100 * time.Millisecond) // so that the hub is idle
				alone[i] = append(alone[i], inFlight(1, 1, run))
			}
		}
	}
	b.ReportMetric(float64(b.N*batch)/took[1].Seconds(), "orchestrations/s")
	b.ReportMetric(took[0].Seconds()/took[1].Seconds(), "of-embedded")
	for i, unit := range []string{"idle-embedded-ms", "idle-gRPC-ms"} {
		slices.Sort(alone[i])
		b.ReportMetric(alone[i][len(alone[i])/2].Seconds()*1000, unit)
	}
}

// BenchmarkFanOutThroughSDK runs fan-outs of 1,000 and of 10,000 in the JavaScript SDK. The larger should take at most
// 12 times as long.
func BenchmarkFanOutThroughSDK(b *testing.B) {
	if _, err := os.Stat("js/node_modules"); err != nil {
		b.Skip("the JavaScript SDK is not installed; run make test, with Node.js 20")
	}
	hub, address := benchServer(b)
	node := exec.CommandContext(b.Context(), "node", "js/fanout.js", address)
	node.Stderr = os.Stderr
	if _, err := node.StdinPipe(); err != nil {
		b.Fatal(err)
	}
	if err := node.Start(); err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = node.Wait() }) // The end of the context has killed it.

	new(fanOutCost).add(b, hub, 1000, 10) // This warms the SDK up.
	var small, large fanOutCost
	for b.Loop() {
		small.add(b, hub, 1000, 10)
		large.add(b, hub, 10_000, 1)
	}
	b.ReportMetric(large.seconds()/small.seconds(), "times-1000")
	b.ReportMetric(large.seconds(), "s/10000")
	b.ReportMetric(float64(small.turns)/float64(small.runs), "turns/1000")
	b.ReportMetric(float64(large.turns)/float64(large.runs), "turns/10000")
}

// fanOutCost adds up some runs of benchFanOut.
type fanOutCost struct {
	runs, turns int
	took        time.Duration
}

func (c *fanOutCost) seconds() float64 { return c.took.Seconds() / float64(c.runs) }

func (c *fanOutCost) add(b *testing.B, hub *taskhub.Hub, size, runs int) {
	for range runs {
		began := time.Now()
		run, err := taskhub.Start(b.Context(), hub, benchFanOut, size, nil)
		if err != nil {
			b.Fatal(err)
		}
		if got, err := run.Result(b.Context()); err != nil || got != size {
			b.Fatalf("result = %d, %v; want %d", got, err, size)
		}
		c.took += time.Since(began)
		c.runs++
		for e, err := range hub.History(b.Context(), run.ID(), nil) {
			if err != nil {
				b.Fatal(err)
			}
			if e.Kind == history.OrchestratorStarted {
				c.turns++
			}
		}
	}
}

// benchCheck returns a function that fails the benchmark on an error, unless the benchmark is over.
func benchCheck(b *testing.B) func(error) {
	ctx := b.Context()
	return func(err error) {
		if err != nil && ctx.Err() == nil {
			b.Error(err)
		}
	}
}

// benchServer serves gRPC for a new hub that has no Go code.
func benchServer(b *testing.B) (_ *taskhub.Hub, address string) {
	ctx, hub, check := b.Context(), benchFile(b), benchCheck(b)
	w, err := hub.StartWorker(ctx, task.NewRegistry(), nil)
	check(err)
	srv, err := server.New(hub, &server.Options{Worker: w})
	check(err)
	ln, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	check(err)
	var serving sync.WaitGroup
	serving.Go(func() { check(srv.Serve(ctx, server.Listeners{GRPC: ln})) })
	b.Cleanup(serving.Wait)
	return hub, ln.Addr().String()
}

func benchOverGRPC(b *testing.B) (run func()) {
	ctx, check := b.Context(), benchCheck(b)
	_, address := benchServer(b)
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	client := pb.NewTaskHubSidecarServiceClient(conn)
	var running sync.WaitGroup
	b.Cleanup(func() {
		check(conn.Close())
		running.Wait()
	})
	stream, err := client.GetWorkItems(ctx, nil)
	check(err)
	running.Go(func() {
		for item, err := stream.Recv(); err == nil; item, err = stream.Recv() {
			running.Go(func() { check(benchWork(ctx, client, item)) })
		}
	})
	run = func() {
		started, err := client.StartInstance(ctx, &pb.CreateInstanceRequest{Name: string(benchChain)})
		check(err)
		done, err := client.WaitForInstanceCompletion(ctx, &pb.GetInstanceRequest{
			InstanceId:          started.GetInstanceId(),
			GetInputsAndOutputs: true,
		})
		if got := done.GetOrchestrationState().GetOutput().GetValue(); err != nil || got != "3" {
			b.Errorf("result = %s, %v; want 3", got, err)
		}
	}
	run()
	return run
}

// benchWork is an SDK's worker that has just benchChain and benchStep.
func benchWork(ctx context.Context, client pb.TaskHubSidecarServiceClient, item *pb.WorkItem) (err error) {
	if r := item.GetActivityRequest(); r != nil {
		n, _ := strconv.Atoi(r.GetInput().GetValue())
		_, err = client.CompleteActivityTask(ctx, &pb.ActivityResponse{
			Result:          wrapperspb.String(strconv.Itoa(n + 1)),
			CompletionToken: item.GetCompletionToken(),
		})
	} else if r := item.GetOrchestratorRequest(); r != nil {
		action, last := new(pb.OrchestratorAction), wrapperspb.String("0")
		for _, e := range slices.Concat(r.GetPastEvents(), r.GetNewEvents()) {
			if done := e.GetTaskCompleted(); done != nil {
				action.Id++
				last = done.GetResult()
			}
		}
		action.OrchestratorActionType = &pb.OrchestratorAction_ScheduleTask{ScheduleTask: &pb.ScheduleTaskAction{
			Name:  string(benchStep),
			Input: last,
		}}
		if action.Id == 3 {
			complete := &pb.CompleteOrchestrationAction{
				OrchestrationStatus: pb.OrchestrationStatus_ORCHESTRATION_STATUS_COMPLETED,
				Result:              last,
			}
			action.OrchestratorActionType = &pb.OrchestratorAction_CompleteOrchestration{
				CompleteOrchestration: complete,
			}
		}
		_, err = client.CompleteOrchestratorTask(ctx, &pb.OrchestratorResponse{
			Actions:         []*pb.OrchestratorAction{action},
			CompletionToken: item.GetCompletionToken(),
		})
	}
	return err
}
