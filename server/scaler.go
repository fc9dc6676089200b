package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/poll"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/taskhub"
)

// NewScaler returns a server that answers KEDA as an external scaler, for triggers of the
// types external and external-push. It has neither the Durable Task service nor the
// management API, so its callers can change nothing. Its one metric is [taskhub.Demand.Wanted].
//
// A trigger's metadata can set the [taskhub.DemandOptions] as activities (with commas),
// activitiesOnly and activitiesPerWorker, and how often a stream looks as pushInterval.
// KEDA sends no header, so it brings the token there too, as tokenFromEnv.
func NewScaler(hub *taskhub.Hub, options *Options) (*Server, error) {
	if options != nil && options.Worker != nil {
		return nil, limit.Refuse("make a scaler: it serves no worker; leave Options.Worker unset")
	}
	return newServer(hub, options, true)
}

const (
	workersMetric = "workers"
	// maxTriggerBytes bounds a request, which is read before its token is known.
	maxTriggerBytes = 64 << 10

	defaultPushInterval = 2 * time.Second
	minPushInterval     = 100 * time.Millisecond
)

// trigger is what one of KEDA's scaled objects asks about.
type trigger struct {
	taskhub.DemandOptions
	// pushInterval is how often a stream reads the demand.
	pushInterval time.Duration
}

// parseTrigger reports every value that is invalid. It passes over keys that it does not know, which are KEDA's own.
func parseTrigger(metadata map[string]string) (trigger, error) {
	t := trigger{pushInterval: defaultPushInterval}
	var errs []error
	refuse := func(key, validForm string) {
		text := fmt.Sprintf("the trigger's %s is %.40q; use %s", key, metadata[key], validForm)
		errs = append(errs, limit.Refuse(text))
	}
	var err error
	if text, given := metadata["activities"]; given {
		for name := range strings.SplitSeq(text, ",") {
			t.Activities = append(t.Activities, strings.TrimSpace(name))
		}
		if slices.Contains(t.Activities, "") {
			refuse("activities", "names with commas between them")
		}
	}
	if text, given := metadata["queue"]; given {
		for name := range strings.SplitSeq(text, ",") {
			t.Queues = append(t.Queues, strings.TrimSpace(name))
		}
		errs = append(errs, limit.CheckQueues(t.Queues))
	}
	if text, given := metadata["activitiesOnly"]; given {
		t.ActivitiesOnly, err = strconv.ParseBool(strings.TrimSpace(text))
		if err != nil {
			refuse("activitiesOnly", "true or false")
		}
	}
	if text, given := metadata["activitiesPerWorker"]; given {
		t.ActivitiesPerWorker, err = strconv.Atoi(strings.TrimSpace(text))
		if err != nil || t.ActivitiesPerWorker < 1 {
			refuse("activitiesPerWorker", "a whole number from 1 up")
		}
	}
	if text, given := metadata["pushInterval"]; given {
		t.pushInterval, err = time.ParseDuration(strings.TrimSpace(text))
		if err != nil || t.pushInterval < minPushInterval {
			refuse("pushInterval", "a duration of at least 100ms, such as 10s")
		}
	}
	return t, errors.Join(errs...)
}

// scaler is KEDA's service.
type scaler struct{ server *Server }

var errNoTriggerToken = status.Error(codes.Unauthenticated,
	"the token is missing or wrong; have the trigger's tokenFromEnv name the workers' variable that holds it")

var _ pb.ExternalScalerServer = scaler{}

// serve admits a call, takes one of the slots, and calls answer with a context that ends if the server is closed.
func (k scaler) serve(
	ctx context.Context, ref *pb.ScaledObjectRef, slots slots, answer func(context.Context, trigger) error,
) error {
	s := k.server
	if err := s.guard.admitCall(ctx, ref.GetScalerMetadata()["tokenFromEnv"]); err != nil {
		s.logRefusal(peerOf(ctx), err)
		if errors.Is(err, errNoToken) {
			return errNoTriggerToken
		}
		return s.grpcError(err)
	}
	t, err := parseTrigger(ref.GetScalerMetadata())
	if err != nil {
		return s.grpcError(err)
	}
	if err := slots.take(); err != nil {
		return s.grpcError(err)
	}
	defer slots.free()
	ctx, cancel := s.untilClosed(ctx)
	defer cancel()
	err = answer(ctx, t)
	return s.grpcError(withCause(ctx, err))
}

func (k scaler) wantedWorkers(ctx context.Context, ref *pb.ScaledObjectRef) (workers int, err error) {
	err = k.serve(ctx, ref, k.server.calls, func(ctx context.Context, t trigger) error {
		demand, err := k.server.hub.Demand(ctx, &t.DemandOptions)
		workers = demand.Wanted
		return err
	})
	return workers, err
}

func (k scaler) IsActive(ctx context.Context, ref *pb.ScaledObjectRef) (*pb.IsActiveResponse, error) {
	workers, err := k.wantedWorkers(ctx, ref)
	return &pb.IsActiveResponse{Result: workers > 0}, err
}

// GetMetrics returns the one metric, under whatever name KEDA has given it.
func (k scaler) GetMetrics(ctx context.Context, r *pb.GetMetricsRequest) (*pb.GetMetricsResponse, error) {
	workers, err := k.wantedWorkers(ctx, r.GetScaledObjectRef())
	metric := &pb.MetricValue{
		MetricName:       cmp.Or(r.GetMetricName(), workersMetric),
		MetricValue:      int64(workers),
		MetricValueFloat: float64(workers),
	}
	return &pb.GetMetricsResponse{MetricValues: []*pb.MetricValue{metric}}, err
}

// StreamIsActive sends whether the hub has work, and then each change of that. It ends with an error if the store
// does not answer, so that an outage is never taken for an idle hub.
func (k scaler) StreamIsActive(ref *pb.ScaledObjectRef, stream grpc.ServerStreamingServer[pb.IsActiveResponse]) error {
	return k.serve(stream.Context(), ref, k.server.watches, func(ctx context.Context, t trigger) error {
		var lastSent *pb.IsActiveResponse
		for {
			demand, err := k.server.hub.Demand(ctx, &t.DemandOptions)
			if err != nil {
				return err
			}
			isActive := demand.Wanted > 0
			if lastSent == nil || lastSent.GetResult() != isActive {
				lastSent = &pb.IsActiveResponse{Result: isActive}
				if err := stream.Send(lastSent); err != nil {
					return err
				}
			}
			if err := poll.Sleep(ctx, t.pushInterval); err != nil {
				return err
			}
		}
	})
}

func metricSpec() *pb.GetMetricSpecResponse {
	spec := &pb.MetricSpec{MetricName: workersMetric, TargetSize: 1, TargetSizeFloat: 1}
	return &pb.GetMetricSpecResponse{MetricSpecs: []*pb.MetricSpec{spec}}
}

func (k scaler) GetMetricSpec(ctx context.Context, ref *pb.ScaledObjectRef) (*pb.GetMetricSpecResponse, error) {
	// The answer is fixed, so serve only checks the call.
	err := k.serve(ctx, ref, k.server.calls, func(context.Context, trigger) error { return nil })
	return metricSpec(), err
}

// StreamMetricSpec sends one value, since the spec never changes.
func (k scaler) StreamMetricSpec(
	ref *pb.ScaledObjectRef, stream grpc.ServerStreamingServer[pb.GetMetricSpecResponse],
) error {
	return k.serve(stream.Context(), ref, k.server.watches, func(ctx context.Context, _ trigger) error {
		if err := stream.Send(metricSpec()); err != nil {
			return err
		}
		<-ctx.Done()
		return ctx.Err()
	})
}
