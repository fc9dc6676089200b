package reset

import (
	"fmt"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func TestMain(m *testing.M) { world.RunTests(m) }

const (
	Add   = task.Request[int, int]("Add")
	Words = task.Stream[string]("Words")
)

// mustReset resets the instance "a" as a person would: to what a plan has shown. Options may be nil.
func mustReset(p *world.Process, step int, options *taskhub.ResetOptions) {
	w := p.World
	w.Helper()
	var o taskhub.ResetOptions
	if options != nil {
		o = *options
	}
	plan, err := p.PlanReset(w.Ctx(), "a", step, &o)
	w.OK(err)
	o.PlanToken = plan.Token
	w.OK(p.Reset(w.Ctx(), "a", step, &o))
}

// checkRefused checks that both the plan and the reset of the instance "a" are refused, and that nothing changes.
func checkRefused(p *world.Process, step int, o *taskhub.ResetOptions, want error, texts ...string) {
	w := p.World
	w.Helper()
	before := p.StatusOf("a").ExecutionID
	_, err := p.PlanReset(w.Ctx(), "a", step, o)
	w.ErrorIs(err, want, texts...)
	w.ErrorIs(p.Reset(w.Ctx(), "a", step, o), want, texts...)
	world.Same(w, "execution", p.StatusOf("a").ExecutionID, before)
}

// planOf returns the actions of a plan for the instance "a" with commas between them, and then its notes.
func planOf(p *world.Process, step int, o *taskhub.ResetOptions) string {
	p.World.Helper()
	plan, err := p.PlanReset(p.World.Ctx(), "a", step, o)
	p.World.OK(err)
	var actions []string
	for _, s := range plan.Steps {
		actions = append(actions, string(s.Action))
	}
	return strings.TrimSpace(strings.Join(actions, ", ") + ". " + strings.Join(plan.Notes, " "))
}

// checkRuns compares, by the first word of the input, how often Echo has run and under how many keys, as in "2/1".
func checkRuns(w *world.World, o *world.Outage, want map[string]string) {
	w.Helper()
	keys := map[string]int{}
	for wordAndKey := range o.Keys.All() {
		word, _, _ := strings.Cut(wordAndKey, " ")
		keys[word]++
	}
	got := map[string]string{}
	for word, runs := range o.Runs.All() {
		got[word] = fmt.Sprintf("%d/%d", runs, keys[word])
	}
	world.Same(w, "runs and keys", got, want)
}

// stepOf returns the number of the last step of the instance "a" that calls Echo with this input.
func stepOf(p *world.Process, input string) (step int) {
	for _, e := range p.Events("a", history.TaskScheduled) {
		if e.Payload.Text() == `"`+input+`"` {
			step = e.Step
		}
	}
	return step
}

func checkOutput(p *world.Process, id, want string) {
	p.World.Helper()
	world.Same(p.World, "output of "+id, world.Result(p.World, taskhub.Find(p.Hub, world.Text, id)), want)
}

// checkSettled waits until all is quiet, and has the doctor look.
func checkSettled(p *world.Process) {
	p.World.Helper()
	p.UntilQuiet()
	p.CheckHealthy()
	world.Same(p.World, "dead letters", len(p.AllDeadLetters()), 0)
}

// echoes returns an orchestration that calls Echo with each of the words in turn, and waits for a Number at each "?".
func echoes(words ...string) func(*task.Context, string) (string, error) {
	return func(ctx *task.Context, _ string) (string, error) {
		var all []string
		for _, word := range words {
			out, err := echoOrWait(ctx, word)
			if err != nil {
				return "", err
			}
			all = append(all, out)
		}
		return strings.Join(all, " "), nil
	}
}

func echoOrWait(ctx *task.Context, word string) (string, error) {
	if word != "?" {
		return world.Echoes(ctx, word)
	}
	n, err := world.WaitOnce(ctx, 0)
	return fmt.Sprint(n), err
}
