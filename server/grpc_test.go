package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	health "google.golang.org/grpc/health/grpc_health_v1"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/taskhub"
)

type statusList = []pb.OrchestrationStatus

func (s *site) history(r *pb.StreamInstanceHistoryRequest) (events []*pb.HistoryEvent, _ error) {
	stream := must(s.StreamInstanceHistory(s.ctx, r))(s)
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return events, nil
		} else if err != nil {
			return nil, err
		}
		events = append(events, chunk.GetEvents()...)
	}
}

func TestReusePolicies(t *testing.T) {
	s := newSite(t, Options{})
	policy := func(action uint64, statuses ...pb.OrchestrationStatus) *pb.OrchestrationIdReusePolicy {
		p := &pb.OrchestrationIdReusePolicy{ReplaceableStatus: statuses}
		if action > 0 { // as the Go SDK sends it
			tag := protowire.AppendTag(nil, 2, protowire.VarintType)
			p.ProtoReflect().SetUnknown(protowire.AppendVarint(tag, action))
		}
		return p
	}
	for i, c := range []struct {
		live     bool
		policy   *pb.OrchestrationIdReusePolicy
		code     codes.Code
		replaced bool
	}{
		{true, nil, codes.AlreadyExists, false},
		{false, nil, codes.OK, true},
		{false, policy(0), codes.AlreadyExists, false},
		{false, policy(0, terminated), codes.AlreadyExists, false},
		{false, policy(0, completed), codes.OK, true},
		{true, policy(0, running), codes.InvalidArgument, false},
		{true, policy(0, running, terminated), codes.OK, true},
		{true, policy(1, running), codes.OK, false},
		{true, policy(2, running), codes.OK, true},
		{true, policy(2, completed), codes.AlreadyExists, false},
	} {
		id := fmt.Sprint(i)
		s.start(id, string(Relay))
		must(s.WaitForInstanceStart(s.ctx, &pb.GetInstanceRequest{InstanceId: id}))(s)
		if !c.live {
			s.raise(id, "Value", "1")
			s.finished(id)
		}
		again := &pb.CreateInstanceRequest{InstanceId: id, Name: "Other", OrchestrationIdReusePolicy: c.policy}
		s.code(errOf(s.StartInstance(s.ctx, again)), c.code)
		same(s, "case "+id+" replaced", s.status(id).Name == "Other", c.replaced)
	}
}

func TestStartsThatReplaceEachOtherAllReturn(t *testing.T) {
	s := newSite(t, Options{})
	all := &pb.OrchestrationIdReusePolicy{ReplaceableStatus: statusList{running, terminated, pending}}
	for range 20 {
		var starts errgroup.Group
		for range 4 {
			starts.Go(func() error {
				r := &pb.CreateInstanceRequest{InstanceId: "a", Name: string(Relay), OrchestrationIdReusePolicy: all}
				return errOf(s.StartInstance(s.ctx, r))
			})
		}
		s.ok(starts.Wait())
	}
}

func TestRefusalsHaveTheCodesThatSDKsActOn(t *testing.T) {
	s := newSite(t, Options{})
	s.start("live", string(Relay))
	longID := &pb.CreateInstanceRequest{InstanceId: strings.Repeat("x", 257), Name: "A"}
	s.code(errOf(s.StartInstance(s.ctx, longID)), codes.InvalidArgument, "at most 256")
	noEntity := &pb.SignalEntityRequest{InstanceId: "plain"}
	s.code(errOf(s.SignalEntity(s.ctx, noEntity)), codes.InvalidArgument, "no entity ID")
	s.code(errOf(s.PurgeInstances(s.ctx, new(pb.PurgeInstancesRequest))), codes.InvalidArgument)
	badToken := &pb.QueryInstancesRequest{Query: &pb.InstanceQuery{ContinuationToken: text("junk")}}
	s.code(errOf(s.QueryInstances(s.ctx, badToken)), codes.InvalidArgument, "token")
	for id, code := range map[string]codes.Code{"none": codes.NotFound, "live": codes.FailedPrecondition} {
		s.code(errOf(s.RewindInstance(s.ctx, &pb.RewindInstanceRequest{InstanceId: id})), code)
		s.code(errOf(s.RestartInstance(s.ctx, &pb.RestartInstanceRequest{InstanceId: id})), code)
	}
	s.code(errOf(s.TerminateInstance(s.ctx, &pb.TerminateRequest{InstanceId: "none"})), codes.NotFound)
	s.code(errOf(s.history(&pb.StreamInstanceHistoryRequest{InstanceId: "none"})), codes.NotFound)
	brief, cancel := context.WithTimeout(s.ctx, 50*time.Millisecond)
	defer cancel()
	live := &pb.GetInstanceRequest{InstanceId: "live"}
	s.code(errOf(s.WaitForInstanceCompletion(brief, live)), codes.DeadlineExceeded)

	s.until("the wait has freed its slot", func() bool { return len(s.server.waits.taken) == 0 })
	for range maxWaits - 1 {
		s.ok(s.server.waits.take())
	}
	ended := make(chan error)
	go func() { ended <- errOf(s.WaitForInstanceCompletion(s.ctx, live)) }()
	s.until("it waits", func() bool { return len(s.server.waits.taken) == maxWaits })
	s.code(errOf(s.WaitForInstanceStart(s.ctx, live)), codes.Unavailable, "limit of 10000 waits")
	s.ok(s.server.Close())
	s.code(<-ended, codes.Unavailable, "shutting down")
}

func TestPagesFitTheDefaultMessageSize(t *testing.T) {
	s := newSite(t, Options{})
	for range 7 {
		large := text(strings.Repeat("x", 900<<10))
		must(s.StartInstance(s.ctx, &pb.CreateInstanceRequest{Name: "theirs", Input: large}))(s)
	}
	// These are the least and greatest times of .NET.
	q := &pb.InstanceQuery{
		FetchInputsAndOutputs: true,
		CreatedTimeFrom:       &timestamppb.Timestamp{Seconds: -62135596800},
		CreatedTimeTo:         &timestamppb.Timestamp{Seconds: 253402300799},
	}
	seen := map[string]bool{}
	for more := true; more; more = q.ContinuationToken != nil {
		page := must(s.QueryInstances(s.ctx, &pb.QueryInstancesRequest{Query: q}))(s)
		for _, in := range page.GetOrchestrationState() {
			seen[in.GetInstanceId()] = true
		}
		q.ContinuationToken = page.GetContinuationToken()
	}
	same(s, "instances", len(seen), 7)
	q.RuntimeStatus = statusList{continued}
	page := must(s.QueryInstances(s.ctx, &pb.QueryInstancesRequest{Query: q}))(s)
	same(s, "page", page, new(pb.QueryInstancesResponse))
}

func TestBatchesAndFiltersSpareWhatIsLive(t *testing.T) {
	s := newSite(t, Options{})
	for _, id := range []string{"a", "b", "c", "live"} {
		s.start(id, string(Relay))
	}
	skipped := must(s.SkipGracefulOrchestrationTerminations(s.ctx, &pb.SkipGracefulOrchestrationTerminationsRequest{
		InstanceBatch: &pb.InstanceBatch{InstanceIds: []string{"a", "none", "b", "c"}},
	}))(s)
	same(s, "left", skipped.GetUnterminatedInstanceIds(), []string{"none"})
	purge := func(r *pb.PurgeInstancesRequest, want string) {
		s.Helper()
		got := must(s.PurgeInstances(s.ctx, r))(s)
		same(s, "purged", fmt.Sprint(got.GetDeletedInstanceCount(), got.GetIsComplete().GetValue()), want)
	}
	filter := func(f *pb.PurgeInstanceFilter) *pb.PurgeInstancesRequest {
		return &pb.PurgeInstancesRequest{Request: &pb.PurgeInstancesRequest_PurgeInstanceFilter{PurgeInstanceFilter: f}}
	}
	batch := &pb.InstanceBatch{InstanceIds: []string{"a", "live", "none"}}
	purge(&pb.PurgeInstancesRequest{Request: &pb.PurgeInstancesRequest_InstanceBatch{InstanceBatch: batch}}, "1 true")
	purge(filter(&pb.PurgeInstanceFilter{RuntimeStatus: statusList{running}}), "0 true")
	epoch := new(timestamppb.Timestamp)
	purge(filter(&pb.PurgeInstanceFilter{CreatedTimeFrom: epoch, Timeout: durationpb.New(1)}), "0 false")
	purge(filter(&pb.PurgeInstanceFilter{RuntimeStatus: statusList{running, terminated}}), "2 true")
	same(s, "live", s.status("live").Status.Live(), true)
}

func TestJavaEmptiesTheHub(t *testing.T) {
	s := newSite(t, Options{AllowDeleteHub: true})
	count := func() int {
		instances := must(s.QueryInstances(s.ctx, new(pb.QueryInstancesRequest)))(s).GetOrchestrationState()
		return len(instances) + len(s.entities(true))
	}
	for _, empty := range []func() error{
		func() error { return errOf(s.DeleteTaskHub(s.ctx, new(pb.DeleteTaskHubRequest))) },
		func() error { return errOf(s.CreateTaskHub(s.ctx, &pb.CreateTaskHubRequest{RecreateIfExists: true})) },
	} {
		s.start("live", string(Relay))
		s.start("done", string(Greet))
		s.ok(taskhub.Signal(s.ctx, s.hub, Append, Note.Key("a"), "x", nil))
		must(s.SignalEntity(s.ctx, &pb.SignalEntityRequest{InstanceId: "@unknown@a"}))(s)
		same(s, "status", s.finished("done").Status, history.Completed)
		must(s.CreateTaskHub(s.ctx, new(pb.CreateTaskHubRequest)))(s)
		s.until("all are there", func() bool { return count() == 4 })
		s.ok(empty())
		same(s, "left", count(), 0)
	}
}

func TestHealthAndReflection(t *testing.T) {
	s := newSite(t, Options{})
	conn := s.dial()
	described := must(reflection.NewServerReflectionClient(conn).ServerReflectionInfo(s.ctx))(s)
	symbol := &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "TaskHubSidecarService"}
	s.ok(described.Send(&reflection.ServerReflectionRequest{MessageRequest: symbol}))
	files := must(described.Recv())(s).GetFileDescriptorResponse().GetFileDescriptorProto()
	same(s, "files, with those that it imports", len(files), 6)
	s.mentions(string(files[0]), "GetWorkItems")
	s.ok(described.CloseSend())

	checks := health.NewHealthClient(conn)
	s.code(errOf(checks.Check(s.ctx, &health.HealthCheckRequest{Service: "other"})), codes.NotFound)
	same(s, "services", len(must(checks.List(s.ctx, nil))(s).GetStatuses()), 2)
	watch := must(checks.Watch(s.ctx, &health.HealthCheckRequest{Service: "TaskHubSidecarService"}))(s)
	same(s, "health", must(watch.Recv())(s).GetStatus(), health.HealthCheckResponse_SERVING)
	s.request("GET /readyz", "", 200, "ok")
	s.ok(s.hub.Close())
	same(s, "health", must(watch.Recv())(s).GetStatus(), health.HealthCheckResponse_NOT_SERVING)
	s.request("GET /readyz", "", 503)
	s.request("GET /healthz", "", 503)
}
