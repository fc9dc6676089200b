package server

import (
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/taskhub"
)

func TestScalerPushesChangesAndServesNothingElse(t *testing.T) {
	t.Parallel()
	s := unserved(t, Options{})
	s.ok(s.worker.Stop(s.ctx))
	s.server = must(NewScaler(s.hub, &Options{Token: "secret"}))(s)
	l := Listeners{GRPC: s.listen(), HTTP: s.listen()}
	s.serve(l)
	s.grpc, s.http = l.GRPC.Addr().String(), l.HTTP.Addr().String()
	keda := pb.NewExternalScalerClient(s.dial())
	trigger := func(key, value string) *pb.ScaledObjectRef {
		keys := map[string]string{"scalerAddress": "x", "tokenFromEnv": "secret", "pushInterval": "100ms"}
		keys[key] = value
		return &pb.ScaledObjectRef{ScalerMetadata: keys}
	}
	s.code(errOf(keda.IsActive(s.ctx, trigger("tokenFromEnv", "wrong"))), codes.Unauthenticated, "tokenFromEnv")
	s.code(errOf(keda.GetMetricSpec(s.ctx, trigger("activitiesPerWorker", "0"))), codes.InvalidArgument, "from 1 up")
	sdk := pb.NewTaskHubSidecarServiceClient(s.dial())
	s.code(errOf(sdk.PurgeInstances(s.signed("secret"), nil)), codes.Unimplemented)
	s.request("GET instances?code=secret", "", 404)

	ref := trigger("", "")
	stream := must(keda.StreamIsActive(s.ctx, ref))(s)
	same(s, "active at first", must(stream.Recv())(s).GetResult(), false)
	must(taskhub.Start(s.ctx, s.hub, Greet, "Ada", nil))(s)
	same(s, "active after a start", must(stream.Recv())(s).GetResult(), true)
	metrics := must(keda.GetMetrics(s.ctx, &pb.GetMetricsRequest{ScaledObjectRef: ref, MetricName: "s0-workers"}))(s)
	same(s, "metrics", metrics.GetMetricValues(),
		[]*pb.MetricValue{{MetricName: "s0-workers", MetricValue: 1, MetricValueFloat: 1}})
	forActivities := must(keda.IsActive(s.ctx, trigger("activitiesOnly", "true")))(s)
	same(s, "active for activities", forActivities.GetResult(), false)
	must(s.hub.StartWorker(s.ctx, registry(), nil))(s)
	same(s, "active once it is done", must(stream.Recv())(s).GetResult(), false)

	s.ok(s.hub.Close())
	if _, err := stream.Recv(); err == nil {
		t.Error("a store that does not answer was reported on")
	}
	s.ok(s.server.Close())
}
