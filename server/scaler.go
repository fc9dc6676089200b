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
	// triggerBytes bounds a request, which is read before its token is known.
	triggerBytes = 64 << 10
	// A stream looks so often, unless told otherwise, and never more often.
	pushInterval, quickestPush = 2 * time.Second, 100 * time.Millisecond
)

// trigger is what a scaled object asks about.
type trigger struct {
	taskhub.DemandOptions
	every time.Duration
}

// parseTrigger passes over the keys that are KEDA's own.
func parseTrigger(metadata map[string]string) (t trigger, _ error) {
	var errs []error
	read := func(key, form string, parse func(string) bool) {
		if text, given := metadata[key]; given && !parse(strings.TrimSpace(text)) {
			errs = append(errs, limit.Refuse(fmt.Sprintf("the trigger's %s is %.40q; use %s", key, text, form)))
		}
	}
	var err error
	t.every = pushInterval
	read("activities", "names with commas between them", func(text string) bool {
		for name := range strings.SplitSeq(text, ",") {
			t.Activities = append(t.Activities, strings.TrimSpace(name))
		}
		return !slices.Contains(t.Activities, "")
	})
	read("activitiesOnly", "true or false", func(text string) bool {
		t.ActivitiesOnly, err = strconv.ParseBool(text)
		return err == nil
	})
	read("activitiesPerWorker", "a whole number from 1 up", func(text string) bool {
		t.ActivitiesPerWorker, err = strconv.Atoi(text)
		return err == nil && t.ActivitiesPerWorker > 0
	})
	read("pushInterval", "a duration of at least 100ms, such as 10s", func(text string) bool {
		t.every, err = time.ParseDuration(text)
		return err == nil && t.every >= quickestPush
	})
	return t, errors.Join(errs...)
}

// scaler is KEDA's service.
type scaler struct{ s *Server }

var _ pb.ExternalScalerServer = scaler{}

// serve admits a call, and answers it within some slots and the server's life.
func (k scaler) serve(ctx context.Context, ref *pb.ScaledObjectRef, room slots, answer func(context.Context, trigger) error) error {
	s := k.s
	err := s.refused(peerOf(ctx), s.guard.admitCall(ctx, ref.GetScalerMetadata()["tokenFromEnv"]))
	if errors.Is(err, errNoToken) {
		return status.Error(codes.Unauthenticated, "the token is missing or wrong; have the trigger's tokenFromEnv name the workers' variable that holds it")
	}
	t, invalid := parseTrigger(ref.GetScalerMetadata())
	if err = cmp.Or(err, invalid); err == nil {
		err = room.take()
	}
	if err != nil {
		return s.status(err)
	}
	defer room.free()
	ctx, done := s.untilClosed(ctx)
	defer done()
	if err = answer(ctx, t); err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return s.status(err)
}

func (k scaler) wanted(ctx context.Context, ref *pb.ScaledObjectRef) (workers int, err error) {
	err = k.serve(ctx, ref, k.s.calls, func(ctx context.Context, t trigger) error {
		d, err := k.s.hub.Demand(ctx, &t.DemandOptions)
		workers = d.Wanted
		return err
	})
	return workers, err
}

func (k scaler) IsActive(ctx context.Context, ref *pb.ScaledObjectRef) (*pb.IsActiveResponse, error) {
	workers, err := k.wanted(ctx, ref)
	return &pb.IsActiveResponse{Result: workers > 0}, err
}

// GetMetrics has one metric, and gives it under whatever name KEDA has made of it.
func (k scaler) GetMetrics(ctx context.Context, r *pb.GetMetricsRequest) (*pb.GetMetricsResponse, error) {
	workers, err := k.wanted(ctx, r.GetScaledObjectRef())
	return &pb.GetMetricsResponse{MetricValues: []*pb.MetricValue{
		{MetricName: cmp.Or(r.GetMetricName(), workersMetric), MetricValue: int64(workers), MetricValueFloat: float64(workers)},
	}}, err
}

// StreamIsActive ends with an error if the store does not answer, so that is never taken for an idle hub.
func (k scaler) StreamIsActive(ref *pb.ScaledObjectRef, stream grpc.ServerStreamingServer[pb.IsActiveResponse]) error {
	return k.serve(stream.Context(), ref, k.s.watches, func(ctx context.Context, t trigger) error {
		for first, active := true, false; ; first = false {
			d, err := k.s.hub.Demand(ctx, &t.DemandOptions)
			if err == nil && (first || active != (d.Wanted > 0)) {
				active = d.Wanted > 0
				err = stream.Send(&pb.IsActiveResponse{Result: active})
			}
			if err == nil {
				err = poll.Sleep(ctx, t.every)
			}
			if err != nil {
				return err
			}
		}
	})
}

func metricSpec() *pb.GetMetricSpecResponse {
	return &pb.GetMetricSpecResponse{MetricSpecs: []*pb.MetricSpec{{MetricName: workersMetric, TargetSize: 1, TargetSizeFloat: 1}}}
}

func (k scaler) GetMetricSpec(ctx context.Context, ref *pb.ScaledObjectRef) (*pb.GetMetricSpecResponse, error) {
	return metricSpec(), k.serve(ctx, ref, k.s.calls, func(context.Context, trigger) error { return nil })
}

// StreamMetricSpec sends one value, since that never changes.
func (k scaler) StreamMetricSpec(ref *pb.ScaledObjectRef, stream grpc.ServerStreamingServer[pb.GetMetricSpecResponse]) error {
	return k.serve(stream.Context(), ref, k.s.watches, func(ctx context.Context, _ trigger) error {
		if err := stream.Send(metricSpec()); err != nil {
			return err
		}
		<-ctx.Done()
		return ctx.Err()
	})
}
