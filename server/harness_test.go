package server

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// The Go code of every site.
const (
	// Greet returns what Hello makes of its input, and fails for "nobody".
	Greet = task.Orchestration[string, string]("Greet")
	Hello = task.Activity[string, string]("Hello")
	// Parent has Greet as its child.
	Parent = task.Orchestration[string, string]("Parent")
	// Relay returns its event.
	Relay = task.Orchestration[int, int]("Relay")
	Value = task.Event[int]("Value")
	// Delegate waits for a Relay with the ID "child".
	Delegate = task.Orchestration[int, int]("Delegate")
	// Outsource calls the activity "theirs", with so many milliseconds, if any, as its time limit.
	Outsource = task.Orchestration[int, string]("Outsource")

	Note   = task.Entity[string]("Note")
	Append = task.Operation[string, string, int]("Append")
)

func registry() *task.Registry {
	reg := task.NewRegistry()
	Greet.Register(reg, func(ctx *task.Context, name string) (string, error) { return Hello.Call(ctx, name).Await() })
	Parent.Register(reg, func(ctx *task.Context, name string) (string, error) { return Greet.Call(ctx, name).Await() })
	Hello.Register(reg, func(_ context.Context, name string) (string, error) {
		if name == "nobody" {
			return "", errors.New("nobody is there")
		}
		return "Hello, " + name, nil
	})
	Relay.Register(reg, func(ctx *task.Context, _ int) (int, error) { return Value.Wait(ctx).Await() })
	Delegate.Register(reg, func(ctx *task.Context, _ int) (int, error) {
		return Relay.Call(ctx, 0, task.ID("child")).Await()
	})
	Outsource.Register(reg, func(ctx *task.Context, ms int) (string, error) {
		if ms == 0 {
			ms = 1e6
		}
		timeout := task.Timeout(time.Duration(ms) * time.Millisecond)
		return task.Activity[int, string]("theirs").Call(ctx, 0, timeout).Await()
	})
	OnGPU.Register(reg, callOnGPU)
	registerParrot(reg)
	Append.Register(reg, Note, func(_ *task.EntityContext, text *string, more string) (int, error) {
		*text += more
		return len(*text), nil
	})
	return reg
}

// site is a hub in a file, with a worker and a server on loopback.
type site struct {
	*testing.T
	pb.TaskHubSidecarServiceClient
	ctx        context.Context
	hub        *taskhub.Hub
	worker     *taskhub.Worker
	server     *Server
	logs       *observer.ObservedLogs
	file       string
	grpc, http string // addresses
}

func newSite(t *testing.T, o Options) *site {
	t.Parallel()
	s := unserved(t, o)
	l := Listeners{GRPC: s.listen(), HTTP: s.listen()}
	s.serve(l)
	s.grpc, s.http = l.GRPC.Addr().String(), l.HTTP.Addr().String()
	s.TaskHubSidecarServiceClient = pb.NewTaskHubSidecarServiceClient(s.dial())
	return s
}

// unserved returns a site whose server listens nowhere yet.
func unserved(t *testing.T, o Options) *site {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	core, logs := observer.New(zap.DebugLevel)
	s := &site{T: t, ctx: ctx, logs: logs, file: filepath.Join(t.TempDir(), "hub.db")}
	o.Logger = zap.New(core)
	s.hub = must(taskhub.Open(ctx, sqlite.File(s.file), &taskhub.Options{Logger: o.Logger}))(s)
	t.Cleanup(func() { s.ok(s.hub.Close()) })
	// Nothing in these tests may wait for a lock to end.
	s.worker = must(s.hub.StartWorker(ctx, registry(), &taskhub.WorkerOptions{LockDuration: time.Hour}))(s)
	o.Worker = s.worker
	first := must(New(s.hub, &o))(s)
	s.server = first
	t.Cleanup(func() { s.ok(errors.Join(first.Close(), s.server.Close())) }) // a test may put another in its place
	return s
}

func (s *site) listen() net.Listener {
	return must(new(net.ListenConfig).Listen(s.ctx, "tcp", "127.0.0.1:0"))(s)
}

func (s *site) serve(l Listeners) {
	done := make(chan error)
	go func() { done <- s.server.Serve(s.ctx, l) }()
	s.Cleanup(func() { s.ok(<-done) })
}

func (s *site) dial(options ...grpc.DialOption) *grpc.ClientConn {
	options = append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))
	conn := must(grpc.NewClient(s.grpc, options...))(s)
	s.Cleanup(func() { s.ok(conn.Close()) })
	return conn
}

func (s *site) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// must fails the test on an error. It is used as must(call())(s), since a call with two results cannot stand beside
// another argument.
func must[T any](v T, err error) func(*site) T {
	return func(s *site) T {
		s.Helper()
		s.ok(err)
		return v
	}
}

func errOf[T any](_ T, err error) error { return err }

func (s *site) code(err error, want codes.Code, texts ...string) {
	s.Helper()
	if status.Code(err) != want {
		s.Fatalf("error = %v, want %v", err, want)
	}
	s.mentions(status.Convert(err).Message(), texts...)
}

func (s *site) mentions(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Fatalf("%.2000s does not mention %s", text, part)
		}
	}
}

func same[T any](s *site, what string, got, want T) {
	s.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), protocmp.Transform()); diff != "" {
		s.Fatalf("%s (-want +got):\n%.2000s", what, diff)
	}
}

func (s *site) until(what string, holds func() bool) {
	s.Helper()
	for !holds() {
		if s.ctx.Err() != nil {
			s.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (s *site) status(id string) tracking.Instance {
	s.Helper()
	return must(s.hub.Status(s.ctx, id, nil))(s)
}

func (s *site) finished(id string) tracking.Instance {
	s.Helper()
	return must(s.hub.Wait(s.ctx, id, nil))(s)
}

func (s *site) untilStalled(id, reason string) {
	s.Helper()
	s.until(id+" stalls with "+reason, func() bool {
		in, _ := s.hub.Status(s.ctx, id, nil)
		return strings.Contains(in.Stalled, reason)
	})
}
