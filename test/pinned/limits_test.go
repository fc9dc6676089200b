package pinned

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// The code and the two lives of format2-limits.

const (
	Render orchestration = "Render"

	OneAtATime = task.Limit("OneAtATime")
	Hourly     = task.Limit("Hourly")
)

// limitedCode returns what a worker runs. Ran is told the input of each activity.
func limitedCode(ran func(string)) *task.Registry {
	reg := task.NewRegistry()
	OneAtATime.Register(reg, task.Bound{Concurrent: 5})
	Hourly.Register(reg, task.Bound{Rate: 1, Per: 2 * time.Hour})
	Copy.Register(reg, func(_ context.Context, in string) (string, error) {
		ran(in[:1])
		return in, nil
	})
	Render.Register(reg, func(ctx *task.Context, _ string) (string, error) {
		key, gpu := OneAtATime.Key("calls"), task.Queue("gpu")
		results, err := task.All(
			Copy.Call(ctx, "a", key, gpu, task.Priority(2)),
			Copy.Call(ctx, "c"+large, key, gpu),
			Copy.Call(ctx, "b", key, gpu, task.Priority(1)),
		)
		return strings.Join(results, ""), err
	})
	Echo.Register(reg, func(ctx *task.Context, in string) (string, error) {
		return Copy.Call(ctx, in, Hourly.Key("")).Await()
	})
	Waiter.Register(reg, func(ctx *task.Context, _ string) (string, error) { return Word.Wait(ctx).Await() })
	return reg
}

var limited = pinned{
	checksum:   "fcbd361d8b35e9a4929c8523565b7d55f2b685e728c8c38e3b6d23c124867d54",
	code:       limitedCode(func(string) {}),
	firstLife:  firstLifeOfLimits,
	secondLife: secondLifeOfLimits,
}

func firstLifeOfLimits(t *testing.T, store func(azurite.Hook) taskhub.Storage) life {
	l := open(t, store(nil), taskhub.Options{Name: "Pinned", Partitions: 3})
	w, err := l.hub.StartWorker(l.ctx(), limitedCode(func(string) {}), nil)
	l.ok(err)
	l.ok(l.hub.SetLimit(l.ctx(), OneAtATime, task.Bound{Concurrent: 1}, nil))
	start := func(o orchestration, id string, limit task.LimitKey) {
		_, err := taskhub.Start(l.ctx(), l.hub, o, id, &taskhub.StartOptions{ID: id, Limit: limit})
		l.ok(err)
		settle()
	}
	start(Render, "render", task.LimitKey{})
	start(Echo, "x", task.LimitKey{})
	start(Echo, "y", task.LimitKey{})
	start(Waiter, "holder", OneAtATime.Key("runs"))
	start(Waiter, "next", OneAtATime.Key("runs"))
	l.ok(w.Stop(l.ctx()))
	return l
}

func secondLifeOfLimits(t *testing.T, store taskhub.Storage) {
	time.Sleep(time.Hour)
	l := open(t, store, taskhub.Options{Name: "Pinned", MustExist: true})
	limits, err := l.hub.Limits(l.ctx(), nil)
	l.ok(err)
	same(l, "the limits", len(limits), 2)
	same(l, "the operator's bound", *limits[1].Bound, task.Bound{Concurrent: 1})
	same(l, "the keys of the first limit", fmt.Sprintf("%+v", limits[0].Busiest), "[{Key: InUse:0 Waiting:1}]")
	same(l, "the keys of the second", fmt.Sprintf("%+v", limits[1].Busiest),
		"[{Key:calls InUse:1 Waiting:2} {Key:runs InUse:1 Waiting:1}]")

	ran := make(chan string, 9)
	reg := limitedCode(func(in string) { ran <- in })
	serve := func() *taskhub.Worker {
		w, err := l.hub.StartWorker(l.ctx(), reg, &taskhub.WorkerOptions{Queues: []string{"default", "gpu"}})
		l.ok(err)
		return w
	}
	w := serve()
	l.raise("next", "2")
	l.checkResults(map[string]string{"render": "ac" + large + "b"})
	same(l, "the order", <-ran+<-ran+<-ran, "abc")
	same(l, "the status behind the holder", l.status("next").Status, history.Pending)
	same(l, "the status behind the rate", l.status("y").Status, history.Running)
	l.raise("holder", "1")
	l.checkResults(map[string]string{"holder": "1", "next": "2"})

	l.ok(w.Stop(l.ctx()))
	time.Sleep(8 * day) // In a dump of Azure, each message that was hidden stays hidden for a week.
	serve()
	l.checkResults(map[string]string{"x": "x", "y": "y"})
	l.checkHealthy()
}
