package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// state is the state of a lane or a bar. It is also a class in the style sheet.
type state string

const (
	open   state = "open"
	done   state = "done"
	failed state = "failed"
	paused state = "paused"
	// dropped is for what was still open when the instance ended.
	dropped state = "dropped"
	instant state = "instant"
)

// lane is a row of a timeline: one call with all its attempts, or one thing that has happened. It has at least one bar.
type lane struct {
	Kind, Name string
	// Other is the child, entity or receiver.
	Other string
	// Position is that of the lane's first event, or -1 if it has none.
	Position int
	Attempts int
	State    state
	// Error is the message of the last attempt that failed.
	Error string
	// Due is when the lane's open timer fires.
	Due  time.Time
	Bars []bar
}

// bar is a stretch of time in a lane.
type bar struct {
	// To is zero while the bar is open.
	From, To time.Time
	State    state
	What     string
	// X and Width are percentages of the axis. They are set by [layOut].
	X, Width string
}

// Length returns the time from the start of the first attempt to the end of the last.
func (l *lane) Length() time.Duration { return l.lastBar().To.Sub(l.Bars[0].From) }

func (l *lane) lastBar() *bar { return &l.Bars[len(l.Bars)-1] }

// begin opens a new bar.
func (l *lane) begin(at time.Time, s state, what string) {
	l.Bars = append(l.Bars, bar{From: at, State: s, What: what})
	l.State = open
}

// end closes the last bar, if that is open. The lane may be nil.
func (l *lane) end(at time.Time, s state) {
	if l == nil || l.State != open {
		return
	}
	l.State = s
	l.Due = time.Time{}
	last := l.lastBar()
	last.To = ids.Later(last.From, at)
	if last.State != paused {
		last.State = s
	}
}

// endWithHistory ends the bar that is still open after the last event, if there is one.
func (l *lane) endWithHistory(in tracking.Instance, now time.Time) {
	if l.State != open {
		return
	}
	last := l.lastBar()
	holdsLocks := last.State == done
	switch {
	case in.Status.Live():
		last.To = ids.Later(last.From, now)
	case holdsLocks: // The end of an instance releases its locks.
		l.end(in.FinishedAt, done)
	default:
		l.end(in.FinishedAt, dropped)
	}
}

// splitAtRewind has a call that a rewind has repeated begin with the rewind. The call's event still has the time of
// the first attempt, so the time until the rewind becomes a pause.
func (l *lane) splitAtRewind(rewound time.Time) {
	i := slices.IndexFunc(l.Bars, func(b bar) bool { return b.From.Before(rewound) && !b.To.Before(rewound) })
	if i < 0 || l.Attempts == 0 {
		return
	}
	pause := bar{From: l.Bars[i].From, To: rewound, State: paused, What: "before the rewind"}
	l.Bars[i].From = rewound
	l.Bars = slices.Insert(l.Bars, i, pause)
}

// laneKinds holds the events that can begin a lane, with the lane's kind.
var laneKinds = map[history.Kind]string{
	history.TaskScheduled:       "activity",
	history.ChildCreated:        "child",
	history.TimerCreated:        "timer",
	history.EventRaised:         "event",
	history.EventSent:           "sent",
	history.RequestReceived:     "request",
	history.RequestAnswered:     "reply",
	history.EntityCalled:        "call",
	history.EntitySignaled:      "signal",
	history.LockRequested:       "lock",
	history.PatchMarked:         "patch",
	history.TerminationSent:     "terminate",
	history.ExecutionStarted:    "start",
	history.ExecutionCompleted:  "end",
	history.ExecutionSuspended:  "suspended",
	history.CancelRequested:     "cancel",
	history.ExecutionTerminated: "terminate",
	history.ExecutionRewound:    "rewind",
	history.ExecutionReset:      "reset",
}

// timeline turns a history into lanes.
type timeline struct {
	lanes     []*lane
	byStep    map[int]*lane
	bySection map[string]*lane
	// suspension is the lane of the latest suspension, if any.
	suspension *lane
	// rewound is the time of the latest rewind, if any.
	rewound time.Time
}

// lanesOf returns the lanes of an instance in the order in which they began. Whatever is open reaches to now.
func lanesOf(in tracking.Instance, events []history.Event, waits []tracking.Wait, now time.Time) []*lane {
	t := timeline{byStep: map[int]*lane{}, bySection: map[string]*lane{}}
	for i, e := range events {
		t.add(i, e)
	}
	// The history does not say since when an event has been awaited, but it is at least since the code last ran.
	lastRan := lastRunOfCode(in, events)
	for _, w := range waits {
		if needsClient(w) {
			l := &lane{Kind: string(w.For), Name: w.Name, Position: -1}
			l.begin(lastRan, open, "awaited")
			t.lanes = append(t.lanes, l)
		}
	}
	for _, l := range t.lanes {
		l.endWithHistory(in, now)
		l.splitAtRewind(t.rewound)
	}
	return t.lanes
}

// lastRunOfCode returns the time of the last episode that had anything for the orchestration's code.
func lastRunOfCode(in tracking.Instance, events []history.Event) time.Time {
	lastRan := in.CreatedAt
	episodeStart := in.CreatedAt
	for _, e := range events {
		switch e.Kind {
		case history.OrchestratorStarted:
			episodeStart = e.Time
		case history.OrchestratorCompleted, history.ExecutionRewound, history.ExecutionReset,
			history.ExecutionSuspended, history.ExecutionResumed:
			// The code does not see these.
		default:
			lastRan = episodeStart
		}
	}
	return lastRan
}

func (t *timeline) add(position int, e history.Event) {
	if e.Kind == history.ExecutionRewound {
		t.rewound = e.Time
	}
	switch {
	case e.Kind == history.ExecutionResumed:
		t.suspension.end(e.Time, done)
	case e.Kind == history.LockReleased:
		t.bySection[e.Section].end(e.Time, done)
	case e.Kind.Answers() != "":
		t.addReply(e)
	case laneKinds[e.Kind] != "":
		t.addBar(t.laneFor(position, e), e)
	}
}

func (t *timeline) addReply(e history.Event) {
	l := t.byStep[e.Step]
	if l == nil {
		return
	}
	switch {
	case e.Kind == history.LockGranted:
		l.end(e.Time, done)
		l.begin(e.Time, done, "held")
	case e.Failure != nil:
		l.end(e.Time, failed)
		l.Error = e.Failure.Message
	default:
		l.end(e.Time, done)
	}
}

// laneFor returns a new lane for an event, or the lane of the call that the event is a retry of.
func (t *timeline) laneFor(position int, e history.Event) *lane {
	l := t.byStep[e.FirstStep]
	isRetry := e.Attempt > 1 && l != nil
	if !isRetry {
		l = &lane{Kind: laneKinds[e.Kind], Name: e.Name, Position: position}
		t.lanes = append(t.lanes, l)
	}
	if e.Kind.IsStep() {
		t.byStep[e.Step] = l
		l.Other = cmp.Or(e.Target.InstanceID, l.Other)
	}
	return l
}

// addBar adds the bar that an event begins.
func (t *timeline) addBar(l *lane, e history.Event) {
	isAwaitedChild := e.Kind == history.ChildCreated && !e.Detached
	switch {
	case e.Kind == history.TimerCreated && e.Attempt > 1:
		l.begin(e.Time, paused, fmt.Sprint("pause before attempt ", e.Attempt))
		l.Due = e.FireAt
	case e.Kind == history.TimerCreated:
		l.begin(e.Time, open, "timer")
		l.Due = e.FireAt
	case e.Kind == history.TaskScheduled || e.Kind == history.EntityCalled || isAwaitedChild:
		l.Attempts++
		l.begin(e.Time, open, fmt.Sprint("attempt ", l.Attempts))
	case e.Kind == history.LockRequested:
		l.begin(e.Time, paused, "asked for")
		l.Name = strings.Join(e.Entities, ", ")
		t.bySection[e.Section] = l
	case e.Kind == history.ExecutionSuspended:
		t.suspension.end(e.Time, done)
		l.begin(e.Time, paused, "suspended")
		l.Name = e.Payload.Text()
		t.suspension = l
	default:
		l.setInstant(e)
	}
}

// setInstant has a lane show an event that takes no time.
func (l *lane) setInstant(e history.Event) {
	l.State = instant
	switch {
	case e.Kind == history.ExecutionCompleted:
		l.Name = string(e.Status)
		if e.Status == history.Failed {
			l.State = failed
		}
	case e.Kind == history.RequestAnswered && e.Failure != nil:
		l.State = failed
		l.Error = e.Failure.Message
	case !e.Kind.IsStep() && l.Name == "":
		l.Name = e.Payload.Text() // The payload is the reason of a request.
	}
	l.Bars = []bar{{From: e.Time, To: e.Time, State: l.State, What: l.Kind}}
}
