package test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// These tests call a server in this process, over a connection in memory, so that they can run on every back end.

// served is a process with a server, and a gRPC client of that server.
type served struct {
	*world.Process
	rpc    pb.TaskHubSidecarServiceClient
	server *server.Server
}

func withServer(p *world.Process) *served {
	w := p.World
	srv, err := server.New(p.Hub, &server.Options{Worker: p.Worker})
	w.OK(err)
	listener := bufconn.Listen(1 << 20)
	var serving sync.WaitGroup
	serving.Go(func() { _ = srv.Serve(w.Context(), server.Listeners{GRPC: listener}) })
	dial := func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }
	conn, err := grpc.NewClient("passthrough:///hub",
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithContextDialer(dial))
	w.OK(err)
	w.Cleanup(func() {
		w.OK(conn.Close())
		serving.Wait()
	})
	return &served{p, pb.NewTaskHubSidecarServiceClient(conn), srv}
}

// reply makes a call of the HTTP API, and returns the body of the reply.
func (s *served) reply(method, path, key, body string, want int) string {
	s.World.Helper()
	url := "http://localhost/runtime/webhooks/durabletask/" + path
	r := httptest.NewRequestWithContext(s.World.Ctx(), method, url, strings.NewReader(body))
	r.RemoteAddr = "127.0.0.1:1"
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set("Idempotency-Key", key)
	reply := httptest.NewRecorder()
	s.server.ServeHTTP(reply, r)
	if reply.Code != want {
		s.World.Fatalf("%s %s: status %d, want %d: %s", method, path, reply.Code, want, reply.Body)
	}
	return reply.Body.String()
}

// request makes a call of the HTTP API, and returns the instance ID in its reply, if there is one.
func (s *served) request(method, path, key, body string, want int) (id string) {
	s.World.Helper()
	var links struct{ ID string }
	_ = json.Unmarshal([]byte(s.reply(method, path, key, body, want)), &links) // Not every reply has links.
	return links.ID
}

func (s *served) finished(id string) tracking.Instance {
	s.World.Helper()
	in, err := s.Wait(s.World.Ctx(), id, nil)
	s.World.OK(err)
	return in
}

func TestStartThatIsSentTwiceActsOnce(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var charges atomic.Int32
		world.Main.Register(w.Registry, world.DoubleOnce)
		world.Double.Register(w.Registry, func(context.Context, int) (int, error) { return int(charges.Add(1)), nil })
		s := withServer(w.Serve())
		overHTTP := func(path string) func(string) string {
			return func(key string) string { return s.request(http.MethodPost, path, key, "1", http.StatusAccepted) }
		}
		overGRPC := func(key string) string {
			r := &pb.CreateInstanceRequest{
				InstanceId:  "b",
				Name:        string(world.Main),
				ExecutionId: wrapperspb.String(key),
			}
			reply, err := s.rpc.StartInstance(w.Ctx(), r)
			w.OK(err)
			return reply.GetInstanceId()
		}
		for i, send := range []func(key string) (id string){
			overHTTP("orchestrators/" + string(world.Main)),
			overHTTP("orchestrators/" + string(world.Main) + "/a"),
			overHTTP("instances/a/restart"),
			overHTTP("instances/a/restart?restartWithNewInstanceId=false"),
			overGRPC,
		} {
			for j, key := range []string{"one", "two"} {
				id := send(key)
				world.Same(w.T, "ID while it runs", send(key), id)
				s.finished(id)
				world.Same(w.T, "ID once it has finished", send(key), id)
				world.Same(w.T, "charges", s.finished(id).Output.Text(), fmt.Sprint(2*i+j+1))
			}
		}
	})
}

func TestSignalThatIsSentTwiceActsOnce(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const total, add = task.Entity[int]("total"), task.Operation[int, int, int]("add")
		add.Register(w.Registry, total, func(_ *task.EntityContext, sum *int, n int) (int, error) {
			*sum += n
			return *sum, nil
		})
		s := withServer(w.Serve())
		signal := func(requestID, n string) {
			_, err := s.rpc.SignalEntity(w.Ctx(), &pb.SignalEntityRequest{
				InstanceId: "@total@k", Name: "add", Input: wrapperspb.String(n), RequestId: requestID,
			})
			w.OK(err)
		}
		holds := func(want int) {
			w.Helper()
			s.UntilQuiet()
			e, err := taskhub.GetEntity(w.Ctx(), s.Hub, total.Key("k"), nil)
			w.OK(err)
			world.Same(w.T, "state", e.State, want)
		}
		for range 2 {
			signal("one", "1")
			signal("one", "1")
			signal("two", "10")
			s.request(http.MethodPost, "entities/total/k?op=add", "three", "100", http.StatusAccepted)
			holds(111)
		}
		s.request(http.MethodDelete, "entities/total/k", "four", "", http.StatusAccepted)
		s.UntilQuiet()
		signal("", "5")
		signal("", "5")
		s.request(http.MethodDelete, "entities/total/k", "four", "", http.StatusAccepted)
		holds(10)
	})
}

func TestUnknownOutcomeHasACodeThatNoSDKRetries(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.TwoDigits)
		world.Start(w.Serve(), world.Main, "a", 0)
		s := withServer(w.Client())
		raise := &pb.RaiseEventRequest{InstanceId: "a", Name: string(world.Number), Input: wrapperspb.String("1")}
		for _, fault := range []error{world.ErrInjected, context.DeadlineExceeded} {
			s.Intercept(func(c faulty.Call, do func() error) error {
				if err := do(); err != nil || !c.Write {
					return err
				}
				return fault
			})
			_, err := s.rpc.RaiseEvent(w.Ctx(), raise)
			world.Same(w.T, "code", status.Code(err), codes.Aborted)
			w.Mentions(err.Error(), "may or may not")
		}
		world.Same(w.T, "what both events made", s.finished("a").Output.Text(), "11")

		s.Intercept(func(faulty.Call, func() error) error { return world.ErrInjected })
		_, err := s.rpc.GetInstance(w.Ctx(), &pb.GetInstanceRequest{InstanceId: "a"})
		world.Same(w.T, "code of a read", status.Code(err), codes.Unavailable)
		s.Intercept(func(faulty.Call, func() error) error { return context.Canceled })
		s.request(http.MethodPost, "entities/total/k?op=add", "", "1", http.StatusInternalServerError)
	})
}

func TestAnyTimeOfAnSDKIsATimerThatDoesNotFireEarly(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		soon := time.Now().Add(3*time.Second + time.Microsecond)
		due := []*timestamppb.Timestamp{
			nil, {Seconds: math.MinInt64}, {Seconds: -62135596800}, {}, timestamppb.New(soon),
		}
		never := []*timestamppb.Timestamp{
			{Seconds: 1 << 34}, {Seconds: 253402300799, Nanos: 999_999_999},
			{Seconds: math.MaxInt64, Nanos: math.MaxInt32},
		}
		s := withServer(w.Serve())
		s.connectWorker(func(r *pb.OrchestratorRequest) (actions []*pb.OrchestratorAction) {
			for id, at := range append(due, never...) {
				if len(r.GetPastEvents()) == 0 {
					actions = append(actions, timerAction(int32(id), at))
				}
			}
			return actions
		}, nil)
		world.Start(s.Process, task.Orchestration[int, int]("theirs"), "a", 0)
		w.Until("the timers have fired", func() bool { return len(s.Events("a", history.TimerFired)) >= len(due) })
		time.Sleep(5 * time.Second)
		fired := s.Events("a", history.TimerFired)
		world.Same(w.T, "timers that have fired", len(fired), len(due))
		world.Same(w.T, "the last was early", fired[len(due)-1].Time.Before(soon), false)
	})
}

func TestEventForAFinishedInstanceIsKept(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, world.WaitOnce)
		s := withServer(w.Serve())
		page := browse(w.T, s.Hub)
		world.Start(s.Process, world.Main, "a", 0)
		raise := func(name, value string) {
			r := &pb.RaiseEventRequest{InstanceId: "a", Name: name, Input: wrapperspb.String(value)}
			_, err := s.rpc.RaiseEvent(w.Ctx(), r)
			w.OK(err)
		}
		raise("aproved", "true")
		w.Until("the event is unread", func() bool { return s.StatusOf("a").Unread["aproved"] == 1 })
		w.Mentions(page("instance?id=a"),
			"Waiting for", "Unread events", "<bdi>aproved</bdi>", "not taken these yet")
		w.Mentions(s.reply(http.MethodGet, "instances/a", "", "", http.StatusAccepted), `"unreadEvents":{"aproved":1}`)

		raise(string(world.Number), "1")
		s.finished("a")
		raise("late", `"kept"`)
		w.Until("the late event is unread", func() bool { return s.StatusOf("a").Unread["late"] == 1 })
		w.Mentions(page("instance?id=a"), "<bdi>aproved</bdi>", "<bdi>late</bdi>", "never took these")
		w.Mentions(s.reply(http.MethodGet, "instances/a?showHistory=true", "", "", http.StatusOK),
			`"unreadEvents":{"aproved":1,"late":1}`, `"Name":"late","Input":"\"kept\""`)
	})
}

func TestActivityThatWaitsForAnSDKWorkerCanBeCalledOff(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		const theirs = task.Activity[int, int]("theirs")
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			call := theirs.Call(ctx, n)
			if _, err := world.Number.Wait(ctx).Await(); err != nil {
				return 0, err
			}
			call.Cancel()
			return world.Number.Wait(ctx).Await()
		})
		s := withServer(w.Serve())
		var begun world.Tally
		release := make(chan struct{})
		s.connectWorker(nil, func(r *pb.ActivityRequest) *pb.ActivityResponse {
			begun.Add(r.GetOrchestrationInstance().GetInstanceId())
			<-release
			return &pb.ActivityResponse{Result: wrapperspb.String("0")}
		})
		world.Start(s.Process, world.Main, "first", 1)
		w.Until("the worker is full", func() bool { return len(begun.All()) == 1 })
		world.Start(s.Process, world.Main, "second", 2)
		time.Sleep(time.Second)
		world.Raise(s.Process, "second", world.Number, 0)
		w.Until("it has called off", func() bool { return len(s.Events("second", history.EventRaised)) == 1 })
		close(release)
		s.UntilQuiet()
		world.Same(w.T, "activities that began", begun.All(), map[string]int{"first": 1})
	})
}

func TestActivityThatAnSDKWorkerLeftWithIsNotReportedAsNeverBegun(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Main.Register(w.Registry, func(ctx *task.Context, n int) (int, error) {
			call := task.Activity[int, int]("theirs").Call(ctx, n)
			_, _ = world.WaitOnce(ctx, 0)
			call.Cancel()
			return call.Await()
		})
		s := withServer(w.Serve())
		ctx, leave := context.WithCancel(w.Context())
		defer leave()
		stream, err := s.rpc.GetWorkItems(ctx, &pb.GetWorkItemsRequest{})
		w.OK(err)
		run := world.Start(s.Process, world.Main, "a", 1)
		_, err = stream.Recv()
		w.OK(err)
		leave()
		time.Sleep(2 * time.Second)
		world.Raise(s.Process, "a", world.Number, 0)
		time.Sleep(2 * time.Second)
		s.connectWorker(nil, func(*pb.ActivityRequest) *pb.ActivityResponse {
			return &pb.ActivityResponse{Result: wrapperspb.String("7")}
		})
		world.Same(w.T, "its real outcome", world.Result(w, run), 7)
	})
}
