package test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// shop deploys a loop that charges and then ships two orders. Charge makes the input of each step.
func shop[T any](w *world, o *outage, input func(step string, order int) T) *process {
	w.reg = task.NewRegistry()
	const Step = task.Activity[history.Payload, string]("Step")
	Step.Register(w.reg, func(ctx context.Context, in history.Payload) (string, error) {
		o.runs.add(in.Text())
		o.keys.add(task.Info(ctx).Key)
		if *o.down.Load() != "" && strings.Contains(in.Text(), *o.down.Load()) {
			return "", errors.New("down")
		}
		return "", nil
	})
	Text.Register(w.reg, func(ctx *task.Context, _ string) (_ string, errs error) {
		for order := range 2 {
			for _, step := range []string{"charge", "ship"} {
				_, err := task.Activity[T, string](Step).Call(ctx, input(step, order)).Await()
				errs = errors.Join(errs, err)
			}
		}
		return "", errs
	})
	return w.serve()
}

func TestRewindAfterAChangeOfInputsRepeatsNoStepThatSucceeded(t *testing.T) {
	onEach(t, func(w *world) {
		o := new(outage)
		o.fail("ship")
		p := shop(w, o, func(step string, order int) string { return fmt.Sprint(step, order) })
		_ = failure(w, start(p, Text, "a", ""))
		p.stop()

		plan, err := p.PlanRewind(w.ctx(), "a", nil)
		w.ok(err)
		var planned []string
		for _, s := range plan.Steps {
			planned = append(planned, fmt.Sprint(s.Step, s.Repeats, o.keys.all()[s.Key]))
		}
		same(w, "the plan, with the runs under each key", planned, []string{"0 false 1", "1 true 1", "2 false 1", "3 true 1"})
		same(w, "status after the plan", p.status("a").Status, history.Failed)

		o.fail("")
		type priced struct{ Do, In string }
		p = shop(w, o, func(step string, order int) priced { return priced{fmt.Sprint(step, order), "EUR"} })
		p.rewind()
		result(w, taskhub.Find(p.Hub, Text, "a"))
		same(w, "runs", o.runs.all(), map[string]int{
			`"charge0"`: 1, `"ship0"`: 1, `"charge1"`: 1, `"ship1"`: 1,
			`{"Do":"ship0","In":"EUR"}`: 1, `{"Do":"ship1","In":"EUR"}`: 1,
		})
		same(w, "keys", len(o.keys.all()), 4)
		same(w, "the input in the history", p.events("a", history.TaskScheduled)[1].Payload.Text(), `{"Do":"ship0","In":"EUR"}`)
	})
}

func TestRewindStopsAtAStepWhoseInputDependsOnWhatHadFailed(t *testing.T) {
	onEach(t, func(w *world) {
		o := w.outage("quote")
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			shipping, failed := echoes(ctx, "quote")
			_, err := echoes(ctx, "charge 100+"+shipping)
			return "", errors.Join(failed, err)
		})
		p := w.serve()
		_ = failure(w, start(p, Text, "a", ""))
		o.fail("")
		p.rewind()
		w.mentions(p.stalled("a"), "another input", "may run twice", "force")
		same(w, "charges", o.runs.all()["charge"], 1)
	})
}

func TestRewindKeepsPastRetriesUnderAChangedPolicy(t *testing.T) {
	onEach(t, func(w *world) {
		var runs tally
		deploy := func(attempts int, down bool) *process {
			w.reg = task.NewRegistry()
			Echo.Register(w.reg, func(ctx context.Context, s string) (string, error) {
				runs.add(s)
				if (s == "down" && down) || (s == "charge" && task.Info(ctx).Attempt < 3) {
					return "", errors.New("no")
				}
				return s, nil
			})
			Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
				_, failed := echoes(ctx, "down")
				receipt, _ := Echo.Call(ctx, "charge", task.Retry{MaxAttempts: attempts, FirstDelay: time.Duration(attempts) * time.Second}).Await()
				return receipt, failed
			})
			return w.serve()
		}
		p := deploy(3, true)
		_ = failure(w, start(p, Text, "a", ""))
		p.stop()
		p = deploy(1, false)
		p.rewind()
		same(w, "result", result(w, taskhub.Find(p.Hub, Text, "a")), "charge")
		same(w, "runs", runs.all(), map[string]int{"down": 2, "charge": 3})
	})
}

func TestRewindOfACompensatedSagaNeedsForce(t *testing.T) {
	onEach(t, func(w *world) {
		o := w.outage("flight")
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			_, err := echoes(ctx, "hotel", "flight")
			if err != nil {
				_, _ = echoes(ctx.WithoutCancel(), "release")
			}
			return "booked", err
		})
		p := w.serve()
		run := start(p, Text, "a", "")
		_ = failure(w, run)
		o.fail("")
		p.rewind()
		w.mentions(p.stalled("a"), "may have undone an earlier one", "force")
		o.check(w, map[string]int{"hotel": 1, "flight": 1, "release": 1})
		w.ok(p.Rewind(w.ctx(), "a", "", &taskhub.RewindOptions{Force: true}))
		same(w, "result", result(w, run), "booked")
		o.check(w, map[string]int{"hotel": 1, "flight": 2, "release": 1})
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
	paid, shipped, shipKeys tally
}

// deploy serves an orchestration, with shipments failing for the orders that down lists.
func (c *carrier) deploy(w *world, down string, code func(*task.Context) (string, error)) *process {
	w.reg = task.NewRegistry()
	payFor.Register(w.reg, func(_ context.Context, order string) (string, error) {
		c.paid.add(order)
		return "receipt " + order, nil
	})
	shipOut.Register(w.reg, func(ctx context.Context, order string) (*label, error) {
		c.shipKeys.add(order + task.Info(ctx).Key)
		if strings.Contains(down, order) {
			return nil, errors.New("down")
		}
		c.shipped.add(order)
		return &label{order, true}, nil
	})
	Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) { return code(ctx) })
	return w.serve()
}

// failThenRewind runs one build until it fails, and rewinds the instance under another.
func (c *carrier) failThenRewind(w *world, down string, before, after func(*task.Context) (string, error)) *process {
	p := c.deploy(w, down, before)
	_ = failure(w, start(p, Text, "a", ""))
	p.stop()
	p = c.deploy(w, "", after)
	p.rewind()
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
			onEach(t, func(w *world) {
				var shop carrier
				p := shop.failThenRewind(w, "ABC", payAndShip("A", "B", "C"), payAndShip(c.after...))
				same(w, "result", result(w, taskhub.Find(p.Hub, Text, "a")), c.output)
				once := map[string]int{}
				for _, order := range c.after {
					once[order] = 1
				}
				same(w, "payments", shop.paid.all(), once)
				same(w, "pairs of an order and its key", len(shop.shipKeys.all()), 3)
			})
		})
	}
}

func TestRewindStopsWhereTheCodeMeansOtherStepsThanThoseThatRan(t *testing.T) {
	onEach(t, func(w *world) {
		var shop carrier
		p := shop.failThenRewind(w, "B", payAndShip("A", "B"), payAndShip("A", "C"))
		w.mentions(p.stalled("a"), "may mean other steps", "force")
		same(w, "shipments", shop.shipped.all(), map[string]int{"A": 1})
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
			onEach(t, func(w *world) {
				var shop carrier
				p := shop.failThenRewind(w, "A", saga, saga)
				w.mentions(p.stalled("a"), c.stall, "force")
				same(w, "shipments", len(shop.shipped.all()), 0)
			})
		})
	}
}

func TestPlanOfARewindDoesNotRepeatACallThatTheCodeCanceled(t *testing.T) {
	onEach(t, func(w *world) {
		Text.Register(w.reg, func(ctx *task.Context, _ string) (string, error) {
			unwanted := payFor.Call(ctx, "A")
			_ = ctx.Sleep(time.Second)
			unwanted.Cancel()
			return unwanted.Await()
		})
		p := w.serve()
		_ = failure(w, start(p, Text, "a", ""))
		plan, err := p.PlanRewind(w.ctx(), "a", nil)
		w.ok(err)
		same(w, "whether it is repeated", plan.Steps[0].Repeats, false)
	})
}
