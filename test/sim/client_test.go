package sim

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// refusals are the errors that say for certain that a call has had no effect.
var refusals = []error{
	taskhub.ErrExists,
	taskhub.ErrNotFound,
	taskhub.ErrFinished,
	taskhub.ErrLive,
	taskhub.ErrNotRewindable,
}

// insist repeats a call, through any process, until it has an answer.
func (s *sim) insist(id, what string, call func(context.Context, *taskhub.Hub) error) error {
	for s.ctx.Err() == nil {
		p, limit := s.anyProcess(), time.Hour
		if s.occurs("impatient client", s.Errors) {
			limit = s.dice.upTo(20 * time.Millisecond)
		}
		ctx, cancel := context.WithTimeout(s.ctx, limit)
		s.trace.add(p.name, id, "CALLS %s", what)
		err := call(ctx, p.Hub)
		cancel()
		s.trace.add(p.name, id, "HEARS of %s: %v", what, err)
		for _, refusal := range append(refusals, nil) {
			if errors.Is(err, refusal) {
				return err
			}
		}
		s.excuse(what, err)
		_ = poll.Sleep(s.ctx, s.dice.upTo(2*time.Second))
	}
	return s.ctx.Err()
}

// excuse fails the run unless a fault explains an error.
func (s *sim) excuse(what string, err error) {
	switch {
	case strings.Contains(err.Error(), "the outcome is unknown"):
		s.count("start that was taken over")
	case errors.Is(err, errInjected), errors.Is(err, context.DeadlineExceeded), errors.Is(err, taskhub.ErrClosed):
	// A fault explains each of these.
	default:
		s.failf("", "%s: %v", what, err)
	}
}

// script is the client of one ID. Only its starts race, so it knows which run its other calls are for.
func (s *sim) script(id string, rounds []round) {
	for _, r := range rounds {
		_ = poll.Sleep(s.ctx, r.pause)
		if !r.replace {
			s.purge(id, false)
		}
		var rivals, waiters sync.WaitGroup
		for range r.rivals {
			rivals.Go(func() { s.start(id, r, &waiters) })
		}
		if r.purging {
			rivals.Go(func() {
				_ = poll.Sleep(s.ctx, s.dice.upTo(r.pause))
				_ = s.insist(id, "purge", func(ctx context.Context, h *taskhub.Hub) error {
					return h.Purge(ctx, id, nil)
				})
			})
		}
		rivals.Wait()
		s.tend(id)
		waiters.Wait()
		if r.purgeAfter {
			s.purge(id, r.recursive)
		}
	}
}

// start makes each try a run of its own, since one that has failed may take effect all the same.
func (s *sim) start(id string, r round, waiters *sync.WaitGroup) {
	var token string
	err := s.insist(id, "start", func(ctx context.Context, h *taskhub.Hub) error {
		token = fmt.Sprint(id, ".", s.count("try at a start"))
		s.audit.locked(func() { s.audit.runs[token] = &run{round: r, id: id} })
		o := taskhub.StartOptions{ID: id, Limit: r.routing.Limit.Key(""), Priority: r.routing.Priority}
		if r.replace {
			o.IfExists = taskhub.Replace
		}
		in := input{Run: token, Program: r.program, Lingers: r.endsFamily()}
		started, err := taskhub.Start(ctx, h, Play, in, &o)
		if err == nil && s.dice.chance(0.3) {
			waiters.Go(func() { s.awaitResult(started, token) })
		}
		return err
	})
	var began bool
	s.audit.locked(func() { began = s.audit.byName[name{token, 0}] != nil })
	if s.ctx.Err() == nil && began != (err == nil) {
		s.failf(id, "acknowledged is durable: the start of %s gave %v, and whether it has begun is %v",
			token, err, began)
	} else if err != nil {
		s.count("refused start")
	}
}

// awaitResult waits where the run was started. The wait must return once the run has ended, in whichever process, and
// no sooner.
func (s *sim) awaitResult(started *taskhub.Run[output], token string) {
	_, err := started.Result(s.ctx)
	var ended bool
	s.audit.locked(func() {
		l := s.audit.byName[name{token, 0}]
		ended = l != nil && (l.inst.Status.Finished() || l.failures > 0)
	})
	switch _, failed := errors.AsType[*task.Failure](err); {
	case s.ctx.Err() != nil:
	case err != nil && !failed && !errors.Is(err, taskhub.ErrNotFound):
		s.excuse("result", err)
	case !ended:
		s.failf(started.ID(), "the wait for %s gave %v before it had ended", token, err)
	}
}

func (s *sim) purge(id string, recursive bool) {
	before := s.audit.instance(id)
	if root := s.audit.lifeAt(id); recursive && root != nil && before.Status.Finished() {
		defer s.audit.checkPurged(root, s.audit.purgeable(root))
	}
	err := s.insist(id, "purge", func(ctx context.Context, h *taskhub.Hub) error {
		return h.Purge(ctx, id, &taskhub.PurgeOptions{Recursive: recursive})
	})
	after := s.audit.instance(id)
	if before.Status.Finished() && after.Incarnation == before.Incarnation && s.ctx.Err() == nil {
		s.failf(id, "purge: it gave %v, and the instance is still there", err)
	}
}

// tend acts as the client of the run that has the ID, if any, until that run has ended.
func (s *sim) tend(id string) {
	a, c := s.audit, keeper{sim: s}
	a.locked(func() {
		c.life = a.lives[a.record(id).head.Instance.Incarnation]
		if c.life != nil && !a.runs[c.life.run].tended {
			c.run = a.runs[c.life.run]
			c.run.tended = true
		}
	})
	if c.run == nil {
		return
	}
	var helpers sync.WaitGroup
	helpers.Go(func() {
		_ = poll.Sleep(s.ctx, s.dice.upTo(2*c.run.pause))
		c.raiseStray(0)
	})
	helpers.Go(func() { c.signal(entry{Run: c.life.run, Part: fromClient}) })
	if c.run.fate == rewind {
		helpers.Go(c.rewind)
	}
	if gated := c.run.program.has(gate); gated && c.feed() {
		c.raise(Gate, 0)
		// This call races the end of the instance.
		_ = poll.Sleep(s.ctx, s.dice.upTo(2*time.Second))
		c.raiseStray(1)
	}
	c.end()
	helpers.Wait()
	// Otherwise the events may race the next start or a purge.
	if s.dice.chance(0.7) {
		s.awaitEvents(c.life)
	}
}

// keeper is a client that looks after one run. It asks the auditor when to act, and checks what the hub says.
type keeper struct {
	*sim
	life *life
	run  *run
}

func (c keeper) until(holds func(tracking.Instance) bool) {
	c.audit.await(c.ctx, func() bool { return holds(c.life.inst) })
}

func (c keeper) status() (in tracking.Instance) {
	c.audit.locked(func() { in = c.life.inst })
	return in
}

// feed raises the run's events, and between two of them does to the run what its fate says. It reports whether the run
// is to go on.
func (c keeper) feed() bool {
	id, token, events := c.run.id, c.life.run, c.run.program.events()
	first := c.dice.below(events + 1)
	for n := range first {
		c.raise(Mail, n)
	}
	_ = poll.Sleep(c.ctx, c.dice.upTo(2*c.run.pause))
	switch c.run.fate {
	case terminate:
		if c.run.recursive {
			// An early call races the family's growth, and a late one finds members that no history lists.
			if c.dice.chance(0.5) {
				_ = poll.Sleep(c.ctx, c.dice.upTo(10*time.Second))
			}
			c.terminateFamily()
			return false
		}
		c.request("terminate", func(ctx context.Context, h *taskhub.Hub) error {
			return h.Terminate(ctx, id, token, nil)
		})
		return false
	case cancel:
		c.request("cancel", func(ctx context.Context, h *taskhub.Hub) error { return h.Cancel(ctx, id, token, nil) })
		return false
	case suspend:
		c.request("suspend", func(ctx context.Context, h *taskhub.Hub) error { return h.Suspend(ctx, id, "", nil) })
		c.until(func(in tracking.Instance) bool { return in.Status == history.Suspended })
		c.count("suspension")
		defer c.resume()
	}
	for n := first; n < events; n++ {
		c.raise(Mail, n)
	}
	return true
}

// resume may have to repeat its call where clocks differ, since a copy of the suspend may bear a later time.
func (c keeper) resume() {
	for resumed := false; !resumed && c.ctx.Err() == nil; {
		c.request("resume", func(ctx context.Context, h *taskhub.Hub) error { return h.Resume(ctx, c.run.id, "", nil) })
		limit := patience
		if c.Skew > 0 {
			limit = time.Minute
		}
		ctx, cancel := context.WithTimeout(c.ctx, limit)
		resumed = c.audit.await(ctx, func() bool { return c.life.inst.Status != history.Suspended })
		cancel()
	}
}

// request makes a call that needs a live instance. The call may be refused only if the instance has finished.
func (c keeper) request(what string, call func(context.Context, *taskhub.Hub) error) {
	err := c.insist(c.run.id, what, call)
	if err != nil && c.ctx.Err() == nil && (!errors.Is(err, taskhub.ErrFinished) || c.status().Status.Live()) {
		c.failf(c.run.id, "%s gave %v", what, err)
	}
}

// raise raises an event, and sometimes repeats the call. A failed instance refuses an event, which is then raised again
// after the rewind. One that has been accepted is never raised again for that, since the rewind must deliver it.
func (c keeper) raise(event task.Event[letter], n int) {
	call := func(ctx context.Context, h *taskhub.Hub) error { return c.tryToRaise(ctx, h, event, n) }
	what := fmt.Sprint("raise ", event, " ", n)
	if c.run.fate != rewind {
		for again := true; again; again = c.dice.chance(0.2) {
			c.request(what, call)
		}
		return
	}
	for c.ctx.Err() == nil {
		var over bool
		c.audit.await(c.ctx, func() bool {
			over = c.run.givenUp || c.life.gone || c.life.inst.Status == history.Completed
			return over || c.life.inst.Status.Live()
		})
		if over || c.insist(c.run.id, what, call) == nil {
			return
		}
		_ = poll.Sleep(c.ctx, 100*time.Millisecond)
	}
}

func (c keeper) signal(e entry) {
	for _, key := range entityKeys {
		_ = c.insist("@book@"+key, "signal", func(ctx context.Context, h *taskhub.Hub) error {
			return taskhub.Signal(ctx, h, Write, Book.Key(key), e, &taskhub.SignalOptions{Key: e.Run})
		})
	}
}

// rewind mends the run whenever it has failed. It uses force only when it is told to.
func (c keeper) rewind() {
	for id := c.run.id; c.ctx.Err() == nil; {
		c.until(func(in tracking.Instance) bool { return in.Status.Finished() })
		if c.status().Status != history.Failed {
			return
		}
		_ = poll.Sleep(c.ctx, c.dice.upTo(c.run.pause))
		if c.Deploys && c.dice.chance(0.5) {
			c.deploy()
			_ = poll.Sleep(c.ctx, c.dice.upTo(4*lease))
		}
		c.audit.locked(func() { c.run.mended = true })
		failed := c.status()
		// The failure may be that of a child which cannot be rewound.
		err := error(failed.Failure)
		if !hopeless(err) {
			err = c.insist(id, "rewind", func(ctx context.Context, h *taskhub.Hub) error {
				return h.Rewind(ctx, id, "", nil)
			})
		}
		if err != nil && strings.Contains(err.Error(), "with force") {
			err = c.force(id, c.run)
		}
		if hopeless(err) {
			c.audit.giveUp(c.run)
			return
		} else if c.status().ExecutionID == failed.ExecutionID && c.ctx.Err() == nil {
			c.failf(id, "acknowledged is durable: a rewind gave %v, and has not happened", err)
		}
	}
}

func hopeless(err error) bool { return strings.Contains(fmt.Sprint(err), "restart it instead") }

func (s *sim) force(id string, r *run) error {
	s.count("forced rewind")
	s.audit.locked(func() { r.forced = true })
	return s.insist(id, "rewind with force", func(ctx context.Context, h *taskhub.Hub) error {
		return h.Rewind(ctx, id, "", &taskhub.RewindOptions{Force: true})
	})
}

// end waits for the run to be over, and checks that a client is told so.
func (c keeper) end() {
	over := func(in tracking.Instance) bool {
		return in.Status.Finished() && (in.Status != history.Failed || c.run.givenUp)
	}
	for c.ctx.Err() == nil {
		// A suspend whose call had failed may still come, and by a fast clock be the later.
		c.until(func(in tracking.Instance) bool { return over(in) || in.Status == history.Suspended })
		if c.status().Status != history.Suspended {
			break
		}
		c.resume()
	}
	want, got := c.status(), tracking.Instance{}
	err := c.insist(c.run.id, "wait", func(ctx context.Context, h *taskhub.Hub) (err error) {
		got, err = h.Wait(ctx, c.run.id, nil)
		return err
	})
	if c.ctx.Err() == nil && (err != nil || got.Status != want.Status || !got.Output.Equal(want.Output)) {
		c.failf(c.run.id, "a client is told of %s (%v), and the instance is %s", got.Status, err, want.Status)
	}
}

// operate does what the docs ask of an operator, and no more: it forces rewinds that have stopped,
// and retries what was taken for the cause of crashes. It also has the repair job run, which must find nothing.
func (s *sim) operate(shift context.Context) {
	for poll.Sleep(shift, 10*time.Second) == nil {
		stopped := map[string]*run{}
		s.audit.locked(func() {
			for _, l := range s.audit.lives {
				if strings.Contains(l.inst.Stalled, outcome.RewindStopped) {
					stopped[l.inst.ID] = s.audit.runs[l.run]
				}
			}
		})
		for id, r := range stopped {
			_ = s.force(id, r)
		}
		s.terminateLatecomers()
		_ = s.insist("-", "see to the dead letters", s.retryConvicts)
		if s.stormy() {
			_ = s.insist("-", "ask for a repair", func(ctx context.Context, h *taskhub.Hub) error {
				return h.RunJob(ctx, taskhub.RepairJob, nil)
			})
		}
	}
}

// runDoctorThroughStorm has the doctor check the live instances all through the storm, with no faults in its own calls.
// The doctor thus sees states that pass too soon for the repair job, and must take none of them for a problem.
func (s *sim) runDoctorThroughStorm() {
	hub, err := taskhub.Open(s.ctx, s.store, &taskhub.Options{Tracking: s.tracking})
	s.ok(err)
	if err != nil {
		return
	}
	defer hub.Close()
	for s.stormy() && poll.Sleep(s.ctx, 700*time.Millisecond) == nil {
		s.doctor(hub, tracking.Query{Statuses: []history.Status{history.Pending, history.Running, history.Suspended}})
	}
}

func (s *sim) retryConvicts(ctx context.Context, h *taskhub.Hub) error {
	for d, err := range h.DeadLetters(ctx, nil) {
		switch {
		case err != nil:
		case strings.Contains(d.Reason, " died") && s.Errors+s.Crashes+s.Freeze+s.Outage.Seconds() > 0:
			s.count("retried dead letter")
			err = h.RetryDeadLetter(ctx, d.ID, nil)
		case strings.Contains(d.Reason, "no worker has the activity") && s.Deploys: // only the old build was running
			err = h.RetryDeadLetter(ctx, d.ID, nil)
		case d.Kind == history.EventRaised && strings.HasPrefix(d.Name, "Note"): // its receiver was stopped
			err = h.DropDeadLetter(ctx, d.ID, nil)
		default:
			s.failf(d.InstanceID, "a %s has become a dead letter: %s", d.Kind, d.Reason)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
