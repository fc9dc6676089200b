package taskhub_test

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/testkit/world"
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
		return world.Number.Wait(ctx).Await()
	}
	return 0, nil
}

// runFamilies runs families until nothing more happens in them.
func runFamilies(w *world.World, roots ...kin) *world.Process {
	Family.Register(w.Registry, family)
	p := w.Serve()
	for _, root := range roots {
		world.Start(p, Family, root.ID, root)
	}
	time.Sleep(5 * time.Second)
	p.UntilQuiet()
	return p
}

// withStatus returns the sorted IDs of the instances that have a status, once the queues are empty.
func withStatus(p *world.Process, status history.Status) (ids []string) {
	p.UntilQuiet()
	for id := range p.Statuses(tracking.Query{Statuses: []history.Status{status}}) {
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
	world.OnEach(t, func(w *world.World) {
		p := runFamilies(w, loop("a"), loop("b"), loop("c"))
		var purged []string
		note := func(id string) { purged = append(purged, id) }
		w.OK(p.Purge(w.Ctx(), "a", &taskhub.PurgeOptions{Recursive: true, OnPurged: note}))
		world.Same(w, "purged", slices.Sorted(slices.Values(purged)), []string{"a", "a1", "a11", "a12", "a2", "a3"})

		early := tracking.Query{IDPrefix: "b", Until: p.StatusOf("b").CreatedAt}
		n, err := p.PurgeAll(w.Ctx(), early, &taskhub.PurgeAllOptions{Recursive: true})
		w.OK(err)
		world.Same(w, "purged by filter", n, 6)
		world.Same(w, "left", withStatus(p, history.Completed), []string{"c", "c1", "c11", "c12", "c2", "c3"})
	})
}

func TestRecursivePurgeReachesUnderChildrenThatAreGone(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		under := func(id string) kin {
			return kin{ID: id, Children: []kin{{ID: id + "+", Children: []kin{{ID: id + "++"}}}}}
		}
		p := runFamilies(w, kin{
			ID:       "root",
			Children: []kin{under("purged"), under("replaced"), {ID: "live", Stays: true}},
		})
		w.OK(p.Purge(w.Ctx(), "purged", nil))
		w.OK(p.Purge(w.Ctx(), "purged+", nil))
		stranger := kin{Children: []kin{{ID: "stranger+"}}}
		run, err := taskhub.Start(w.Ctx(), p.Hub, Family, stranger, &taskhub.StartOptions{
			ID:       "replaced",
			IfExists: taskhub.Replace,
		})
		w.OK(err)
		world.Result(w, run)

		w.OK(p.Purge(w.Ctx(), "root", &taskhub.PurgeOptions{Recursive: true}))
		world.Same(w, "left", p.Statuses(tracking.Query{}), map[string]history.Status{
			"replaced": history.Completed, "stranger+": history.Completed, "live": history.Running,
		})
	})
}

// scattered returns a family with every kind of live descendant that the root's history does not show as open.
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

func scatter(w *world.World) *world.Process {
	p := runFamilies(w, scattered(), kin{ID: "stranger", Stays: true})
	w.OK(p.Purge(w.Ctx(), "gone", nil))
	return p
}

var allScattered = []string{"done+", "earlier", "earlier+", "gone+", "open", "root", "shielded"}

func TestRecursiveTerminateReachesEveryDescendant(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p := scatter(w)
		w.OK(p.Terminate(w.Ctx(), "root", "", &taskhub.TerminateOptions{Recursive: true}))
		world.Same(w, "terminated", withStatus(p, history.Terminated), allScattered)
		w.ErrorIs(p.Terminate(w.Ctx(), "root", "", &taskhub.TerminateOptions{Recursive: true}), taskhub.ErrFinished)
	})
}

// The terminate finds the child open, and reaches the parent only once its history no longer lists that child.
func TestRecursiveTerminateReachesAChildThatItsParentLeavesMeanwhile(t *testing.T) {
	const Leaver = task.Orchestration[bool, int]("Leaver")
	world.OnEach(t, func(w *world.World) {
		leaving, terminated := make(chan struct{}, 1), make(chan struct{})
		Family.Register(w.Registry, family)
		Leaver.Register(w.Registry, func(ctx *task.Context, continued bool) (int, error) {
			if continued {
				return world.Number.Wait(ctx).Await()
			}
			Family.Call(ctx, kin{Stays: true}, task.ID("child"))
			if err := ctx.Sleep(3 * time.Second); err != nil {
				return 0, err
			}
			leaving <- struct{}{}
			<-terminated
			return Leaver.ContinueAsNew(ctx, true)
		})
		p := w.Serve()
		world.Start(p, Leaver, "root", false)

		<-leaving
		err := p.Terminate(w.Ctx(), "root", "", &taskhub.TerminateOptions{Recursive: true})
		close(terminated)
		w.OK(err)
		world.Same(w, "terminated", withStatus(p, history.Terminated), []string{"child", "root"})
	})
}

func TestRecursiveTerminateByFilterReachesEveryDescendant(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p := scatter(w)
		recursive := &taskhub.TerminateAllOptions{Recursive: true}
		n, err := p.TerminateAll(w.Ctx(), tracking.Query{IDPrefix: "root"}, "", recursive)
		w.OK(err)
		world.Same(w, "count", n, 1)
		world.Same(w, "terminated", withStatus(p, history.Terminated), allScattered)
	})
}

func TestCancelReachesEveryDescendantThatIsNotShielded(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p := scatter(w)
		w.OK(p.Cancel(w.Ctx(), "root", "", nil))
		world.Same(w, "canceled",
			withStatus(p, history.Canceled),
			[]string{"done+", "earlier", "earlier+", "gone+", "open", "root"})
		world.Same(w, "running", withStatus(p, history.Running), []string{"shielded", "stranger"})
	})
}

func TestRepeatedRecursiveTerminateFinishesTheJob(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		p := scatter(w)
		var failing atomic.Bool
		failing.Store(true)
		client := w.Client().Intercept(func(c faulty.Call, do func() error) error {
			if failing.Load() && strings.HasSuffix(c.Op, "Rows") {
				return world.ErrInjected
			}
			return do()
		})
		recursive := &taskhub.TerminateOptions{Recursive: true}
		w.ErrorIs(client.Terminate(w.Ctx(), "root", "", recursive), world.ErrInjected, "repeat the call")
		p.UntilQuiet()
		world.Same(w, "status", p.StatusOf("root").Status, history.Terminated)
		failing.Store(false)
		w.OK(client.Terminate(w.Ctx(), "root", "", recursive))
		world.Same(w, "terminated", withStatus(p, history.Terminated), allScattered)
	})
}

func TestTerminateNamesTheChildrenThatItLeavesRunning(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		parent := func(id string) kin {
			return kin{
				ID:       id,
				Stays:    true,
				Children: []kin{{ID: id + "+", Stays: true}, {ID: "child of " + id, Stays: true}},
			}
		}
		p := runFamilies(w, scattered(), parent("logged"), parent("many"), parent("confirmed"))
		var left []string
		note := func(id string) { left = append(left, id) }
		w.OK(p.Terminate(w.Ctx(), "root", "", &taskhub.TerminateOptions{OnLeftRunning: note}))
		world.Same(w, "named", left, []string{"done+", "earlier", "gone+", "open", "shielded"})

		left = nil
		options := &taskhub.TerminateAllOptions{OnLeftRunning: note}
		_, err := p.TerminateAll(w.Ctx(), tracking.Query{IDPrefix: "many"}, "", options)
		w.OK(err)
		world.Same(w, "named by filter", left, []string{"child of many"})

		// A child that matches, but that the person has not confirmed, is left running too.
		left = nil
		*inside.Of(options) = map[string]bool{"confirmed": true}
		_, err = p.TerminateAll(w.Ctx(), tracking.Query{IDPrefix: "confirmed"}, "", options)
		w.OK(err)
		world.Same(w, "named after a confirmation", left, []string{"child of confirmed", "confirmed+"})

		w.OK(p.Terminate(w.Ctx(), "logged", "", nil))
		warnings := w.Logs.FilterMessageSnippet("left children running").All()
		world.Same(w, "warnings", len(warnings), 1)
		world.Same(w, "logged", fmt.Sprint(warnings[0].ContextMap()["children"]), "[child of logged logged+]")
	})
}
