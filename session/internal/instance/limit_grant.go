package instance

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/limit"
)

// A rate of N in a period works like N more places. Each is taken with a grant, and comes free one period after its
// activity has begun. So no stretch of that length sees more than N begin, however long they wait for a worker.

const (
	// maxToBegin bounds the activities that count against a rate and are not known to have begun.
	maxToBegin = 1000
	// The callers that holders may outlast are read at a quarter of the youngest holder's age, within these bounds.
	firstAuditPause   = 2 * time.Second
	longestAuditPause = time.Minute
	// firstUndefinedPause is the least that a record without a bound waits before it looks for one again. Whoever
	// defines the limit wakes the record sooner.
	firstUndefinedPause = time.Minute
)

// room is what a key has left to give in one turn.
type room struct {
	// places counts those that nobody holds, and begins is what the rate still allows.
	places, begins int
	// lenders lists the incarnations that hold a place and have not lent it.
	lenders []string
}

func (t *LimitTurn) room() room {
	state := t.state()
	r := room{places: cmp.Or(t.bound.Concurrent, limit.Places) - state.countInUse()}
	hasLent := map[string]bool{}
	for id, holder := range state.Holders {
		if holder.Lender != "" {
			hasLent[holder.Lender] = true
		}
		if _, _, isActivity := flow.SplitActivityPlace(id); !isActivity {
			r.lenders = append(r.lenders, holder.Incarnation)
		}
	}
	r.lenders = slices.DeleteFunc(r.lenders, func(incarnation string) bool { return hasLent[incarnation] })

	r.begins = math.MaxInt
	if t.bound.Rate > 0 {
		begun := 0
		for _, b := range state.Begins {
			begun += b.Count
		}
		r.begins = min(t.bound.Rate-begun, maxToBegin) - state.countToBegin()
	}
	return r
}

// Grant gives out the places that the bound allows, and ends the turn.
func (t *LimitTurn) Grant() {
	state, line := t.state(), t.line()
	state.forgetBegins(t.checkpoint.Now, t.bound)
	if !state.Undefined {
		r := t.room()
		for r.places > 0 && r.begins > 0 && line.all.first() != nil {
			r.places--
			t.grant(line.all.first(), "", &r)
		}
		// A holder may be waiting for its own calls and its descendants. So it lends them its place, or else they
		// could wait for ever.
		for i := 0; i < len(r.lenders) && r.begins > 0; i++ {
			if w := line.byLender[r.lenders[i]].first(); w != nil {
				t.grant(w, r.lenders[i], &r)
			}
		}
	}
	t.scheduleAudit()
	t.scheduleWake()
	t.store()
}

// grant gives a waiter a place of its own, or that of a lender.
func (t *LimitTurn) grant(w *waiter, lender string, r *room) {
	c, state := t.checkpoint, t.state()
	request := t.line().leave(w.request.Place.ID)
	asker := request.Target
	holder := &PlaceHolder{InstanceID: asker.InstanceID, Incarnation: asker.Incarnation, Lender: lender}
	lazy.Put(&state.Holders, request.Place.ID, holder)
	r.begins--
	if isForActivity(request) {
		holder.ToBegin = t.bound.Rate > 0
		holder.MayOutlastCaller = request.Shielded || request.AtEnd
	} else {
		state.countBegin(c.Now, t.bound)
		r.lenders = append(r.lenders, holder.Incarnation)
	}
	t.sendGrant(request, holder)
}

// sendGrant sends an activity to its queue, or tells an instance that it may run.
func (t *LimitTurn) sendGrant(request *history.Event, holder *PlaceHolder) {
	c := t.checkpoint
	holder.Granted = c.instance.UpdatedAt
	if !isForActivity(request) {
		// Instances may live for months, so a bound that does not count them must not be filled by them.
		isUncounted := !t.state().Undefined && t.bound.Concurrent == 0
		c.send(request.Target, history.Event{
			Kind:     history.PlaceGranted,
			Priority: request.Priority,
			Limit:    request.Limit,
			Place:    &history.Place{ID: request.Place.ID, ReleaseAtOnce: isUncounted},
		})
		return
	}
	activity := *request
	activity.Kind = history.TaskScheduled
	activity.Target = history.Address{}
	activity.Place = &history.Place{
		ID:      request.Place.ID,
		Lenders: request.Place.Lenders,
		Family:  request.Place.Family,
		Granted: holder.Granted,
		Paced:   holder.ToBegin,
	}
	m := c.NewMessage(request.Target, activity)
	m.From = m.To
	c.sendMessage(m)
}

func (t *LimitTurn) scheduleAudit() {
	state, now := t.state(), t.checkpoint.Now
	var youngest time.Time
	for _, holder := range state.Holders {
		if holder.MayOutlastCaller {
			youngest = ids.Later(youngest, holder.Granted)
		}
	}
	switch {
	case youngest.IsZero():
		state.AuditAt = time.Time{}
	case state.AuditAt.IsZero():
		state.AuditAt = now.Add(min(max(now.Sub(youngest)/4, firstAuditPause), longestAuditPause))
	}
}

// scheduleWake sees to it that the record takes a turn when time alone gives it something to do.
func (t *LimitTurn) scheduleWake() {
	c, state := t.checkpoint, t.state()
	if !state.WakeAt.After(c.Now) {
		state.WakeAt = time.Time{}
	}
	for _, due := range []time.Time{t.nextChange(), state.AuditAt} {
		if !due.IsZero() && (state.WakeAt.IsZero() || due.Before(state.WakeAt)) {
			state.WakeAt = due
			c.SendWake(due)
		}
	}
}

// nextChange returns when the record may be able to grant a place or to finish with no further message, or zero.
func (t *LimitTurn) nextChange() time.Time {
	state, now := t.state(), t.checkpoint.Now
	first := t.line().all.first()
	switch {
	case state.Undefined && first != nil:
		return now.Add(max(now.Sub(first.request.Time), firstUndefinedPause))
	case len(state.Begins) == 0:
		return time.Time{}
	case first != nil && t.room().begins <= 0:
		return state.Begins[0].At.Add(t.bound.Per)
	case first == nil && len(state.Holders) == 0:
		return state.Begins[len(state.Begins)-1].At.Add(t.bound.Per)
	default:
		return time.Time{}
	}
}
