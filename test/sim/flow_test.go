package sim

import (
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/tracking"
)

// This file gives programs their queues, priorities and limits, and audits guarantee 15. A place that has leaked keeps
// the record of its key live, so the hub does not come to rest.

const (
	// FewCalls and PacedCalls are for activities, and the other two for instances.
	FewCalls   = task.Limit("FewCalls")
	PacedCalls = task.Limit("PacedCalls")
	FewRuns    = task.Limit("FewRuns")
	PacedRuns  = task.Limit("PacedRuns")

	sideQueue = "side"
)

var bounds = map[task.Limit]task.Bound{
	FewCalls:   {Concurrent: 2},
	PacedRuns:  {Rate: 3, Per: time.Second},
	PacedCalls: {Rate: 2, Per: time.Second},
	FewRuns:    {Concurrent: 2},
}

// routing is how a step, or the start of a run, waits for its turn.
type routing struct {
	Limit    task.Limit `json:",omitzero"`
	Priority int        `json:",omitzero"`
	Queue    string     `json:",omitzero"`
}

func (r routing) forActivity() (options []task.ActivityOption) {
	if r.Limit != "" {
		options = append(options, r.Limit.Key(""))
	}
	if r.Priority != 0 {
		options = append(options, task.Priority(r.Priority))
	}
	if r.Queue != "" {
		options = append(options, task.Queue(r.Queue))
	}
	return options
}

func (r routing) forChild() (options []task.ChildOption) {
	if r.Limit != "" {
		options = append(options, r.Limit.Key(""))
	}
	if r.Priority != 0 {
		options = append(options, task.Priority(r.Priority))
	}
	return options
}

func (r routing) forStart() (options []task.StartOption) {
	if r.Limit != "" {
		options = append(options, r.Limit.Key(""))
	}
	return options
}

// addRouting changes the plan's programs in place.
func (p *plan) addRouting(r *rand.Rand) {
	runLimit := oneOf(r, PacedRuns, FewRuns, FewRuns)
	forInstance := func() routing { return routing{Limit: oneOf(r, "", runLimit), Priority: oneOf(r, 0, 0, 0, 1, -1)} }
	var route func(lines [][]step)
	route = func(lines [][]step) {
		for _, line := range lines {
			for i := range line {
				s := &line[i]
				route(s.Branches)
				route(s.Child)
				if runLimit == FewRuns {
					s.ID = "" // Otherwise a holder of a place could wait for an ID whose owner waits for a place.
				}
				if s.Child != nil {
					s.Routing = forInstance()
					continue
				}
				s.Routing = routing{
					Limit:    oneOf(r, "", FewCalls, FewCalls, PacedCalls),
					Priority: oneOf(r, 0, 0, 0, 2, -2),
					Queue:    oneOf(r, "", "", sideQueue),
				}
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(p.scripts)) {
		for i := range p.scripts[id] {
			route(p.scripts[id][i].program)
			p.scripts[id][i].routing = forInstance()
		}
	}
}

// queuesOf returns the queues that the worker of a name serves.
func (s *sim) queuesOf(name string) []string {
	if !s.Routes || name == "w1" {
		return nil
	}
	return []string{storage.DefaultQueueName, sideQueue}
}

// noteGrants takes in a commit to the record of a limit. It needs a.mu.
func (a *auditor) noteGrants(id string, head tracking.Head) {
	var state struct {
		Limit struct {
			Holders map[string]struct{ Lender string }
		}
	}
	if head.Instance.Status != history.Running {
		return
	}
	a.s.ok(json.Unmarshal([]byte(head.State.Text()), &state))
	ownPlaces := 0
	for placeID, holder := range state.Limit.Holders {
		if holder.Lender == "" {
			ownPlaces++
		} else {
			a.s.count("borrowed place")
		}
		if executionID, step, isActivity := flow.SplitActivityPlace(placeID); isActivity {
			a.callAt(executionID, step).granted = true
		}
	}
	if most := bounds[task.Limit(head.Instance.Name)].Concurrent; most > 0 && ownPlaces > most {
		a.s.failf(id, "a limit holds: it has granted %d places", ownPlaces)
	}
	if head.Instance.Backlog > 0 {
		a.s.count("wait for a place")
	}
}

// checkInstancePlaces audits a commit of an instance that has a limit. It needs a.mu.
func (a *auditor) checkInstancePlaces(l *life, was tracking.Instance, added []history.Event) {
	isStep := func(e history.Event) bool { return e.Kind.IsStep() }
	hasRunCode := was.Status != history.Failed && slices.ContainsFunc(added, isStep) // A rewind copies steps.
	isCounted := l.inst.Limit != nil && l.inst.Limit.Name == string(FewRuns)
	l.holdsPlace = isCounted && l.inst.Status.Live() && (l.holdsPlace || hasRunCode)
	if !l.holdsPlace {
		return
	}
	ownPlaces := 0
	for _, other := range a.lives {
		if other.holdsPlace && !a.hasLender(other) {
			ownPlaces++
		}
	}
	if ownPlaces > bounds[FewRuns].Concurrent {
		a.s.failf(l.inst.ID, "a limit holds: %d instances run under it, and no ancestor lends them a place", ownPlaces)
	}
}

func (a *auditor) hasLender(l *life) bool {
	if l.inst.Parent == nil {
		return false
	}
	parent := a.lives[l.inst.Parent.Incarnation]
	return parent != nil && (parent.holdsPlace || a.hasLender(parent))
}

// limitedRun is the run of an activity that has a limit.
type limitedRun struct {
	limit task.Limit
	call  *sentCall
	began time.Time
	// isOver is also true once the activity has been told to stop.
	isOver func() bool
}

// isSole reports whether the run is that of the only delivery of its call. Another delivery may have ended the call.
func (r limitedRun) isSole() bool { return r.call.pickUps == 1 && !r.call.from.life.gone }

// checkLimitedRun audits the start of an activity.
func (a *auditor) checkLimitedRun(info task.ActivityInfo, limit task.Limit, isOver func() bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	calls := a.activityCalls[attemptName{info.Key, info.Attempt}]
	if limit == "" || len(calls) != 1 { // After a rewind, several calls have one name.
		return
	}
	if !calls[0].granted {
		a.s.failf(info.InstanceID, "a limit holds: activity %s has begun without a place", info.Key)
	}
	a.limitedRuns = append(a.limitedRuns, limitedRun{limit, calls[0], time.Now(), isOver})

	bound := bounds[limit]
	running, inPeriod := 0, 0
	for _, r := range a.limitedRuns {
		if r.limit != limit || !r.isSole() {
			continue
		}
		if !r.isOver() {
			running++
		}
		if time.Since(r.began) < bound.Per {
			inPeriod++
		}
	}
	if bound.Concurrent > 0 && running > bound.Concurrent {
		a.s.failf(info.InstanceID, "a limit holds: %d activities run under %s", running, limit)
	}
	if inPeriod > bound.Rate && a.s.Skew == 0 {
		a.s.failf(info.InstanceID, "a limit holds: %d activities have begun in one period of %s", inPeriod, limit)
	}
}

// leakedPlaces returns the ID and the state of a record of a limit that is live, if there is one.
func (a *auditor) leakedPlaces() (id, state string) {
	a.locked(func() {
		for recordID, r := range a.records {
			if flow.IsRecord(recordID) && r.head.Instance.Status.Live() {
				id, state = recordID, r.head.State.Text()
			}
		}
	})
	return id, state
}
