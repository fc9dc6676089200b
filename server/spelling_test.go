package server

import (
	"slices"
	"testing"

	"google.golang.org/grpc"

	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// These tests cover names that differ only in case, which .NET takes for the same.

var asDotNET = grpc.WithUserAgent("grpc-dotnet/2.76.0 (.NET 8.0.11; CLR 8.0.11; net8.0; linux; x64)")

// listing returns the request of a worker that has one orchestration and some activities.
func listing(orchestration string, activities ...string) *pb.GetWorkItemsRequest {
	filters := &pb.WorkItemFilters{Orchestrations: []*pb.OrchestrationFilter{{Name: orchestration}}}
	for _, name := range activities {
		filters.Activities = append(filters.Activities, &pb.ActivityFilter{Name: name})
	}
	return &pb.GetWorkItemsRequest{WorkItemFilters: filters}
}

func TestDotNETGetsItsCodeInAnySpelling(t *testing.T) {
	s := newSite(t, Options{})
	r := listing("Order", "Charge")
	r.WorkItemFilters.Orchestrations[0].Versions = []string{"V1"}
	p := s.connect(r, asDotNET)
	must(s.StartInstance(s.ctx, &pb.CreateInstanceRequest{InstanceId: "a", Name: "order", Version: text("v1")}))(s)
	p.turn("executionStarted", call(0, "CHARGE"))
	item := p.next()
	same(s, "activity", item.GetActivityRequest().GetName(), "CHARGE")
	p.result(item, "1")
	// .NET checks the name in the history against that in its code.
	past := p.turn("taskCompleted", complete(1, "done")).GetPastEvents()
	same(s, "recorded name", past[2].GetTaskScheduled().GetName(), "CHARGE")
	same(s, "name of the instance", s.finished("a").Name, "order")
}

func TestDotNETGetsAnotherSpellingThatWaitsInAQueue(t *testing.T) {
	s := newSite(t, Options{})
	const elsewhere = task.Orchestration[string, string]("Elsewhere")
	s.ok(s.worker.Stop(s.ctx))
	reg := task.NewRegistry()
	elsewhere.Register(reg, func(ctx *task.Context, name string) (string, error) {
		return task.Activity[int, string](name).Call(ctx, 0, task.Queue("gpu")).Await()
	})
	// The caller is another process, so this server first hears of the names from the store.
	other := must(taskhub.Open(s.ctx, sqlite.File(s.file), nil))(s)
	defer func() { s.ok(other.Close()) }()
	must(other.StartWorker(s.ctx, reg, nil))(s)
	must(taskhub.Start(s.ctx, other, elsewhere, "foreign", nil))(s)
	run := must(taskhub.Start(s.ctx, other, elsewhere, "charge", nil))(s)

	worker := must(s.hub.StartWorker(s.ctx, task.NewRegistry(), &taskhub.WorkerOptions{Queues: []string{"gpu"}}))(s)
	s.server = must(New(s.hub, &Options{Worker: worker, Logger: s.server.log}))(s)
	ln := s.listen()
	s.serve(Listeners{GRPC: ln})
	s.grpc = ln.Addr().String()
	onlyCharge := &pb.WorkItemFilters{Activities: []*pb.ActivityFilter{{Name: "Charge"}}}
	p := s.connect(&pb.GetWorkItemsRequest{WorkItemFilters: onlyCharge}, asDotNET)
	p.result(p.next(), `"paid"`)
	same(s, "result", must(run.Result(s.ctx))(s), "paid")
	s.until("it has met the other name", func() bool { return slices.Contains(s.server.pool.Names(), "foreign") })
	same(s, "room for a name that it lacks", s.server.pool.Capacity("gpu", "foreign"), 0)
	p.idle()
}

func TestOtherSDKsTellCaseApart(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(listing("Order"))
	s.connect(listing("Unrelated"), asDotNET)
	s.start("a", "order")
	s.untilStalled("a", "not registered")
	p.idle()
}

func TestExactSpellingComesFirst(t *testing.T) {
	s := newSite(t, Options{})
	dotNET := s.connect(listing("Order", "Charge", "HELLO"), asDotNET)
	r := listing("order", "charge")
	r.MaxConcurrentOrchestrationWorkItems = 1
	exact := s.connect(r)
	s.start("a", "order")
	first := exact.next()
	s.start("b", "order")
	dotNET.idle() // The other worker is only busy.
	exact.answer(first, new(pb.OrchestratorResponse))
	exact.turn("executionStarted", call(1, "charge"))
	same(s, "activity", exact.next().GetActivityRequest().GetName(), "charge")

	run := must(taskhub.Start(s.ctx, s.hub, Greet, "Go", nil))(s)
	same(s, "the result of the Go code", must(run.Result(s.ctx))(s), "Hello, Go")

	exact.hangUp()
	s.raise("a", "go", "")
	s.untilStalled("a", "orchestration order")
	dotNET.idle()
}

func TestWorkerWithoutFiltersIsAskedBeforeAnotherSpelling(t *testing.T) {
	s := newSite(t, Options{})
	dotNET := s.connect(listing("Theirs"), asDotNET)
	python := s.connect(nil)
	s.start("a", "theirs")
	python.turn("executionStarted", fail(1, sdkWordings["Python"].orchestration))
	dotNET.turn("executionStarted", complete(0, "done"))
	same(s, "output", s.finished("a").Output.Text(), "done")
}
