package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
)

// These tests cover what a server refuses unless it is told otherwise.

func TestCallForAnotherHubIsRefused(t *testing.T) {
	s := newSite(t, Options{})
	naming := func(hub string) context.Context { return metadata.AppendToOutgoingContext(s.ctx, "taskhub", hub) }
	for _, hub := range []string{"", "default", "taskhub", "TaskHub"} {
		must(s.StartInstance(naming(hub), &pb.CreateInstanceRequest{InstanceId: "in-" + hub, Name: string(Relay)}))(s)
	}

	staging := naming("staging")
	_, err := s.StartInstance(staging, &pb.CreateInstanceRequest{InstanceId: "stray", Name: string(Relay)})
	s.code(err, codes.NotFound, `has the hub taskhub, not "staging"`)
	same(s, "it has started", errors.Is(errOf(s.hub.Status(s.ctx, "stray", nil)), taskhub.ErrNotFound), true)
	s.code(errOf(s.Hello(staging, nil)), codes.NotFound, "staging")
	s.code(errOf(must(s.GetWorkItems(staging, nil))(s).Recv()), codes.NotFound, "staging")
	stream := must(s.StreamInstanceHistory(staging, &pb.StreamInstanceHistoryRequest{InstanceId: "in-"}))(s)
	s.code(errOf(stream.Recv()), codes.FailedPrecondition, "staging")
	query := &pb.InstanceQuery{TaskHubNames: []*wrapperspb.StringValue{text("staging")}}
	s.code(errOf(s.QueryInstances(s.ctx, &pb.QueryInstancesRequest{Query: query})), codes.NotFound, "staging")
}

func TestNothingDeletesEverythingUnasked(t *testing.T) {
	s := newSite(t, Options{})
	s.start("done", string(Greet))
	s.finished("done")
	purge := func(f *pb.PurgeInstanceFilter) (*pb.PurgeInstancesResponse, error) {
		filter := &pb.PurgeInstancesRequest_PurgeInstanceFilter{PurgeInstanceFilter: f}
		return s.PurgeInstances(s.ctx, &pb.PurgeInstancesRequest{Request: filter})
	}
	s.code(errOf(purge(new(pb.PurgeInstanceFilter))), codes.InvalidArgument, "empty", "1970-01-01")
	s.code(errOf(purge(&pb.PurgeInstanceFilter{Timeout: durationpb.New(time.Hour)})), codes.InvalidArgument, "empty")
	s.request("DELETE instances", "", 400, "1970-01-01")
	s.request("DELETE instances?createdTimeFrom=", "", 400, "empty")
	s.request("POST bulk", `{"queries": [{"id": "p", "op": "purge", "filter": {}}]}`, 400, "all")
	s.code(errOf(s.DeleteTaskHub(s.ctx, new(pb.DeleteTaskHubRequest))), codes.PermissionDenied, "--allow-delete-hub")
	recreate := &pb.CreateTaskHubRequest{RecreateIfExists: true}
	s.code(errOf(s.CreateTaskHub(s.ctx, recreate)), codes.PermissionDenied, "--allow-delete-hub")
	must(s.CreateTaskHub(s.ctx, new(pb.CreateTaskHubRequest)))(s)
	same(s, "status", s.status("done").Status, history.Completed)

	all := must(purge(&pb.PurgeInstanceFilter{CreatedTimeFrom: timestamppb.New(time.Unix(0, 0))}))(s)
	same(s, "purged", all.GetDeletedInstanceCount(), 1)
}

func TestRecursiveThatDoesNotParseIsRefused(t *testing.T) {
	s := newSite(t, Options{})
	s.start("a", string(Relay))
	s.request("POST instances/a/terminate?recursive=yes", "", 400, "true or false")
	same(s, "live", s.status("a").Status.Live(), true)
	s.request("POST instances/a/terminate?recursive=True", "", 202)
	s.finished("a")
	s.request("DELETE instances/a?recursive=1", "", 400, "true or false")
	s.request("DELETE instances/a?recursive=false", "", 200)
}

func TestTerminateOverHTTPNamesTheChildrenThatGoOn(t *testing.T) {
	s := newSite(t, Options{})
	s.start("parent", string(Delegate))
	s.until("the child exists", func() bool { return errOf(s.hub.Status(s.ctx, "child", nil)) == nil })
	s.exactly("POST instances/parent/terminate", "", 202, `{"leftRunning":["child"]}`)
	s.exactly("POST instances/child/terminate", "", 202, "")
}

func TestListOverHTTPSaysWhichInstanceIsDamaged(t *testing.T) {
	s := newSite(t, Options{})
	large := `"` + strings.Repeat("x", 1<<20) + `"`
	s.request("POST orchestrators/Unknown/damaged", large, 202)
	s.request("POST entities/Note/damaged?op=Append", large, 202)
	s.until("the entity has its state", func() bool {
		return errOf(taskhub.GetEntity(s.ctx, s.hub, Note.Key("damaged"), nil)) == nil
	})
	blobs := storagetest.Open(t, sqlite.File(s.file), "taskhub").Blobs
	for blob, err := range storage.ListBlobs(s.ctx, blobs, "") {
		s.ok(err)
		s.ok(blobs.Delete(s.ctx, blob.Name))
	}
	s.request("GET instances", "", 200, `"instanceId":"damaged"`, `"damage":"`)
	s.request("GET entities?fetchState=true", "", 200, `"key":"damaged"`, `"damage":"`)
}

func TestCallThroughAProxyIsNotLocal(t *testing.T) {
	for _, c := range []struct {
		name    string
		options Options
		// The outcomes are for a caller that sends the token.
		status int
		code   codes.Code
	}{
		{"default", Options{}, 403, codes.PermissionDenied},
		{"token", Options{Token: token}, 200, codes.OK},
		{"insecure", Options{Insecure: true}, 200, codes.OK},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.options.Metrics = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
			s := newSite(t, c.options)
			c.options.Worker = nil
			keda := must(NewScaler(s.hub, &c.options))(s)
			ln := s.listen()
			served := make(chan error)
			go func() { served <- keda.Serve(s.ctx, Listeners{GRPC: ln}) }()
			defer func() { s.ok(errors.Join(keda.Close(), <-served)) }()
			s.grpc = ln.Addr().String()
			scaler := pb.NewExternalScalerClient(s.dial())

			for _, header := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via"} {
				for _, path := range []string{"instances", "/", "/metrics"} {
					s.request("GET "+path+" "+header+":192.0.2.1 Authorization:Bearer"+token, "", c.status)
				}
				s.request("GET /healthz "+header+":192.0.2.1", "", 200)
				ctx := metadata.AppendToOutgoingContext(s.signed(token), strings.ToLower(header), "192.0.2.1")
				s.code(errOf(s.Hello(ctx, nil)), c.code)
				s.code(errOf(scaler.IsActive(ctx, new(pb.ScaledObjectRef))), c.code)
			}
		})
	}
}

func TestWaitsThatWereGivenUpOnMakeRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Server{waits: newSlots(2, "waits")}
		enter := func() (context.Context, func()) {
			ctx, leave, err := s.enterWait(context.Background())
			if err != nil {
				t.Fatal(err)
			}
			return ctx, leave
		}
		oldest, leaveOldest := enter()
		second, leaveSecond := enter()
		if _, _, err := s.enterWait(context.Background()); !errors.Is(err, errOverloaded) {
			t.Errorf("a wait has displaced one that had just begun: %v", err)
		}
		time.Sleep(minWait)
		_, leaveThird := enter()
		leaveOldest()
		got := fmt.Sprint(context.Cause(oldest), second.Err(), len(s.waits.taken))
		if want := fmt.Sprint(errDisplaced, nil, 2); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		leaveSecond()
		leaveThird()
		if n := len(s.waits.taken); n != 0 {
			t.Errorf("%d slots are still taken", n)
		}
	})
}

func TestServerWithoutALoggerUsesItsHubs(t *testing.T) {
	s := unserved(t, Options{})
	plain := must(New(s.hub, nil))(s)
	defer plain.Close()
	plain.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(s.ctx, http.MethodGet, "/metrics", nil))
	same(s, "refusals in the log", s.logs.FilterMessage("a caller was refused").Len(), 1)
}
