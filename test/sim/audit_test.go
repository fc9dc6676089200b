package sim

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/tracking"
)

// mostCommits is many times what any ID needs.
const mostCommits = 3000

// auditor follows what really lands in the store, and holds each change against the guarantees.
type auditor struct {
	s *sim

	mu      sync.Mutex
	changed chan struct{} // closed at each commit
	records map[string]*record
	lives   map[string]*life // by incarnation
	byName  map[name]*life
	runs    map[string]*run
	keys    map[string]bool // of the activities that are committed
	refused map[string]bool // the incarnations of children whose parents were told so
	calls   map[callName]*calls
	builds  map[string]build // by process

	// These fields serve the audit of guarantee 13.
	executions    map[string]*execution
	activityCalls map[attemptName][]*sentCall
	entityCalls   map[entry][]*sentCall
	begun         map[attemptName]bool
	operated      map[entry]bool

	limitedRuns []limitedRun
	// sorted holds the parcels that the runs of Sorter have read, in order.
	sorted []int
	// chimes holds, by ID, the times of the runs that the schedule has had.
	chimes map[string]time.Time
	ledger ledgerAudit
}

// record is the auditor's copy of an instance ID.
type record struct {
	turn    chan struct{} // held from a write until it is audited
	head    tracking.Head
	history []history.Event
	// ranks orders the statuses that were committed, and listed is the latest that its row has shown.
	commits, listed, vacated int
	ranks                    map[stamp]int
	// committedAt is when the latest commit landed. During the audit of a commit it is still that of the one before.
	committedAt time.Time
}

type stamp struct {
	incarnation string
	at          int64
}

func stampOf(in tracking.Instance) stamp { return stamp{in.Incarnation, in.UpdatedAt.UnixMicro()} }

// name is what the plan calls an instance: its run, and the step that starts it.
type name struct {
	run string
	n   int
}

// life is an incarnation of an orchestration.
type life struct {
	name
	program program
	inst    tracking.Instance
	output  output
	heard   map[string]bool // the IDs of messages
	// failures counts the times that it has failed.
	failures int
	// gone says that it has been purged or replaced. Replaced says that a start has taken its ID, with no purge.
	gone, replaced bool
	// listed says that a status row has shown it, and hasRun that the code of a child has had an episode.
	listed, hasRun bool
	// mustBeTerminated says that a listing had shown it when its root was first terminated recursively.
	mustBeTerminated          bool
	terminatedAt, cancelingAt time.Time
	// hasCanceledChild says that its code has canceled the call of a child.
	hasCanceledChild bool
	// holdsPlace says that it has a limit, is live, and has run code.
	holdsPlace bool
	// raised holds its client's events, by message ID. Carried are those that earlier executions have read.
	raised  map[string]*raisedEvent
	carried []letter
	// caughtUpBy holds the build that has caught up after each of its rewinds.
	caughtUpBy []build
}

// run is one call to start, with what its client has done since.
type run struct {
	round
	id                     string
	tended, mended, forced bool
	// givenUp says that it has failed where no rewind can go on.
	givenUp bool
	// familyTerminated says that its client has made and checked its recursive calls to terminate.
	familyTerminated bool
}

type callName struct {
	name
	followUp bool
	copy     int
}

// calls is what has been seen of one call of an activity.
type calls struct {
	key, winner string
	attempts    map[int]int
	succeeded   bool
}

func newAuditor(s *sim) *auditor {
	return &auditor{
		s:             s,
		changed:       make(chan struct{}),
		records:       map[string]*record{},
		lives:         map[string]*life{},
		byName:        map[name]*life{},
		runs:          map[string]*run{},
		keys:          map[string]bool{},
		refused:       map[string]bool{},
		calls:         map[callName]*calls{},
		builds:        map[string]build{},
		executions:    map[string]*execution{},
		activityCalls: map[attemptName][]*sentCall{},
		entityCalls:   map[entry][]*sentCall{},
		begun:         map[attemptName]bool{},
		operated:      map[entry]bool{},
	}
}

// record returns the auditor's copy of an instance ID. It needs a.mu.
func (a *auditor) record(id string) *record {
	if a.records[id] == nil {
		a.records[id] = &record{turn: make(chan struct{}, 1), ranks: map[stamp]int{}}
	}
	return a.records[id]
}

// locked runs fn on the auditor's state.
func (a *auditor) locked(fn func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	fn()
}

func (a *auditor) instance(id string) (in tracking.Instance) {
	a.locked(func() { in = a.record(id).head.Instance })
	return in
}

func (a *auditor) runOf(l *life) (r *run) {
	a.locked(func() { r = a.runs[l.run] })
	return r
}

// lifeAt returns the instance that has an ID, or nil.
func (a *auditor) lifeAt(id string) (l *life) {
	a.locked(func() { l = a.lives[a.record(id).head.Instance.Incarnation] })
	return l
}

// await waits until holds, which gets the state locked, is true. It reports false if ctx ends first.
func (a *auditor) await(ctx context.Context, holds func() bool) bool {
	for {
		var done bool
		var changed chan struct{}
		a.locked(func() { done, changed = holds(), a.changed })
		if done {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// committed audits a change that has landed. The zero change stands for a removal. It needs a.mu.
func (a *auditor) committed(who, id string, c tracking.Change, version tracking.Revision) {
	r := a.record(id)
	was, is := r.head.Instance, c.Head.Instance
	a.s.trace.commit(who, id, c)
	// On Azure a version also changes while a large commit is being finished.
	if c.Head.Revision != r.head.Revision && a.s.Store != emulator {
		a.s.failf(id, "one writer: a commit has landed on another version than it was computed from")
		return
	}
	if r.commits == mostCommits {
		a.s.failf(id, "livelock: it has had %d commits", r.commits)
	}
	r.head, r.history = c.Head, append(r.history[:c.Keep():c.Keep()], c.Events...)
	r.head.Revision, r.commits = version, r.commits+1
	if is.Status == "" && was.Status != "" {
		r.vacated = r.commits
	} else if _, known := r.ranks[stampOf(is)]; !known {
		r.ranks[stampOf(is)] = r.commits
	}
	if flow.IsRecord(id) {
		a.noteGrants(id, r.head)
		a.announce()
		return
	}
	if ids.IsHubRecord(id) {
		a.announce()
		return
	}
	if isOfReset(id) {
		a.checkHistory(id, was, r, c.Events)
		a.checkLedger(was, r)
		a.announce()
		return
	}
	a.checkStatus(id, was, is)
	if l := a.lives[was.Incarnation]; l != nil && was.Incarnation != is.Incarnation {
		l.gone = true
	}
	switch {
	case ids.IsEntity(id):
		a.checkOperationsBegin(was, r)
	case isChime(id):
		a.checkHistory(id, was, r, c.Events)
		a.checkChime(was, is)
	case isTalk(id):
		a.checkHistory(id, was, r, c.Events)
		a.checkTalk(was, is)
	default:
		a.checkHistory(id, was, r, c.Events)
		a.follow(id, was, is, c.Seen)
	}
	if l := a.lives[is.Incarnation]; l != nil {
		a.noteCalls(who, l, was, c.Events)
		a.checkChildBegins(l, r)
		a.checkInstancePlaces(l, was, c.Events)
		a.checkTodaysInputs(who, was, r)
		a.checkStop(who, l, was)
		a.checkEvents(l, was, r)
	}
	r.committedAt = time.Now()
	a.announce()
}

// announce wakes those who wait for a commit. It needs a.mu.
func (a *auditor) announce() {
	close(a.changed)
	a.changed = make(chan struct{})
}

func (a *auditor) giveUp(r *run) {
	a.locked(func() {
		r.givenUp = true
		a.announce()
	})
}

func (a *auditor) checkStatus(id string, was, is tracking.Instance) {
	same := was.Incarnation == is.Incarnation
	rewound := was.Status == history.Failed && was.ExecutionID != is.ExecutionID
	endWasUndone := was.Status.Finished() && was.Status != is.Status && !rewound
	startWasUndone := was.Status == history.Running && is.Status == history.Pending
	switch {
	case !same && was.Status.Live():
		a.s.failf(id, "one live execution: a live instance was purged or replaced")
	case !same && a.lives[is.Incarnation] != nil:
		a.s.failf(id, "one live execution: an incarnation has begun again")
	case same && neverBegan(was) && is.Status == history.Pending && was.Parent.ExecutionID != is.Parent.ExecutionID:
		// The child's parent has been rewound.
		a.s.count("revived child")
		a.lives[is.Incarnation].cancelingAt = time.Time{}
	case same && (endWasUndone || startWasUndone):
		a.s.failf(id, "status has gone back from %s to %s", was.Status, is.Status)
	case same && rewound:
		a.s.count("rewound instance")
	case !same && was.Status != "" && is.Status != "":
		a.s.count("reused ID")
		if l := a.lives[was.Incarnation]; l != nil {
			l.replaced = true
		}
		a.checkReplacement(was, is)
	}
}

// checkReplacement audits a start that has taken the ID of a finished instance.
func (a *auditor) checkReplacement(was, is tracking.Instance) {
	if is.Parent == nil || (was.Parent != nil && was.Parent.InstanceID == is.Parent.InstanceID) {
		return
	}
	var in input
	a.s.ok(json.Unmarshal([]byte(is.Input.Text()), &in))
	a.s.count("replaced stranger")
	if !in.Replaces {
		a.s.failf(is.ID, "a child has replaced an instance that its parent did not start, and was not to replace")
	}
}

// neverBegan reports whether an instance is a child that has ended because its call was off.
func neverBegan(in tracking.Instance) bool {
	return in.Status == history.Canceled && in.Parent != nil && executor.IsEngineFailure(in.Failure, executor.NotBegun)
}

func (a *auditor) checkHistory(id string, was tracking.Instance, r *record, added []history.Event) {
	is := r.head.Instance
	for _, e := range added {
		switch {
		case e.Kind == history.TaskScheduled:
			a.keys[executor.ActivityKey(is.ExecutionID, e)] = true
		case e.Kind == history.OrchestratorStarted && was.Status == history.Suspended &&
			is.Status == history.Suspended &&
			!slices.ContainsFunc(added, func(e history.Event) bool { return e.Kind == history.ExecutionResumed }):
			a.s.failf(id, "code has run while the instance was suspended")
		}
	}
	steps, answered, raised := map[int]history.Event{}, map[int]bool{}, map[string]bool{}
	for _, e := range r.history {
		switch {
		case e.Kind.IsStep():
			steps[e.Step] = e
		case e.Kind == history.EventRaised:
			if raised[e.Name+e.Payload.Text()] {
				a.s.failf(id, "takes effect once: the history has event %s %s twice", e.Name, e.Payload.Text())
			}
			raised[e.Name+e.Payload.Text()] = true
		case e.Kind.Answers() != "":
			if answered[e.Step] || steps[e.Step].Kind != e.Kind.Answers() {
				a.s.failf(id, "recorded once: the history has a %s for step %d, which is not open", e.Kind, e.Step)
			}
			answered[e.Step] = true
			if e.Failure != nil && e.Failure.Is(task.ErrChildExists) {
				a.refused[steps[e.Step].Target.Incarnation] = true
			}
		}
	}
}

// follow finds an incarnation's place in the plan, and checks how the incarnation ends.
func (a *auditor) follow(id string, was, is tracking.Instance, seen []tracking.Seen) {
	if is.Status == "" {
		return
	}
	l := a.lives[is.Incarnation]
	if l == nil {
		var in input
		if err := json.Unmarshal([]byte(is.Input.Text()), &in); err != nil {
			a.s.failf(id, "its input cannot be read: %v", err)
			return
		}
		if a.runs[in.Run] == nil {
			a.s.failf(id, "arrives as sent: it has started with an input that nobody has sent")
			return
		}
		l = &life{name: name{in.Run, in.N}, program: a.runs[in.Run].program.find(in.N), heard: map[string]bool{}}
		l.raised = map[string]*raisedEvent{}
		// A child that was called off and then purged or replaced starts afresh after a rewind.
		if earlier := a.byName[l.name]; earlier != nil && !neverBegan(earlier.inst) && !a.runs[in.Run].forced {
			a.s.failf(id, "takes effect once: step %d of run %s has started a second instance", in.N, in.Run)
		}
		a.lives[is.Incarnation], a.byName[l.name] = l, l
	}
	for _, m := range seen {
		l.heard[m.MessageID] = true
	}
	l.inst = is
	// A finished instance can have further commits, such as that of a late event.
	endedBefore := was.Status.Finished() && was.ExecutionID == is.ExecutionID
	if is.Status.Finished() && !endedBefore {
		if wrong := a.judge(l); wrong != "" {
			a.s.failf(id, "outcome: run %s has ended %s, %s", l.run, is.Status, wrong)
		}
	}
}

// judge returns how the end of an instance departs from the model, or "" if it does not.
func (a *auditor) judge(l *life) string {
	in, r := l.inst, a.runs[l.run]
	a.s.count("end: " + string(in.Status))
	switch in.Status {
	case history.Completed:
		if err := json.Unmarshal([]byte(in.Output.Text()), &l.output); err != nil {
			return err.Error()
		}
		if got, want := strings.Join(l.output.Said, " "), l.program.output(); got != want {
			return fmt.Sprintf("with\n\t%.2000s\nand the model has\n\t%s", got, want)
		}
		return a.judgeMail(l)
	case history.Failed:
		l.failures++
		// A recursive terminate may miss a descendant that no listing shows yet, and still reach that one's child.
		// With transactions every instance is listed from its start.
		mayBeMissed := !a.s.Store.atomic() && r.endsFamily() && l.n != 0 && !l.mustBeTerminated
		if mayBeMissed && in.Failure.Is(task.ErrTerminated) {
			a.s.count("descendant that a recursive terminate missed, and whose child it ended")
			return ""
		}
		if !in.Failure.Is(errPlanned) || !l.program.has(broken) {
			return "with " + in.Failure.Message
		}
	case history.Terminated:
		if r.fate != terminate || in.Output.Text() != l.run || (l.n != 0 && !r.recursive) {
			return "by a request for " + in.Output.Text()
		}
	case history.Canceled:
		if neverBegan(in) {
			return a.judgeRefusal(in.Parent)
		}
		if r.fate != cancel {
			return "which nobody asked for"
		}
	}
	return ""
}

func (a *auditor) judgeRefusal(parent *history.Parent) string {
	a.s.count("called-off child")
	call := a.callAt(parent.ExecutionID, parent.Step)
	// A rewound execution that cancels one child calls off all the queued starts of the failed one.
	goesWithAnother := call.from.wasRewound && call.from.life.hasCanceledChild
	if call.offSince().IsZero() && !goesWithAnother {
		return "as if its call were off"
	}
	return ""
}

func (a *auditor) judgeMail(l *life) string {
	got, want := slices.Clone(l.output.Mail), make([]letter, l.program.events())
	for i := range want {
		want[i] = letter{l.run, i}
	}
	if !a.s.Store.ordered() {
		slices.SortFunc(got, func(a, b letter) int { return a.N - b.N })
	}
	if !slices.Equal(got, want) {
		return fmt.Sprintf("with the events %v, and the model has %v", got, want)
	}
	return ""
}

// listed audits a status row that has landed. It needs a.mu.
func (a *auditor) listed(who, id string, row tracking.Row) {
	r, in := a.record(id), row.Instance
	a.s.trace.add(who, id, "row %s %.6s stub=%v", in.Status, in.Incarnation, row.Stub)
	if row.Stub {
		return
	}
	switch rank, known := r.ranks[stampOf(in)]; {
	case in.Status == "":
		r.listed = max(r.listed, r.vacated)
	case !known:
		a.s.failf(id, "history first: its row has a status that was never committed")
	case rank < r.listed:
		a.s.failf(id, "status has gone back in its row, to %s", in.Status)
	default:
		r.listed = rank
		if l := a.lives[in.Incarnation]; l != nil {
			l.listed = true
		}
	}
}

// ran audits the start of an activity, and reports whether a client has mended its run.
func (a *auditor) ran(who string, j job, info task.ActivityInfo) (mended bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	id, r, n := info.InstanceID, a.runs[j.Run], j.name()
	a.checkActivityBegins(who, info, n)
	a.s.trace.add(who, id, "runs %d of %s, attempt %d, key %.6s…%s", n.n, n.run, info.Attempt, info.Key, info.Key[32:])
	if a.calls[n] == nil {
		a.calls[n] = &calls{key: info.Key, winner: j.Winner, attempts: map[int]int{}}
	}
	c := a.calls[n]
	c.attempts[info.Attempt]++
	if c.attempts[info.Attempt] == 2 {
		a.s.count("repeated activity")
	}
	switch {
	case !a.keys[info.Key] && j.Step.Kind != abandon: // continuing as new removes that one as it is committed
		a.s.failf(id, "history first: activity %d of %s runs, and no commit has asked for it", n.n, n.run)
	case r.forced:
	case c.winner != j.Winner:
		a.s.failf(id, "history first: race %d of %s has been acted on both ways", n.n, n.run)
	case c.key != info.Key && c.succeeded:
		a.s.failf(id, "no step twice: activity %d of %s had succeeded, and runs under a new key", n.n, n.run)
	case c.key != info.Key:
		a.s.failf(id, "stable key: activity %d of %s has run under two", n.n, n.run)
	}
	return r.mended
}

func (j job) name() callName { return callName{name{j.Run, j.Step.N}, j.Winner != "", j.Copy} }
