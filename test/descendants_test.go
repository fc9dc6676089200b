package test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// kin tells the orchestration Family which children to start, and what to do then.
type kin struct {
	ID       string
	Shielded bool
	Children []kin
	// Next is the input of the next execution. Without one, the instance waits for an event if Stays is set.
	Next  *kin
	Stays bool
}

const Family = task.Orchestration[kin, int]("Family")

// family does not await its children. It gives them time to begin, so that none is called off.
func family(ctx *task.Context, k kin) (int, error) {
	for _, child := range k.Children {
		from := ctx
		if child.Shielded {
			from = ctx.WithoutCancel()
		}
		Family.Call(from, child, task.ID(child.ID))
	}
	if len(k.Children) > 0 {
		if err := ctx.Sleep(time.Second); err != nil {
			return 0, err
		}
	}
	if k.Next != nil {
		return Family.ContinueAsNew(ctx, *k.Next)
	}
	if k.Stays {
		return Number.Wait(ctx).Await()
	}
	return 0, nil
}

// raiseFamily runs families until nothing more happens in them.
func (w *world) raiseFamily(roots ...kin) *process {
	Family.Register(w.reg, family)
	p := w.serve()
	for _, root := range roots {
		start(p, Family, root.ID, root)
	}
	time.Sleep(5 * time.Second)
	p.quiet()
	return p
}

// withStatus returns the sorted IDs of the instances that have a status, once the queues are empty.
func (p *process) withStatus(status history.Status) (ids []string) {
	p.quiet()
	for id := range p.list(tracking.Query{Statuses: []history.Status{status}}) {
		ids = append(ids, id)
	}
	slices.Sort(ids)
	return ids
}

// loop starts a child in each of three executions. The first child does the same in two.
func loop(id string) kin {
	inner := kin{ID: id + "1", Children: []kin{{ID: id + "11"}}, Next: &kin{Children: []kin{{ID: id + "12"}}}}
	return kin{ID: id, Children: []kin{inner}, Next: &kin{
		Children: []kin{{ID: id + "2"}}, Next: &kin{Children: []kin{{ID: id + "3"}}},
	}}
}

func TestRecursivePurgeReachesEarlierExecutions(t *testing.T) {
	onEach(t, func(w *world) {
		p := w.raiseFamily(loop("a"), loop("b"), loop("c"))
		var purged []string
		note := func(id string) { purged = append(purged, id) }
		w.ok(p.Purge(w.ctx(), "a", &taskhub.PurgeOptions{Recursive: true, OnPurged: note}))
		same(w, "purged", slices.Sorted(slices.Values(purged)), []string{"a", "a1", "a11", "a12", "a2", "a3"})

		early := tracking.Query{IDPrefix: "b", Until: p.status("b").CreatedAt}
		n, err := p.PurgeAll(w.ctx(), early, &taskhub.PurgeAllOptions{Recursive: true})
		w.ok(err)
		same(w, "purged by filter", n, 6)
		same(w, "left", p.withStatus(history.Completed), []string{"c", "c1", "c11", "c12", "c2", "c3"})
	})
}

func TestRecursivePurgeReachesUnderChildrenThatAreGone(t *testing.T) {
	onEach(t, func(w *world) {
		under := func(id string) kin {
			return kin{ID: id, Children: []kin{{ID: id + "+", Children: []kin{{ID: id + "++"}}}}}
		}
		p := w.raiseFamily(kin{ID: "root", Children: []kin{under("purged"), under("replaced"), {ID: "live", Stays: true}}})
		w.ok(p.Purge(w.ctx(), "purged", nil))
		w.ok(p.Purge(w.ctx(), "purged+", nil))
		stranger := kin{Children: []kin{{ID: "stranger+"}}}
		run, err := taskhub.Start(w.ctx(), p.Hub, Family, stranger, &taskhub.StartOptions{ID: "replaced", IfExists: taskhub.Replace})
		w.ok(err)
		result(w, run)

		w.ok(p.Purge(w.ctx(), "root", &taskhub.PurgeOptions{Recursive: true}))
		same(w, "left", p.list(tracking.Query{}), map[string]history.Status{
			"replaced": history.Completed, "stranger+": history.Completed, "live": history.Running,
		})
	})
}

// scattered has live descendants of every kind that its history does not show as open.
func scattered() kin {
	return kin{
		ID: "root",
		Children: []kin{
			{ID: "earlier", Stays: true, Children: []kin{{ID: "earlier+", Stays: true}}},
			{ID: "shielded", Stays: true, Shielded: true},
		},
		Next: &kin{Stays: true, Children: []kin{
			{ID: "open", Stays: true},
			{ID: "done", Children: []kin{{ID: "done+", Stays: true}}},
			{ID: "gone", Children: []kin{{ID: "gone+", Stays: true}}},
		}},
	}
}

func (w *world) scatter() *process {
	p := w.raiseFamily(scattered(), kin{ID: "stranger", Stays: true})
	w.ok(p.Purge(w.ctx(), "gone", nil))
	return p
}

var allScattered = []string{"done+", "earlier", "earlier+", "gone+", "open", "root", "shielded"}

func TestRecursiveTerminateReachesEveryDescendant(t *testing.T) {
	onEach(t, func(w *world) {
		p := w.scatter()
		w.ok(p.Terminate(w.ctx(), "root", "", &taskhub.TerminateOptions{Recursive: true}))
		same(w, "terminated", p.withStatus(history.Terminated), allScattered)
		w.is(p.Terminate(w.ctx(), "root", "", &taskhub.TerminateOptions{Recursive: true}), taskhub.ErrFinished)
	})
}

// The terminate finds the child open, and reaches the parent only once its history no longer lists that child.
func TestRecursiveTerminateReachesAChildThatItsParentLeavesMeanwhile(t *testing.T) {
	const Leaver = task.Orchestration[bool, int]("Leaver")
	onEach(t, func(w *world) {
		leaving, terminated := make(chan struct{}, 1), make(chan struct{})
		Family.Register(w.reg, family)
		Leaver.Register(w.reg, func(ctx *task.Context, continued bool) (int, error) {
			if continued {
				return Number.Wait(ctx).Await()
			}
			Family.Call(ctx, kin{Stays: true}, task.ID("child"))
			if err := ctx.Sleep(3 * time.Second); err != nil {
				return 0, err
			}
			leaving <- struct{}{}
			<-terminated
			return Leaver.ContinueAsNew(ctx, true)
		})
		p := w.serve()
		start(p, Leaver, "root", false)

		<-leaving
		err := p.Terminate(w.ctx(), "root", "", &taskhub.TerminateOptions{Recursive: true})
		close(terminated)
		w.ok(err)
		same(w, "terminated", p.withStatus(history.Terminated), []string{"child", "root"})
	})
}

func TestRecursiveTerminateByFilterReachesEveryDescendant(t *testing.T) {
	onEach(t, func(w *world) {
		p := w.scatter()
		n, err := p.TerminateAll(w.ctx(), tracking.Query{IDPrefix: "root"}, "", &taskhub.TerminateAllOptions{Recursive: true})
		w.ok(err)
		same(w, "count", n, 1)
		same(w, "terminated", p.withStatus(history.Terminated), allScattered)
	})
}

func TestCancelReachesEveryDescendantThatIsNotShielded(t *testing.T) {
	onEach(t, func(w *world) {
		p := w.scatter()
		w.ok(p.Cancel(w.ctx(), "root", "", nil))
		same(w, "canceled", p.withStatus(history.Canceled), []string{"done+", "earlier", "earlier+", "gone+", "open", "root"})
		same(w, "running", p.withStatus(history.Running), []string{"shielded", "stranger"})
	})
}

func TestRepeatedRecursiveTerminateFinishesTheJob(t *testing.T) {
	onEach(t, func(w *world) {
		p := w.scatter()
		var failing atomic.Bool
		failing.Store(true)
		client := w.client().intercept(func(c faulty.Call, do func() error) error {
			if failing.Load() && strings.HasSuffix(c.Op, "Rows") {
				return errInjected
			}
			return do()
		})
		recursive := &taskhub.TerminateOptions{Recursive: true}
		w.is(client.Terminate(w.ctx(), "root", "", recursive), errInjected, "repeat the call")
		p.quiet()
		same(w, "status", p.status("root").Status, history.Terminated)
		failing.Store(false)
		w.ok(client.Terminate(w.ctx(), "root", "", recursive))
		same(w, "terminated", p.withStatus(history.Terminated), allScattered)
	})
}

func TestTerminateNamesTheChildrenThatItLeavesRunning(t *testing.T) {
	onEach(t, func(w *world) {
		parent := func(id string) kin {
			return kin{ID: id, Stays: true, Children: []kin{{ID: id + "+", Stays: true}, {ID: "child of " + id, Stays: true}}}
		}
		p := w.raiseFamily(scattered(), parent("logged"), parent("many"))
		var left []string
		note := func(id string) { left = append(left, id) }
		w.ok(p.Terminate(w.ctx(), "root", "", &taskhub.TerminateOptions{OnLeftRunning: note}))
		same(w, "named", left, []string{"done+", "earlier", "gone+", "open", "shielded"})

		left = nil
		_, err := p.TerminateAll(w.ctx(), tracking.Query{IDPrefix: "many"}, "", &taskhub.TerminateAllOptions{OnLeftRunning: note})
		w.ok(err)
		same(w, "named by filter", left, []string{"child of many"})

		w.ok(p.Terminate(w.ctx(), "logged", "", nil))
		warnings := w.logs.FilterMessageSnippet("left children running").All()
		same(w, "warnings", len(warnings), 1)
		same(w, "logged", fmt.Sprint(warnings[0].ContextMap()["children"]), "[child of logged logged+]")
	})
}
