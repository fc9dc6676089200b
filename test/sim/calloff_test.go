package sim

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/largemessage"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/tracking"
)

// This file audits guarantee 13: no work begins whose call was off by a commit that had landed before the work was
// picked up. The auditor works out what is off from histories and statuses, and not from the engine's own notes.

// execution is what the commits have shown of one execution.
type execution struct {
	life    *life
	endedAt time.Time
	calls   map[int]*sentCall // by step
	// awaitsCatchUp says that a rewind has made the execution, and that its code has not run yet.
	awaitsCatchUp bool
	// wasRewound says that a rewind has ended the execution. ReplacedAt is when a commit first showed that the code
	// of a later execution had run, and had not failed again. Its activities are off from then on.
	wasRewound bool
	replacedAt time.Time
}

// sentCall is one attempt of an activity, a child or an operation that is not under a lock.
type sentCall struct {
	from *execution
	// kind is that of the step. It is empty for a call that no commit has shown.
	kind            history.Kind
	shielded, atEnd bool
	canceledAt      time.Time
	answered        bool
	// unseen says that no commit has shown the call, so only its message tells whether it is shielded.
	unseen bool
	// toldNotBegun says that the caller's history has that outcome.
	toldNotBegun bool
	firstPickUp  time.Time

	// The rest is for activities.

	// committers are the processes that have made a commit of the caller while the call was on. Each may have the
	// activity in memory from that commit, until queued says that it has been left in the queue for anyone.
	committers map[string]bool
	queued     bool
	// mayBegin holds the processes that have picked the activity up in time.
	mayBegin map[string]bool
	// pickUps counts its deliveries, and granted says that a limit has given it a place.
	pickUps int
	granted bool
}

// attemptName is how an activity knows its call. After a rewind, several executions have a call of one name.
type attemptName struct {
	key     string
	attempt int
}

// offSince returns when the commit landed that called the call off, or zero if the call is on.
func (c *sentCall) offSince() time.Time {
	caller := c.from.life
	times := []time.Time{c.canceledAt, caller.terminatedAt}
	if !c.shielded {
		times = append(times, caller.cancelingAt)
	}
	if !c.outlastsEnd() {
		times = append(times, c.from.endedAt)
	}
	if c.kind == history.TaskScheduled {
		times = append(times, c.from.replacedAt)
	}
	times = slices.DeleteFunc(times, time.Time.IsZero)
	if len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

func (c *sentCall) outlastsEnd() bool { return c.shielded || c.atEnd }

// activityIsOff adds the rule that an activity goes with its caller, when that is purged or replaced.
func (c *sentCall) activityIsOff() bool { return c.from.life.gone || !c.offSince().IsZero() }

// beganLate reports whether a child or an operation should not have begun in a commit that has just landed. The turn
// of that commit began after the first pick-up of the call, and after the previous commit of the receiver.
func (c *sentCall) beganLate(previousCommit time.Time) bool {
	if c.outlastsEnd() && c.from.life.gone {
		return false // Nothing is left to say that the caller was canceled or terminated.
	}
	off := c.offSince()
	return !off.IsZero() && (off.Before(c.firstPickUp) || off.Before(previousCommit))
}

// callAt returns the call that a step has made. It needs a.mu.
func (a *auditor) callAt(executionID string, step int) *sentCall {
	x := a.executions[executionID]
	if x.calls[step] == nil {
		// No commit shows the steps of an episode that continues as new, and those calls outlast the end.
		x.calls[step] = newCall(x, false, true)
		x.calls[step].unseen = true
	}
	return x.calls[step]
}

func newCall(from *execution, shielded, atEnd bool) *sentCall {
	return &sentCall{
		from: from, shielded: shielded, atEnd: atEnd, committers: map[string]bool{}, mayBegin: map[string]bool{},
	}
}

// noteCalls takes in what a commit of an orchestration has done to its calls. It needs a.mu.
func (a *auditor) noteCalls(who string, l *life, was tracking.Instance, added []history.Event) {
	is, now := l.inst, time.Now()
	for _, id := range []string{is.Incarnation, is.ExecutionID} {
		if a.executions[id] == nil {
			a.executions[id] = &execution{life: l, calls: map[int]*sentCall{}}
		}
	}
	x, before := a.executions[is.ExecutionID], a.executions[is.Incarnation]
	if was.Incarnation == is.Incarnation {
		before = a.executions[was.ExecutionID]
	}
	if before != x {
		setOnce(&before.endedAt, now)
		x.awaitsCatchUp = was.Incarnation == is.Incarnation && was.Status == history.Failed
		before.wasRewound = x.awaitsCatchUp
	}
	if is.Status.Finished() && !neverBegan(is) {
		setOnce(&x.endedAt, now)
	}
	if is.Status == history.Terminated {
		setOnce(&l.terminatedAt, now)
	}
	if is.CancelRequested {
		setOnce(&l.cancelingAt, now)
	}

	lastEpisode := 0
	for i, e := range added {
		if e.Kind == history.OrchestratorStarted {
			lastEpisode = i
		}
	}
	for i, e := range added {
		a.noteEvent(x, e, is.Status == history.Completed && i > lastEpisode)
	}
	for _, committed := range []*execution{before, x} {
		for _, c := range committed.calls {
			if !c.answered && !c.queued && !c.activityIsOff() {
				c.committers[who] = true
			}
		}
	}
}

// noteReplaced follows the commit in which the code of a rewound execution has first run. It needs a.mu.
func (a *auditor) noteReplaced(l *life) {
	if l.inst.Status.Finished() && l.inst.Status != history.Completed {
		return
	}
	for _, x := range a.executions {
		if x.life == l && x.wasRewound {
			setOnce(&x.replacedAt, time.Now())
		}
	}
}

func setOnce(t *time.Time, now time.Time) {
	if t.IsZero() {
		*t = now
	}
}

// noteEvent takes in one event of a history. AtEnd says that its episode has completed the instance.
func (a *auditor) noteEvent(x *execution, e history.Event, atEnd bool) {
	for _, step := range e.CalledOff {
		if c := x.calls[step]; c != nil {
			setOnce(&c.canceledAt, time.Now())
			x.life.hasCanceledChild = x.life.hasCanceledChild || c.kind == history.ChildCreated
		}
	}
	if c := x.calls[e.Step]; c != nil {
		if e.Kind.Answers() != "" {
			c.answered = true
			c.toldNotBegun = executor.IsEngineFailure(e.Failure, executor.NotBegun)
		}
		return
	}

	c := newCall(x, e.Shielded, atEnd)
	c.kind = e.Kind
	switch {
	case e.Kind == history.TaskScheduled:
		n := attemptName{executor.ActivityKey(x.life.inst.ExecutionID, e), max(e.Attempt, 1)}
		a.activityCalls[n] = append(a.activityCalls[n], c)
		c.queued = e.Limit != nil // It goes to its limit, so no committer has it in memory.
	case e.Kind == history.EntityCalled && e.Section == "":
		var input entry
		a.s.ok(json.Unmarshal([]byte(e.Payload.Text()), &input))
		a.entityCalls[input] = append(a.entityCalls[input], c)
	case e.Kind != history.ChildCreated:
		return
	}
	x.calls[e.Step] = c
}

// withCall runs fn, with the auditor's state locked, on the call that a message carries, if it carries one.
func (a *auditor) withCall(ctx context.Context, body []byte, fn func(*sentCall, storage.Envelope)) {
	e, err := a.s.raw.EnvelopeFormat.Decode(body)
	if err == nil && e.Blob != "" {
		e.Message, err = largemessage.New(a.s.raw).Unwrap(ctx, e)
	}
	from, step := e.From.ExecutionID, e.Event.Step
	switch {
	case err != nil:
		// The message's blob has been purged, so no worker can read the message either.
		return
	case isTalk(e.To.InstanceID), isOfReset(e.To.InstanceID):
		return
	case e.Event.Kind == history.ExecutionStarted && e.Event.Parent != nil:
		from, step = e.Event.Parent.ExecutionID, e.Event.Parent.Step
	case e.Event.Kind != history.TaskScheduled && e.Event.Kind != history.EntityCalled:
		return
	}
	a.awaitAuditOf(e.From.InstanceID)
	a.locked(func() {
		if a.executions[from] == nil {
			a.s.failf(e.To.InstanceID, "history first: a call has been sent from an execution that no commit has shown")
			return
		}
		c := a.callAt(from, step)
		if c.unseen {
			c.shielded = e.Event.Shielded || (e.Event.Parent != nil && !e.Event.Parent.Unshielded)
		}
		fn(c, e)
	})
}

// awaitAuditOf waits for any commit of an instance that is under way. A store with transactions shows a commit's
// messages at once, so a reader could otherwise get one before the auditor has seen the commit.
func (a *auditor) awaitAuditOf(id string) {
	if !a.s.raw.CommitsAtomically() {
		return
	}
	var turn chan struct{}
	a.locked(func() { turn = a.record(id).turn })
	turn <- struct{}{}
	<-turn
}

// sent notes the messages that a process has stored. Those that it has stored under a lock count as picked up.
func (a *auditor) sent(ctx context.Context, who string, out []storage.Outgoing) {
	for _, o := range out {
		a.withCall(ctx, o.Body, func(c *sentCall, e storage.Envelope) {
			if o.Lock.Reader == 0 {
				c.queued = c.queued || !e.Begun
				return
			}
			c.pickUps++
			setOnce(&c.firstPickUp, time.Now())
			fromLimitInTime := e.Event.Place != nil && !c.activityIsOff()
			c.mayBegin[who] = c.mayBegin[who] || c.committers[who] || fromLimitInTime
		})
	}
}

// received notes the messages that a process has picked up from a queue.
func (a *auditor) received(ctx context.Context, who string, items []storage.Item) {
	for _, item := range items {
		a.withCall(ctx, item.Body, func(c *sentCall, e storage.Envelope) {
			c.pickUps++
			setOnce(&c.firstPickUp, time.Now())
			// An activity counts as begun if it is marked so, or if an earlier delivery was never released.
			mayHaveBegun := e.Begun || item.Deliveries-1 > e.Returns
			if mayHaveBegun || !c.activityIsOff() {
				c.mayBegin[who] = true
			}
		})
	}
}

// checkActivityBegins audits the first run of an attempt. It needs a.mu.
func (a *auditor) checkActivityBegins(who string, info task.ActivityInfo, n callName) {
	attempt := attemptName{info.Key, info.Attempt}
	calls := a.activityCalls[attempt]
	inTime := func(c *sentCall) bool { return c.mayBegin[who] || (c.committers[who] && !c.queued) }
	if len(calls) > 0 && !a.begun[attempt] && !slices.ContainsFunc(calls, inTime) {
		a.s.failf(info.InstanceID, "called off: activity %d of %s has begun on %s, which picked it up too late",
			n.n, n.run, who)
	}
	a.begun[attempt] = true
}

// checkChildBegins audits the commit in which the code of a child first runs. It needs a.mu.
func (a *auditor) checkChildBegins(l *life, r *record) {
	in := l.inst
	if in.Parent == nil || l.hasRun {
		return
	}
	endedByRequest := in.Status == history.Terminated || in.Status == history.Canceled
	hasEpisode := len(r.history) > 0 && r.history[0].Kind == history.OrchestratorStarted
	l.hasRun = in.ExecutionID != in.Incarnation || (hasEpisode && !endedByRequest)
	if l.hasRun && a.callAt(in.Parent.ExecutionID, in.Parent.Step).beganLate(r.committedAt) {
		a.s.failf(in.ID, "called off: child %d of %s has begun, and was picked up too late", l.n, l.run)
	}
}

// checkOperationsBegin audits the entries that a commit adds to an entity. It needs a.mu.
func (a *auditor) checkOperationsBegin(was tracking.Instance, r *record) {
	is := r.head.Instance
	// An entity's list only grows, so the text of the old entries need not be decoded again.
	added, grown := strings.CutPrefix(is.Input.Text(), strings.TrimSuffix(was.Input.Text(), "]"))
	added = strings.TrimLeft(added, "[,")
	if !grown || !strings.HasPrefix(added, "{") {
		return
	}
	var entries []entry
	a.s.ok(json.Unmarshal([]byte("["+added), &entries))
	inTime := func(c *sentCall) bool { return !c.beganLate(r.committedAt) }
	for _, e := range entries {
		if calls := a.entityCalls[e]; len(calls) > 0 && !slices.ContainsFunc(calls, inTime) {
			a.s.failf(is.ID, "called off: operation %+v has begun, and was picked up too late", e)
		}
		a.operated[e] = true
	}
}

// checkCalls is a phase after the storm. It checks that a call has been refused only if it never ran, and that the
// activities which outlast the end of their execution have run.
func (s *sim) checkCalls() {
	a := s.audit
	a.mu.Lock()
	defer a.mu.Unlock()
	notRefused := func(c *sentCall) bool { return !c.toldNotBegun }
	for e, calls := range a.entityCalls {
		if slices.ContainsFunc(calls, notRefused) {
			continue
		}
		s.count("called-off operation")
		if a.operated[e] {
			s.failf(calls[0].from.life.inst.ID, "called off: %+v has run, and its caller was told that it had not", e)
		}
	}
	for n, calls := range a.activityCalls {
		if slices.ContainsFunc(calls, notRefused) {
			continue
		}
		s.count("called-off activity")
		// One worker can refuse an activity and another run it, but only if both have it. Without transactions it can
		// be in the queue twice.
		if a.begun[n] && s.Store.atomic() {
			id := calls[0].from.life.inst.ID
			s.failf(id, "called off: %s has run, and its caller was told that it had not", n.key)
		}
	}
	for _, l := range a.lives {
		if l.inst.Status == history.Completed && !l.gone && !l.inst.CancelRequested {
			a.checkOutlasting(l)
		}
	}
}

func (a *auditor) checkOutlasting(l *life) {
	for _, phase := range l.program {
		for i, s := range phase {
			if s.Kind != abandon || (!s.Shielded && i < len(phase)-1) {
				continue
			}
			a.s.count("activity that outlasts its execution")
			if a.calls[callName{name: name{l.run, s.N}}] == nil {
				a.s.failf(l.inst.ID, "activity %d of %s was to outlast its execution, and has not run", s.N, l.run)
			}
		}
	}
}
