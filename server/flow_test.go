package server

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestLimitsOverHTTPAndOnTheDashboard(t *testing.T) {
	s := newSite(t, Options{})
	s.exactly("GET limits", "", 200, "[]")
	s.request("PUT limits/PerTenant", `{"concurent": 1}`, 400, "the body is no bound")
	s.request("PUT limits/PerTenant", `{"rate": 1}`, 400, "a rate without a period")
	s.request("PUT limits/PerTenant", `{"concurrent": 1}`, 204)
	s.request("POST orchestrators/Relay/a?priority=high", "0", 400, "whole number")
	s.request("POST orchestrators/Relay/a?limitKey=k", "0", 400, "limit name")
	for _, id := range []string{"a", "b"} {
		s.request("POST orchestrators/Relay/"+id+"?limit=PerTenant&limitKey=%3Cb%3E&priority=2", "0", 202)
	}
	s.until("one waits", func() bool { return must(s.hub.Limits(s.ctx, nil))(s)[0].Waiting == 1 })

	s.request("GET limits", "", 200, `"bound":{"concurrent":1},"overridden":true`, `"inUse":1,"waiting":1`)
	s.request("GET instances/b?showWaitingFor=true", "", 202, `"for":"limit","holder":"a","limit":"PerTenant"`)
	s.request("GET /hub", "", 200, "1 at once", "1 waiting under <bdi>“&lt;b&gt;”</bdi>")
	s.request("GET /instance?id=b", "", 200,
		"<strong>PerTenant</strong></a> for <bdi>&lt;b&gt;</bdi>, with 0 ahead")

	s.request("DELETE limits/PerTenant", "", 204)
	s.request("DELETE limits/PerTenant", "", 404)
	s.until("the key has heard", func() bool { return must(s.hub.Explain(s.ctx, "b", nil))(s)[0].Stalled != "" })
	s.request("GET /instance?id=b", "", 200, "nobody has defined the limit")
}

// OnGPU calls the activity "theirs" in the queue "gpu".
const OnGPU = task.Orchestration[int, string]("OnGPU")

func callOnGPU(ctx *task.Context, _ int) (string, error) {
	return task.Activity[int, string]("theirs").Call(ctx, 0, task.Queue("gpu")).Await()
}

func TestSDKWorkerJoinsAQueueByAHeader(t *testing.T) {
	s := newSite(t, Options{})
	plain := s.connect(nil)
	run := must(taskhub.Start(s.ctx, s.hub, OnGPU, 0, nil))(s)
	s.until("the call is queued", func() bool { return must(s.hub.Info(s.ctx, nil))(s).WorkItems == 1 })
	plain.idle()
	s.request("GET /hub", "", 200, `<td><bdi class="id">gpu</bdi>`)

	misnamed := metadata.AppendToOutgoingContext(s.ctx, queuesHeader, "GPU")
	stream := must(s.GetWorkItems(misnamed, nil))(s)
	s.code(errOf(stream.Recv()), codes.InvalidArgument, queuesHeader, "lower-case")

	s.ctx = metadata.AppendToOutgoingContext(s.ctx, queuesHeader, "other, gpu")
	pool := s.connect(nil)
	pool.result(pool.next(), `"drawn"`)
	same(s, "result", must(run.Result(s.ctx))(s), "drawn")

	s.start("default", string(Outsource))
	plain.next()
	pool.idle()
}

func TestCallsForAnSDKWorkerTakeTurns(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(&pb.GetWorkItemsRequest{MaxConcurrentActivityWorkItems: 1})
	const flood = 300
	var calls []*pb.OrchestratorAction
	for i := range flood {
		calls = append(calls, call(int32(i), "theirs"))
	}
	s.start("flood", "fanOut")
	p.turn("executionStarted", calls...)
	first := p.next()
	s.start("small", string(Outsource))
	s.until("the call is queued", func() bool { return must(s.hub.Info(s.ctx, nil))(s).WorkItems == flood+1 })

	p.result(first, "0")
	for ahead := 0; ahead < 5; {
		item := p.next()
		r := item.GetActivityRequest()
		if r.GetOrchestrationInstance().GetInstanceId() == "small" {
			return
		}
		if r != nil {
			p.result(item, "0")
			ahead++
		}
	}
	t.Error("the small instance waits behind the flood")
}

func TestScalerMeasuresOneQueue(t *testing.T) {
	t.Parallel()
	s := unserved(t, Options{})
	s.server = must(NewScaler(s.hub, nil))(s)
	l := Listeners{GRPC: s.listen()}
	s.serve(l)
	s.grpc = l.GRPC.Addr().String()
	keda := pb.NewExternalScalerClient(s.dial())
	isActive := func(queue string) (bool, error) {
		keys := map[string]string{"queue": queue, "activitiesOnly": "true"}
		reply, err := keda.IsActive(s.ctx, &pb.ScaledObjectRef{ScalerMetadata: keys})
		return reply.GetResult(), err
	}

	must(taskhub.Start(s.ctx, s.hub, OnGPU, 0, nil))(s)
	s.until("the queue wants a worker", func() bool { return must(isActive("gpu"))(s) })
	same(s, "active for the default queue", must(isActive("default"))(s), false)
	s.code(errOf(isActive("GPU")), codes.InvalidArgument, "queue name")
}
