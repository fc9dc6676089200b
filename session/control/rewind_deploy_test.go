package control_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// shop deploys a loop that charges and then ships two orders. Charge makes the input of each step.
func shop[T any](w *world.World, o *world.Outage, input func(step string, order int) T) *world.Process {
	w.Registry = task.NewRegistry()
	const Step = task.Activity[history.Payload, string]("Step")
	Step.Register(w.Registry, func(ctx context.Context, in history.Payload) (string, error) {
		o.Runs.Add(in.Text())
		o.Keys.Add(task.Info(ctx).Key)
		if *o.Down.Load() != "" && strings.Contains(in.Text(), *o.Down.Load()) {
			return "", errors.New("down")
		}
		return "", nil
	})
	world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (_ string, errs error) {
		for order := range 2 {
			for _, step := range []string{"charge", "ship"} {
				_, err := task.Activity[T, string](Step).Call(ctx, input(step, order)).Await()
				errs = errors.Join(errs, err)
			}
		}
		return "", errs
	})
	return w.Serve()
}

func TestRewindAfterAChangeOfInputsRepeatsNoStepThatSucceeded(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		o := new(world.Outage)
		o.SetDown("ship")
		p := shop(w, o, func(step string, order int) string { return fmt.Sprint(step, order) })
		_ = world.Failure(w, world.Start(p, world.Text, "a", ""))
		p.Stop()

		plan, err := p.PlanRewind(w.Ctx(), "a", nil)
		w.OK(err)
		var planned []string
		for _, s := range plan.Steps {
			planned = append(planned, fmt.Sprint(s.Step, s.Repeats, o.Keys.All()[s.Key]))
		}
		world.Same(w, "the plan, with the runs under each key",
			planned,
			[]string{"0 false 1", "1 true 1", "2 false 1", "3 true 1"})
		world.Same(w, "status after the plan", p.StatusOf("a").Status, history.Failed)

		o.SetDown("")
		type priced struct{ Do, In string }
		p = shop(w, o, func(step string, order int) priced { return priced{fmt.Sprint(step, order), "EUR"} })
		p.MustRewind("a")
		world.Result(w, taskhub.Find(p.Hub, world.Text, "a"))
		world.Same(w, "runs", o.Runs.All(), map[string]int{
			`"charge0"`: 1, `"ship0"`: 1, `"charge1"`: 1, `"ship1"`: 1,
			`{"Do":"ship0","In":"EUR"}`: 1, `{"Do":"ship1","In":"EUR"}`: 1,
		})
		world.Same(w, "keys", len(o.Keys.All()), 4)
		world.Same(w, "the input in the history",
			p.Events("a", history.TaskScheduled)[1].Payload.Text(),
			`{"Do":"ship0","In":"EUR"}`)
	})
}

func TestRewindStopsAtAStepWhoseInputDependsOnWhatHadFailed(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		o := w.RegisterOutage("quote")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			shipping, failed := world.Echoes(ctx, "quote")
			_, err := world.Echoes(ctx, "charge 100+"+shipping)
			return "", errors.Join(failed, err)
		})
		p := w.Serve()
		_ = world.Failure(w, world.Start(p, world.Text, "a", ""))
		o.SetDown("")
		p.MustRewind("a")
		w.Mentions(p.UntilStalled("a"), "another input", "may run twice", "force")
		world.Same(w, "charges", o.Runs.All()["charge"], 1)
	})
}

func TestRewindKeepsPastRetriesUnderAChangedPolicy(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var runs world.Tally
		deploy := func(attempts int, down bool) *world.Process {
			w.Registry = task.NewRegistry()
			world.Echo.Register(w.Registry, func(ctx context.Context, s string) (string, error) {
				runs.Add(s)
				if (s == "down" && down) || (s == "charge" && task.Info(ctx).Attempt < 3) {
					return "", errors.New("no")
				}
				return s, nil
			})
			world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
				_, failed := world.Echoes(ctx, "down")
				retry := task.Retry{MaxAttempts: attempts, FirstDelay: time.Duration(attempts) * time.Second}
				receipt, _ := world.Echo.Call(ctx, "charge", retry).Await()
				return receipt, failed
			})
			return w.Serve()
		}
		p := deploy(3, true)
		_ = world.Failure(w, world.Start(p, world.Text, "a", ""))
		p.Stop()
		p = deploy(1, false)
		p.MustRewind("a")
		world.Same(w, "result", world.Result(w, taskhub.Find(p.Hub, world.Text, "a")), "charge")
		world.Same(w, "runs", runs.All(), map[string]int{"down": 2, "charge": 3})
	})
}

func TestRewindOfACompensatedSagaNeedsForce(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		o := w.RegisterOutage("flight")
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			_, err := world.Echoes(ctx, "hotel", "flight")
			if err != nil {
				_, _ = world.Echoes(ctx.WithoutCancel(), "release")
			}
			return "booked", err
		})
		p := w.Serve()
		run := world.Start(p, world.Text, "a", "")
		_ = world.Failure(w, run)
		o.SetDown("")
		p.MustRewind("a")
		w.Mentions(p.UntilStalled("a"), "may have undone an earlier one", "force")
		o.Check(w, map[string]int{"hotel": 1, "flight": 1, "release": 1})
		w.OK(p.Rewind(w.Ctx(), "a", "", &taskhub.RewindOptions{Force: true}))
		world.Same(w, "result", world.Result(w, run), "booked")
		o.Check(w, map[string]int{"hotel": 1, "flight": 2, "release": 1})
	})
}

type label struct {
	ID       string
	Accepted bool
}

const (
	payFor  = task.Activity[string, string]("PayFor")
	shipOut = task.Activity[string, *label]("ShipOut")
)

// carrier counts the payments and shipments of a test, across its deploys.
type carrier struct {
	paid, shipped, shipKeys world.Tally
}

// deploy serves an orchestration, with shipments failing for the orders that down lists.
func (c *carrier) deploy(w *world.World, down string, code func(*task.Context) (string, error)) *world.Process {
	w.Registry = task.NewRegistry()
	payFor.Register(w.Registry, func(_ context.Context, order string) (string, error) {
		c.paid.Add(order)
		return "receipt " + order, nil
	})
	shipOut.Register(w.Registry, func(ctx context.Context, order string) (*label, error) {
		c.shipKeys.Add(order + task.Info(ctx).Key)
		if strings.Contains(down, order) {
			return nil, errors.New("down")
		}
		c.shipped.Add(order)
		return &label{order, true}, nil
	})
	world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) { return code(ctx) })
	return w.Serve()
}

// failThenRewind runs one build until it fails, and rewinds the instance under another.
func (c *carrier) failThenRewind(
	w *world.World,
	down string,
	before, after func(*task.Context) (string, error),
) *world.Process {
	p := c.deploy(w, down, before)
	_ = world.Failure(w, world.Start(p, world.Text, "a", ""))
	p.Stop()
	p = c.deploy(w, "", after)
	p.MustRewind("a")
	return p
}

// payAndShip returns the receipts and labels of the orders. A fee is only paid.
func payAndShip(orders ...string) func(*task.Context) (string, error) {
	return func(ctx *task.Context) (_ string, errs error) {
		var done []string
		for _, order := range orders {
			receipt, _ := payFor.Call(ctx, order).Await()
			done = append(done, receipt)
			if order == "fee" {
				continue
			}
			shipment, err := shipOut.Call(ctx, order).Await()
			errs = errors.Join(errs, err)
			if err == nil {
				done = append(done, shipment.ID)
			}
		}
		return strings.Join(done, ","), errs
	}
}

func TestRewindDoesNotTakeOneStepForAnotherInItsPlace(t *testing.T) {
	for name, c := range map[string]struct {
		after  []string
		output string
	}{
		"the same code":   {[]string{"A", "B", "C"}, "receipt A,A,receipt B,B,receipt C,C"},
		"a step put in":   {[]string{"A", "fee", "B", "C"}, "receipt A,A,receipt fee,receipt B,B,receipt C,C"},
		"steps exchanged": {[]string{"A", "C", "B"}, "receipt A,A,receipt C,C,receipt B,B"},
	} {
		t.Run(name, func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				var shop carrier
				p := shop.failThenRewind(w, "ABC", payAndShip("A", "B", "C"), payAndShip(c.after...))
				world.Same(w, "result", world.Result(w, taskhub.Find(p.Hub, world.Text, "a")), c.output)
				once := map[string]int{}
				for _, order := range c.after {
					once[order] = 1
				}
				world.Same(w, "payments", shop.paid.All(), once)
				world.Same(w, "pairs of an order and its key", len(shop.shipKeys.All()), 3)
			})
		})
	}
}

func TestRewindStopsWhereTheCodeMeansOtherStepsThanThoseThatRan(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		var shop carrier
		p := shop.failThenRewind(w, "B", payAndShip("A", "B"), payAndShip("A", "C"))
		w.Mentions(p.UntilStalled("a"), "may mean other steps", "force")
		world.Same(w, "shipments", shop.shipped.All(), map[string]int{"A": 1})
	})
}

func TestRewindSeesACompensationThatABadResultWouldSetOffToo(t *testing.T) {
	for name, c := range map[string]struct {
		isGood func(*label) bool
		stall  string
	}{
		"a flag": {func(l *label) bool { return l != nil && l.Accepted }, "may have undone an earlier one"},
		"a text": {func(l *label) bool { return l != nil && l.ID == "A" }, "fails on made-up results"},
	} {
		saga := func(ctx *task.Context) (string, error) {
			shipment, err := shipOut.Call(ctx, "A").Await()
			if !c.isGood(shipment) {
				_, _ = payFor.Call(ctx, "refund").Await()
				return "", errors.Join(err, errors.New("not shipped"))
			}
			return "shipped", nil
		}
		t.Run(name, func(t *testing.T) {
			world.OnEach(t, func(w *world.World) {
				var shop carrier
				p := shop.failThenRewind(w, "A", saga, saga)
				w.Mentions(p.UntilStalled("a"), c.stall, "force")
				world.Same(w, "shipments", len(shop.shipped.All()), 0)
			})
		})
	}
}

func TestPlanOfARewindDoesNotRepeatACallThatTheCodeCanceled(t *testing.T) {
	world.OnEach(t, func(w *world.World) {
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			unwanted := payFor.Call(ctx, "A")
			_ = ctx.Sleep(time.Second)
			unwanted.Cancel()
			return unwanted.Await()
		})
		p := w.Serve()
		_ = world.Failure(w, world.Start(p, world.Text, "a", ""))
		plan, err := p.PlanRewind(w.Ctx(), "a", nil)
		w.OK(err)
		world.Same(w, "whether it is repeated", plan.Steps[0].Repeats, false)
	})
}
