package test

import (
	"context"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/task"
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

func benchOverGRPC(b *testing.B) (run func()) {
	ctx, hub := b.Context(), benchFile(b)
	check := func(err error) {
		if err != nil && ctx.Err() == nil {
			b.Error(err)
		}
	}
	w, err := hub.StartWorker(ctx, task.NewRegistry(), nil)
	check(err)
	srv, err := server.New(hub, &server.Options{Worker: w})
	check(err)
	ln, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	check(err)
	conn, err := grpc.NewClient(ln.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(err)
	client := pb.NewTaskHubSidecarServiceClient(conn)
	var running sync.WaitGroup
	running.Go(func() { check(srv.Serve(ctx, server.Listeners{GRPC: ln})) })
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
