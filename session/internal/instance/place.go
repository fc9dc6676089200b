package instance

import (
	"cmp"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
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

// levelOfStatus returns the least record level that knows all of the status.
func (r *Record) levelOfStatus() int {
	if r.instance.Limit != nil || r.instance.Priority != 0 {
		return recordLevel
	}
	return 0
}

// Family returns that of the record's activities.
func (r *Record) Family() flow.Family {
	in := &r.instance
	switch {
	case in.Limit != nil:
		return flow.Family(flow.RecordID(in.Limit))
	case in.Parent != nil:
		root, _, _ := strings.Cut(in.Parent.Ancestors, " ")
		return flow.Family(cmp.Or(root, in.Parent.Incarnation))
	default:
		return flow.Family(in.Incarnation)
	}
}

func (c *Checkpoint) inheritPriority(step *history.Event) {
	takesPriority := step.Kind == history.TaskScheduled || step.Kind == history.ChildCreated
	if takesPriority && step.Priority == nil && c.instance.Priority != 0 {
		step.Priority = new(c.instance.Priority)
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
		place.Lender = lenderAmong(start.Parent.Places, start.Limit)
	}
	return c.NewMessage(flow.RecordAddress(start.Limit), history.Event{
		Kind:     history.PlaceRequested,
		Target:   anyExecution(start.Target),
		Priority: start.Priority,
		Limit:    start.Limit,
		Place:    place,
	})
}

func (c *Checkpoint) takePlace() {
	c.state.Place = &ownPlace{ID: c.state.Place.ID, Asked: true, Held: true}
	c.changed = true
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
	if step.Limit == nil {
		c.send(c.Address(), step)
		return
	}
	step.Kind = history.PlaceRequested
	step.Target = c.Address()
	step.Place = &history.Place{
		ID:     flow.ActivityPlace(c.instance.ExecutionID, step.Step),
		Lender: lenderAmong(c.placesForChildren(), step.Limit),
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
	own := placePrefix(r.instance.Limit)
	isOfSameKey := func(pair string) bool { return strings.HasPrefix(pair, own) }
	others := slices.DeleteFunc(strings.Fields(inherited), isOfSameKey)
	return strings.Join(append(others, own+r.instance.Incarnation), " ")
}

// lenderAmong returns the incarnation that holds the place under a key, or "".
func lenderAmong(places string, key *history.LimitKey) string {
	for pair := range strings.FieldsSeq(places) {
		if incarnation, found := strings.CutPrefix(pair, placePrefix(key)); found {
			return incarnation
		}
	}
	return ""
}

func placePrefix(key *history.LimitKey) string { return ids.Derive(key.Name, key.Key) + ":" }

// withdrawals collects the activities that are called off, by the keys of their limits.
type withdrawals map[history.LimitKey][]int

func (w *withdrawals) add(number int, s step) {
	if s.limit == nil {
		return
	}
	if *w == nil {
		*w = withdrawals{}
	}
	(*w)[*s.limit] = append((*w)[*s.limit], number)
}

// sendWithdrawals lets the limits answer activities that are off, which would otherwise wait for their places first.
func (c *Checkpoint) sendWithdrawals(all withdrawals, atEnd bool) {
	for key, steps := range all {
		slices.Sort(steps)
		withdrawal := history.Event{Kind: history.PlacesWithdrawn, Limit: &key, CalledOff: steps, AtEnd: atEnd}
		c.send(flow.RecordAddress(&key), withdrawal)
	}
}
