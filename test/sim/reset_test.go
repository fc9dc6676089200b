package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// This file has a client that resets one instance again and again, to any step and at any moment, and then copies it.
// The auditor checks that a call before a cut keeps its key and its result, that a call after it gets new ones, and
// that no event is lost.

const (
	// Ledger posts its items in several ways, and returns what each posting has returned, and then its slips.
	Ledger = task.Orchestration[int, []string]("Ledger")
	// Clerk posts one item as a child.
	Clerk = task.Orchestration[int, string]("Clerk")
	// Post returns another text on each run.
	Post = task.Activity[int, string]("Post")
	Slip = task.Event[int]("Slip")

	ledgerID, ledgerCopyID = "reset-ledger", "reset-copy"

	ledgerItems, ledgerSteps, slips, resetRounds = 8, 14, 3, 8
)

var ledgerLock = Book.Key("reset")

func isOfReset(id string) bool { return strings.HasPrefix(id, "reset-") }

func (s *sim) registerLedger(reg *task.Registry) {
	Ledger.Register(reg, ledger)
	Clerk.Register(reg, func(ctx *task.Context, item int) (string, error) { return Post.Call(ctx, item).Await() })
	Post.Register(reg, func(ctx context.Context, item int) (string, error) {
		if err := poll.Sleep(ctx, s.dice.upTo(2*time.Second)); err != nil {
			return "", err
		}
		if item == 1 && task.Info(ctx).Attempt < 3 {
			return "", errPlanned
		}
		return fmt.Sprint(item, ".", s.count("posting")), nil
	})
}

func ledger(ctx *task.Context, _ int) ([]string, error) {
	clerk := func(item int) *task.Future[string] {
		return Clerk.Call(ctx, item, task.ID(fmt.Sprint(ctx.InstanceID(), "-", item)))
	}
	unlock, err := task.Lock(ctx, ledgerLock)
	if err != nil {
		return nil, err
	}
	postings := []*task.Future[string]{Post.Call(ctx, 0)}
	_, _ = postings[0].Await()
	unlock()

	retry := task.Retry{MaxAttempts: 3, FirstDelay: time.Second}
	postings = append(postings, Post.Call(ctx, 1, retry), clerk(2), Post.Call(ctx, 3))
	timer := ctx.Timer(3 * time.Second)
	_, _ = postings[3].Await()
	postings = append(postings, Post.Call(ctx, 4), clerk(5), Post.Call(ctx, 6))
	_, _ = timer.Await()
	results, err := task.All(append(postings, Post.Call(ctx, 7))...)
	for n := 0; n < slips && err == nil; n++ {
		var slip int
		slip, err = Slip.Wait(ctx).Await()
		results = append(results, strconv.Itoa(slip))
	}
	return results, err
}

func (s *sim) keepResetting() {
	s.must(ledgerID, "start", func(ctx context.Context, h *taskhub.Hub) error {
		_, err := taskhub.Start(ctx, h, Ledger, 0, &taskhub.StartOptions{ID: ledgerID, Key: "only"})
		return err
	})
	var sender sync.WaitGroup
	sender.Go(s.sendSlips)
	for range resetRounds {
		_ = poll.Sleep(s.ctx, s.dice.upTo(12*time.Second))
		s.resetLedger(s.dice.below(ledgerSteps), "")
	}
	sender.Wait()
	s.until(func() bool { return !s.stormy() && s.pending.Load() == 0 }) // A late write may be a reset.
	s.awaitLedger(ledgerID)
	s.resetLedger(s.dice.below(ledgerSteps), ledgerCopyID)
	if s.audit.instance(ledgerCopyID).Status != "" {
		s.awaitLedger(ledgerCopyID)
	}
}

func (s *sim) sendSlips() {
	for n := range slips {
		_ = poll.Sleep(s.ctx, s.dice.upTo(10*time.Second))
		// The ledger ends only once it has all its slips, so only a repeat of the last can be refused.
		_ = s.insist(ledgerID, "raise a slip", func(ctx context.Context, h *taskhub.Hub) error {
			return taskhub.Raise(ctx, h, ledgerID, Slip, n, &taskhub.RaiseOptions{Key: strconv.Itoa(n)})
		})
	}
}

func (s *sim) resetLedger(step int, copyID string) {
	s.must(ledgerID, fmt.Sprint("reset to ", step, " ", copyID), func(ctx context.Context, h *taskhub.Hub) error {
		o := taskhub.ResetOptions{ID: copyID}
		plan, err := h.PlanReset(ctx, ledgerID, step, &o)
		if err == nil {
			o.PlanToken = plan.Token
			err = h.Reset(ctx, ledgerID, step, &o)
		}
		if errors.Is(err, taskhub.ErrInvalid) || errors.Is(err, taskhub.ErrNotResettable) {
			s.count("refused reset")
			return nil
		}
		return err
	})
}

func (s *sim) awaitLedger(id string) {
	if !s.eventually(func() bool { return s.audit.record(id).head.Instance.Status.Finished() }) {
		s.failf(id, "nothing is stuck: after its resets it is %s", s.audit.instance(id).Stalled)
	}
}

// posting is what the history of a ledger has shown of one item since a reset last went back to before that.
type posting struct {
	step        int
	key, result string
}

// ledgerAudit follows a ledger and its copy.
type ledgerAudit struct {
	// postings holds, by instance ID, the postings by their items.
	postings map[string]map[int]posting
	// abandoned holds the keys and the results of the postings that resets have gone back to before.
	abandoned map[string]bool
}

// checkLedger audits a commit of a ledger. It needs a.mu.
func (a *auditor) checkLedger(was tracking.Instance, r *record) {
	is := r.head.Instance
	if is.Name != string(Ledger) {
		return
	}
	if was.ExecutionID != is.ExecutionID {
		a.noteReset(was, r)
	}
	postings, itemOfStep := a.ledger.postings[is.ID], map[int]int{}
	for _, e := range r.history {
		switch e.Kind {
		case history.TaskScheduled, history.ChildCreated:
			item, _ := strconv.Atoi(e.Payload.Text())
			itemOfStep[e.Step] = item
			p := postings[item]
			p.step = executor.FirstStep(e)
			if e.Kind == history.TaskScheduled {
				a.checkStaysOrIsNew(is.ID, "key", &p.key, executor.ActivityKey(is.ExecutionID, e))
			}
			postings[item] = p
		case history.TaskCompleted, history.ChildCompleted:
			p := postings[itemOfStep[e.Step]]
			a.checkStaysOrIsNew(is.ID, "result", &p.result, strings.Trim(e.Payload.Text(), `"`))
			postings[itemOfStep[e.Step]] = p
		}
	}
	if is.Status.Finished() {
		a.checkLedgerEnd(is)
	}
}

func (a *auditor) checkStaysOrIsNew(id, what string, known *string, shown string) {
	if *known != "" && *known != shown {
		a.s.failf(id, "no step twice: a call before the cut has had the %s %s, and now has %s", what, *known, shown)
	}
	if *known == "" && a.ledger.abandoned[shown] {
		a.s.failf(id, "reset: a call after the cut has its old %s, %s", what, shown)
	}
	*known = shown
}

// noteReset takes in the first commit of an execution.
func (a *auditor) noteReset(was tracking.Instance, r *record) {
	is := r.head.Instance
	postings := maps.Clone(a.ledger.postings[ledgerID])
	if postings == nil {
		postings = map[int]posting{}
	}
	lazy.Put(&a.ledger.postings, is.ID, postings)
	mark := slices.IndexFunc(r.history, func(e history.Event) bool {
		return e.Kind == history.ExecutionReset && e.Key == is.ExecutionID
	})
	if mark < 0 {
		return
	}
	switch {
	case is.ID == ledgerCopyID:
		a.s.count("reset of a copy")
	case was.Status.Live():
		a.s.count("reset of a live instance")
	default:
		a.s.count("reset of a finished instance")
	}
	for item, p := range postings {
		if p.step >= r.history[mark].Step {
			lazy.Put(&a.ledger.abandoned, p.key, true)
			lazy.Put(&a.ledger.abandoned, p.result, true)
			delete(postings, item)
		}
	}
}

func (a *auditor) checkLedgerEnd(in tracking.Instance) {
	var got, want []string
	if in.Status != history.Completed || json.Unmarshal([]byte(in.Output.Text()), &got) != nil {
		a.s.failf(in.ID, "outcome: it has ended %s, with %v", in.Status, in.Failure)
		return
	}
	for item := range ledgerItems {
		want = append(want, a.ledger.postings[in.ID][item].result)
	}
	for n := range slips {
		want = append(want, strconv.Itoa(n))
	}
	if !a.s.Store.ordered() {
		slices.Sort(got[ledgerItems:])
	}
	if !slices.Equal(got, want) {
		a.s.failf(in.ID, "outcome: it has ended with %v, and the model has %v", got, want)
	}
}
