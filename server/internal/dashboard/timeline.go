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

// state is that of a bar. It is also its class in the style sheet.
type state string

const (
	open    state = "open"
	done    state = "done"
	failed  state = "failed"
	paused  state = "paused"
	dropped state = "dropped" // it was still open when the instance ended
	instant state = "instant"
)

// lane is a row of a timeline: one call with all its attempts, or one thing that has happened.
type lane struct {
	Kind, Name string
	// Other is the child, entity or receiver.
	Other string
	// Position is that of its first event, or -1 if it has none.
	Position int
	Attempts int
	State    state
	// Error is that of the last attempt that failed, and Due when its timer is.
	Error string
	Due   time.Time
	Bars  []bar
}

type bar struct {
	From, To time.Time // To is zero while it is open
	State    state
	What     string
	// X and Width are shares of the axis, once it has one.
	X, Width string
}

// Length is from the first attempt to the end of the last.
func (l *lane) Length() time.Duration { return l.Bars[len(l.Bars)-1].To.Sub(l.Bars[0].From) }

func (l *lane) begin(at time.Time, s state, what string) {
	l.Bars, l.State = append(l.Bars, bar{From: at, State: s, What: what}), open
}

// end closes the last bar, if that is open.
func (l *lane) end(at time.Time, s state) {
	if l == nil || l.State != open {
		return
	}
	b := &l.Bars[len(l.Bars)-1]
	b.To, l.State, l.Due = ids.Later(b.From, at), s, (time.Time{})
	if b.State != paused {
		b.State = s
	}
}

// splitAt lets a call that a rewind has repeated begin with that. Its event has kept the time of the first attempt.
func (l *lane) splitAt(rewound time.Time) {
	i := slices.IndexFunc(l.Bars, func(b bar) bool { return b.From.Before(rewound) && !b.To.Before(rewound) })
	if i >= 0 && l.Attempts > 0 {
		l.Bars = slices.Insert(l.Bars, i, bar{From: l.Bars[i].From, To: rewound, State: paused, What: "before the rewind"})
		l.Bars[i+1].From = rewound
	}
}

var laneKinds = map[history.Kind]string{
	history.TaskScheduled: "activity", history.ChildCreated: "child", history.TimerCreated: "timer",
	history.EventRaised: "event", history.EventSent: "sent", history.EntityCalled: "call", history.EntitySignaled: "signal",
	history.LockRequested: "lock", history.PatchMarked: "patch", history.TerminationSent: "terminate",
	history.ExecutionStarted: "start", history.ExecutionCompleted: "end", history.ExecutionSuspended: "suspended",
	history.CancelRequested: "cancel", history.ExecutionTerminated: "terminate", history.ExecutionRewound: "rewind",
}

// timeline is a history being turned into lanes.
type timeline struct {
	lanes      []*lane
	byStep     map[int]*lane
	bySection  map[string]*lane
	suspension *lane
}

// lanesOf returns them in the order in which they began. What is open reaches to now.
func lanesOf(in tracking.Instance, events []history.Event, waits []tracking.Wait, now time.Time) []*lane {
	t := timeline{byStep: map[int]*lane{}, bySection: map[string]*lane{}}
	// An event has been awaited at least since the code last had news.
	lastRan, episode, rewound := in.CreatedAt, in.CreatedAt, time.Time{}
	for i, e := range events {
		t.add(i, e)
		switch e.Kind {
		case history.OrchestratorStarted:
			episode = e.Time
		case history.ExecutionRewound:
			rewound = e.Time
		case history.OrchestratorCompleted, history.ExecutionSuspended, history.ExecutionResumed:
		default:
			lastRan = episode
		}
	}
	for _, w := range waits {
		if w.For == tracking.ForEvent {
			l := &lane{Kind: "event", Name: w.Name, Position: -1}
			l.begin(lastRan, open, "awaited")
			t.lanes = append(t.lanes, l)
		}
	}
	for _, l := range t.lanes {
		switch last := &l.Bars[len(l.Bars)-1]; {
		case l.State != open:
		case in.Status.Live():
			last.To = ids.Later(last.From, now)
		case last.State == done: // the end frees its locks
			l.end(in.FinishedAt, done)
		default:
			l.end(in.FinishedAt, dropped)
		}
		l.splitAt(rewound)
	}
	return t.lanes
}

func (t *timeline) add(position int, e history.Event) {
	switch l := t.byStep[e.Step]; {
	case e.Kind == history.ExecutionResumed:
		t.suspension.end(e.Time, done)
	case e.Kind == history.LockReleased:
		t.bySection[e.Section].end(e.Time, done)
	case e.Kind == history.LockGranted && l != nil:
		l.end(e.Time, done)
		l.begin(e.Time, done, "held")
	case e.Kind.Answers() != "" && e.Failure != nil && l != nil:
		l.end(e.Time, failed)
		l.Error = e.Failure.Message
	case e.Kind.Answers() != "":
		l.end(e.Time, done)
	case laneKinds[e.Kind] != "":
		t.start(position, e)
	}
}

func (t *timeline) start(position int, e history.Event) {
	l := t.byStep[e.FirstStep]
	if e.Attempt < 2 || l == nil {
		l = &lane{Kind: laneKinds[e.Kind], Name: e.Name, Position: position}
		t.lanes = append(t.lanes, l)
	}
	if e.Kind.IsStep() {
		t.byStep[e.Step], l.Other = l, cmp.Or(e.Target.InstanceID, l.Other)
	}
	switch {
	case e.Kind == history.TimerCreated && e.Attempt > 1:
		l.begin(e.Time, paused, fmt.Sprint("pause before attempt ", e.Attempt))
		l.Due = e.FireAt
	case e.Kind == history.TimerCreated:
		l.begin(e.Time, open, "timer")
		l.Due = e.FireAt
	case e.Kind == history.TaskScheduled, e.Kind == history.EntityCalled, e.Kind == history.ChildCreated && !e.Detached:
		l.Attempts++
		l.begin(e.Time, open, fmt.Sprint("attempt ", l.Attempts))
	case e.Kind == history.LockRequested:
		l.begin(e.Time, paused, "asked for")
		t.bySection[e.Section], l.Name = l, strings.Join(e.Entities, ", ")
	case e.Kind == history.ExecutionSuspended:
		t.suspension.end(e.Time, done)
		l.begin(e.Time, paused, "suspended")
		t.suspension, l.Name = l, e.Payload.Text()
	default:
		l.Bars, l.State = []bar{{From: e.Time, To: e.Time, State: instant, What: l.Kind}}, instant
		if e.Kind == history.ExecutionCompleted {
			l.Name = string(e.Status)
			if e.Status == history.Failed {
				l.Bars[0].State, l.State = failed, failed
			}
		} else if !e.Kind.IsStep() && l.Name == "" {
			l.Name = e.Payload.Text() // the reason
		}
	}
}

// axis is the time that some lanes span, in four equal parts.
type axis struct {
	From  time.Time
	Ticks []string
}

// maxBars bounds those of one lane, which keeps its first and its latest.
const maxBars = 40

// layOut places the bars on an axis whose parts are a round length, which also holds it still as time passes.
func layOut(lanes []*lane) (a axis) {
	var end time.Time
	for i, l := range lanes {
		if extra := len(l.Bars) - maxBars; extra > 0 {
			l.Bars = slices.Delete(l.Bars, maxBars/2, maxBars/2+extra)
		}
		for j, b := range l.Bars {
			end = ids.Later(end, b.To)
			if i+j == 0 || b.From.Before(a.From) {
				a.From = b.From
			}
		}
	}
	part := roundUp(end.Sub(a.From) / 4)
	for i := range 4 {
		a.Ticks = append(a.Ticks, span(time.Duration(i)*part))
	}
	a.Ticks[0] = "0"
	const thinnest = 0.5
	for _, l := range lanes {
		for i := range l.Bars {
			b := &l.Bars[i]
			x, width := 25*float64(b.From.Sub(a.From))/float64(part), max(25*float64(b.To.Sub(b.From))/float64(part), thinnest)
			b.X, b.Width = fmt.Sprintf("%.2f%%", min(x, 100-width)), fmt.Sprintf("%.2f%%", width)
		}
	}
	return a
}

func roundUp(d time.Duration) time.Duration {
	u := float64(unitOf(d).length)
	for scale := 1.0; ; scale *= 10 {
		for _, n := range []float64{1, 1.5, 2, 2.5, 3, 4, 5, 6, 8} {
			if round := n * scale * u; round >= float64(d) {
				return time.Duration(round)
			}
		}
	}
}
