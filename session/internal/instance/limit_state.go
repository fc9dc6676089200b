package instance

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
)

// Each key of a limit has a record. Its head lists who holds a place, and its history is a log of who waits for one.
// The record is Running while it has anything to remember, and Completed otherwise.

// limitState is the part of the head that is particular to a limit's key. Its JSON form is stored.
//
//json:label stored/limit-state
type limitState struct {
	Key history.LimitKey `json:"key"`
	// Holders has the IDs of places as its keys.
	Holders map[string]*PlaceHolder `json:"holders,omitempty"`
	// Begins counts what has begun within the last period of the rate, oldest first.
	Begins []beginCount `json:"begins,omitempty"`
	// WakeAt is when the earliest Wake that is on its way is due.
	WakeAt time.Time `json:"wakeAt,omitzero"`
	// AuditAt is when the callers that holders may outlast are next read.
	AuditAt time.Time `json:"auditAt,omitzero"`
	// Undefined says that the limit had no bound in the last turn.
	Undefined bool `json:"undefined,omitzero"`
}

// PlaceHolder is an activity or an instance that holds a place. Its JSON form is stored.
//
//json:label stored/place-holder
type PlaceHolder struct {
	// These name the instance, or the caller of the activity.
	InstanceID  string `json:"id"`
	Incarnation string `json:"incarnation,omitzero"`
	// Granted is when the place was last granted. No two turns of a record have the same time here.
	Granted time.Time `json:"granted"`
	// Lender is the incarnation whose place the holder has borrowed. A holder without a lender has a place of its own.
	Lender string `json:"lender,omitzero"`
	// ToBegin says that the activity counts against the rate, and is not known to have begun.
	ToBegin bool `json:"toBegin,omitzero"`
	// MayOutlastCaller says that the activity may outlast its caller's execution. A purge of the caller could then
	// remove the work item, and nobody would give the place back.
	MayOutlastCaller bool `json:"mayOutlastCaller,omitzero"`
}

// Address returns the address of the holder's incarnation.
func (h *PlaceHolder) Address() history.Address {
	return history.Address{InstanceID: h.InstanceID, Incarnation: h.Incarnation}
}

// beginCount counts the activities and instances that began at a time, or just before it. Its JSON form is stored.
//
//json:label stored/begin-count
type beginCount struct {
	At    time.Time `json:"at"`
	Count int       `json:"count"`
}

// maxBeginCounts is about the most entries that Begins has. A higher rate shares them.
const maxBeginCounts = 256

// countBegin never rounds a time down, so it can only make the rate lower.
func (s *limitState) countBegin(at time.Time, bound flow.Bound) {
	if bound.Rate == 0 {
		return
	}
	if bound.Rate > maxBeginCounts {
		step := bound.Per / maxBeginCounts
		at = at.Add(step - 1).Truncate(step)
	}
	i, found := slices.BinarySearchFunc(s.Begins, at, func(b beginCount, at time.Time) int { return b.At.Compare(at) })
	if !found {
		s.Begins = slices.Insert(s.Begins, i, beginCount{At: at})
	}
	s.Begins[i].Count++
}

// forgetBegins drops what began a whole period ago.
func (s *limitState) forgetBegins(now time.Time, bound flow.Bound) {
	s.Begins = slices.DeleteFunc(s.Begins, func(b beginCount) bool {
		return bound.Rate == 0 || !b.At.Add(bound.Per).After(now)
	})
}

// countToBegin counts the activities that count against the rate and are not known to have begun.
func (s *limitState) countToBegin() (count int) {
	for _, holder := range s.Holders {
		if holder.ToBegin {
			count++
		}
	}
	return count
}

// countInUse counts the places that are held. A place that has been lent counts once.
func (s *limitState) countInUse() (count int) {
	for _, holder := range s.Holders {
		if holder.Lender == "" {
			count++
		}
	}
	return count
}

// IsLimit reports whether the record is that of a limit's key.
func (r *Record) IsLimit() bool { return flow.IsRecord(r.id) }

// LimitKey returns the key of a live record of a limit.
func (r *Record) LimitKey() *history.LimitKey { return &r.state.Limit.Key }

// IsLimitUndefined reports whether a limit's record has found no bound for its limit.
func (r *Record) IsLimitUndefined() bool { return r.state.Limit != nil && r.state.Limit.Undefined }

// PlaceHolders returns those of a limit's record, by the IDs of their places. The caller must not change them.
func (r *Record) PlaceHolders() map[string]*PlaceHolder {
	if r.state.Limit == nil {
		return nil
	}
	return r.state.Limit.Holders
}

// LongestHolder returns the ID of the instance that has held a place for longest, itself or by an activity, or "".
func (r *Record) LongestHolder() string {
	holders := slices.Collect(maps.Values(r.PlaceHolders()))
	if len(holders) == 0 {
		return ""
	}
	byAge := func(a, b *PlaceHolder) int {
		return cmp.Or(a.Granted.Compare(b.Granted), cmp.Compare(a.InstanceID, b.InstanceID))
	}
	return slices.MinFunc(holders, byAge).InstanceID
}

// RateUsedUpUntil returns when the rate of a limit's key next lets something begin. It returns zero if the rate does so
// now, or if that time depends on activities that have yet to begin.
func (r *Record) RateUsedUpUntil(bound *flow.Bound, now time.Time) time.Time {
	if r.state.Limit == nil || bound == nil || bound.Rate == 0 {
		return time.Time{}
	}
	counted := r.state.Limit.countToBegin()
	if counted >= bound.Rate {
		return time.Time{}
	}
	// The rate has room again once the beginning that fills it is a period old.
	for _, begin := range slices.Backward(r.state.Limit.Begins) {
		counted += begin.Count
		if until := begin.At.Add(bound.Per); counted >= bound.Rate && until.After(now) {
			return until
		}
	}
	return time.Time{}
}

// IsHolding reports whether a limit's record has granted a place, and has not had it back.
func (r *Record) IsHolding(placeID string) bool { return r.PlaceHolders()[placeID] != nil }

// LimitWakeAt returns when the Wake is due that a limit's record counts on, or zero.
func (r *Record) LimitWakeAt() time.Time {
	if r.state.Limit == nil {
		return time.Time{}
	}
	return r.state.Limit.WakeAt
}

// IsWaiting reports whether a limit's record has a request for a place in its line. It needs a whole record.
func (r *Record) IsWaiting(placeID string) bool {
	return r.line != nil && r.line.byPlace[placeID] != nil
}

// Line returns the PlaceRequested events that wait in a limit's record, the next to be served first. It needs a whole
// record.
func (r *Record) Line() (requests []history.Event) {
	if r.line != nil {
		for _, w := range r.line.inOrder() {
			requests = append(requests, *w.request)
		}
	}
	return requests
}

// WaitingOrder returns how many are ahead of each request in a limit's line, by the IDs of their places. It needs a
// whole record.
func (r *Record) WaitingOrder() map[string]int {
	ahead := map[string]int{}
	if r.line != nil {
		for i, w := range r.line.inOrder() {
			ahead[w.request.Place.ID] = i
		}
	}
	return ahead
}
