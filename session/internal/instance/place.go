package instance

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/lazy"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
)

// This file has the side of those who ask for places under a limit. The side of the limit is in limit_turn.go.
//
// An activity is sent to its limit's record in place of its queue. The record sends it on once it has a place, and the
// worker gives the place back with the outcome. An instance asks for itself, runs no code until it has the answer, and
// gives the place back in the commit that finishes it.

// ownPlace is the place of an orchestration that has a limit. Its JSON form is stored.
//
//json:label stored/own-place
type ownPlace struct {
	ID    string `json:"id"`
	Asked bool   `json:"asked,omitzero"`
	Held  bool   `json:"held,omitzero"`
}

// firstPlaceOf returns the place that a start needs, or nil. Its sender and its receiver both know its ID.
func firstPlaceOf(start history.Message) *ownPlace {
	switch {
	case start.Event.Limit == nil:
		return nil
	case start.Keyed: // The start is a dead letter that is retried, and its first place has been given back.
		return &ownPlace{ID: start.ID}
	default:
		return &ownPlace{ID: incarnationOf(start)}
	}
}

// levelOfStatus returns the record level that a release must know to keep the priority and the limit in the status.
func (r *Record) levelOfStatus() int {
	if r.instance.Limit != nil || r.instance.Priority != 0 {
		return recordLevel
	}
	return 0
}

// FamilyOf returns the family of an activity that the record sends.
func (r *Record) FamilyOf(activity *history.Event) flow.Family {
	if activity.Place != nil {
		return flow.Family(activity.Place.Family) // The record is that of a limit, which sends it for its caller.
	}
	root := r.instance.Incarnation
	if parent := r.instance.Parent; parent != nil {
		root, _, _ = strings.Cut(cmp.Or(parent.Ancestors, parent.Incarnation), " ")
	}
	return flow.Family(cmp.Or(r.rootKey(), root))
}

// rootKey is as in [history.Parent].
func (r *Record) rootKey() string {
	switch in := &r.instance; {
	case in.Parent != nil:
		return in.Parent.RootKey
	case in.Limit != nil:
		return keyDigest(in.Limit)
	default:
		return ""
	}
}

func (c *Checkpoint) inheritPriority(step *history.Event) {
	takesPriority := step.Kind == history.TaskScheduled || step.Kind == history.ChildCreated
	if takesPriority && step.Priority == nil && c.instance.Priority != 0 {
		step.Priority = new(c.instance.Priority)
	}
}

// inheritQueue gives an activity that names no queue that of its instance. The default queue is stored without a name.
func (c *Checkpoint) inheritQueue(step *history.Event) {
	if step.Kind == history.TaskScheduled {
		step.Queue = storage.Named(cmp.Or(step.Queue, c.instance.Queue)).Name
	}
}

// NeedsPlace reports whether the orchestration must have a place before its code may run.
func (r *Record) NeedsPlace() bool {
	return r.instance.Limit != nil && r.IsLive() && (r.state.Place == nil || !r.state.Place.Held)
}

// IsWaitingForPlace reports whether the orchestration has asked for its place, and has had no answer.
func (r *Record) IsWaitingForPlace() bool {
	return r.NeedsPlace() && r.state.Place != nil && r.state.Place.Asked
}

// OwnPlaceID returns the ID of the place that the orchestration holds or needs, or "".
func (r *Record) OwnPlaceID() string {
	if r.state.Place == nil {
		return ""
	}
	return r.state.Place.ID
}

// AskForPlaceIfDue asks for the place of an orchestration that needs one, once, and not before its start time.
func (c *Checkpoint) AskForPlaceIfDue() {
	isEarly := !c.HasStarted() && c.instance.StartAt.After(c.Now)
	if !c.NeedsPlace() || c.IsWaitingForPlace() || isEarly {
		return
	}
	// A rewound instance has given its first place back.
	c.state.Place = &ownPlace{ID: cmp.Or(c.OwnPlaceID(), ids.New()), Asked: true}
	c.sendMessage(c.placeRequest(c.startEvent(c.Now), c.state.Place.ID))
}

// AskAgainForPlace gives up a request that may be lost, and makes a new one.
func (c *Checkpoint) AskAgainForPlace() {
	c.giveUpPlace()
	c.AskForPlaceIfDue()
}

// askForChild asks for the place of a new instance, so that those of one sender get their places in the order of their
// starts. The instance asks too, since the first answer may come before its start does.
func (c *Checkpoint) askForChild(start history.Event) {
	if start.Limit != nil && !start.FireAt.After(c.Now) {
		c.sendMessage(c.placeRequest(start, start.Target.Incarnation))
	}
}

// placeRequest returns the request for the instance of an ExecutionStarted event.
func (c *Checkpoint) placeRequest(start history.Event, placeID string) history.Message {
	place := &history.Place{ID: placeID}
	if start.Parent != nil {
		place.Lenders = lendersAmong(start.Parent.Places, start.Limit)
	}
	return c.NewMessage(flow.RecordAddress(start.Limit), history.Event{
		Kind:     history.PlaceRequested,
		Target:   anyExecution(start.Target),
		Priority: start.Priority,
		Limit:    start.Limit,
		Place:    place,
	})
}

// takePlace lets the orchestration run from now on, even if it gives the place back at once.
func (c *Checkpoint) takePlace(granted *history.Place) {
	c.state.Place = &ownPlace{ID: granted.ID, Asked: true, Held: true}
	c.changed = true
	if granted.ReleaseAtOnce {
		c.releasePlace(c.instance.Limit, c.state.Place)
	}
}

// giveUpPlace gives back the orchestration's place, or its wait for one. Its parent may have asked even if it has not.
func (c *Checkpoint) giveUpPlace() {
	if c.state.Place != nil {
		c.releasePlace(c.instance.Limit, c.state.Place)
		c.state.Place = nil
	}
}

func (c *Checkpoint) releasePlace(key *history.LimitKey, place *ownPlace) {
	release := history.Event{Kind: history.PlaceReleased, Limit: key, Place: &history.Place{ID: place.ID}}
	c.send(flow.RecordAddress(key), release)
}

// sendActivity sends an activity to its queue, or to its limit.
func (c *Checkpoint) sendActivity(step history.Event) {
	c.addTags(&step)
	if step.Limit == nil {
		c.send(c.Address(), step)
		return
	}
	family := c.FamilyOf(&step)
	step.Kind = history.PlaceRequested
	step.Target = c.Address()
	step.Place = &history.Place{
		ID:      flow.ActivityPlace(c.instance.ExecutionID, step.Step),
		Lenders: lendersAmong(c.placesForChildren(), step.Limit),
		Family:  string(family),
	}
	c.send(flow.RecordAddress(step.Limit), step)
}

// placesForChildren returns the places that the orchestration and its ancestors hold, as in [history.Parent].
func (r *Record) placesForChildren() string {
	inherited := ""
	if r.instance.Parent != nil {
		inherited = r.instance.Parent.Places
	}
	if r.instance.Limit == nil {
		return inherited
	}
	pairs := strings.Fields(inherited)
	own := placePrefix(r.instance.Limit)
	if lenders := strings.Fields(lendersAmong(inherited, r.instance.Limit)); len(lenders) == limit.Ancestors {
		pairs = slices.DeleteFunc(pairs, func(pair string) bool { return pair == own+lenders[0] })
	}
	return strings.Join(append(pairs, own+r.instance.Incarnation), " ")
}

// lendersAmong returns the incarnations that hold places under a key, as in [history.Place].
func lendersAmong(places string, key *history.LimitKey) string {
	var lenders []string
	for pair := range strings.FieldsSeq(places) {
		if incarnation, found := strings.CutPrefix(pair, placePrefix(key)); found {
			lenders = append(lenders, incarnation)
		}
	}
	return strings.Join(lenders, " ")
}

func keyDigest(key *history.LimitKey) string   { return ids.Derive(key.Name, key.Key) }
func placePrefix(key *history.LimitKey) string { return keyDigest(key) + ":" }

// withdrawals collects the activities that are called off, by the keys of their limits.
type withdrawals map[history.LimitKey][]int

func (w *withdrawals) add(number int, s step) {
	if s.limit != nil {
		lazy.Put((*map[history.LimitKey][]int)(w), *s.limit, append((*w)[*s.limit], number))
	}
}

// sendWithdrawals lets the limits answer activities that are off, which would otherwise wait for their places first.
func (c *Checkpoint) sendWithdrawals(all withdrawals, atEnd bool) {
	for key, steps := range all {
		slices.Sort(steps)
		withdrawal := history.Event{Kind: history.PlacesWithdrawn, Limit: &key, CalledOff: steps, AtEnd: atEnd}
		c.send(flow.RecordAddress(&key), withdrawal)
	}
}
