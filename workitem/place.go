package workitem

import (
	"context"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/queue"
)

// An activity that has a limit holds its place for as long as its work item exists. So a worker that dies leaks
// nothing: the work item comes again, and brings the place with it.

// reportBeginAfter is how long an activity that counts against a rate runs before its limit is told that it has begun.
// The release of a quicker one says so itself.
const reportBeginAfter = 50 * time.Millisecond

// toLimit returns a message about an activity's place.
func toLimit(c *queue.Client, activity history.Message, kind history.Kind, began time.Time) queue.Routed {
	e := &activity.Event
	routed := controlqueue.Route(c.Hub, history.Message{
		ID:    ids.New(),
		To:    flow.RecordAddress(e.Limit),
		From:  activity.To,
		Event: history.Event{Kind: kind, Time: c.Hub.Now(), Step: e.Step, Limit: e.Limit, Place: e.Place, Began: began},
	})
	routed.Route.Overtakes = true // The request for the place has taken effect already.
	return routed
}

func releaseOf(c *queue.Client, activity history.Message, began time.Time) queue.Routed {
	return toLimit(c, activity, history.PlaceReleased, began)
}

// BeforeDrop gives back the place of an activity whose input is gone. That activity may have begun just now.
func (d *Dispatcher) BeforeDrop(ctx context.Context, activity history.Message) error {
	if activity.Event.Place == nil {
		return nil
	}
	c := d.cfg.Keeper.Client
	return c.Send(ctx, releaseOf(c, activity, c.Hub.Now()))
}

// lastBegan returns the latest time at which the activity may have begun, or zero if it has not.
func (it *Item) lastBegan() time.Time {
	if it.Message.Event.Place == nil || !it.MayHaveBegun() {
		return time.Time{}
	}
	if began := it.delivery.Began(); !began.IsZero() {
		return began
	}
	return it.client().Hub.Now()
}

// ReportBeginSoon tells the limit of an activity when that has begun, if the limit has a rate. The caller calls stop
// when the activity returns.
func (it *Item) ReportBeginSoon() (stop func()) {
	if place := it.Message.Event.Place; place == nil || !place.Paced {
		return func() {}
	}
	began := it.delivery.Began()
	timer := time.AfterFunc(reportBeginAfter, func() {
		// If this fails, the rate is lower until the activity ends.
		_ = it.client().Send(it.cleanup, toLimit(it.client(), it.Message, history.PlaceBegun, began))
	})
	return func() { timer.Stop() }
}

// admitByPlace reports whether the activity may go on as far as its limit is concerned. If it may not, the item has
// been answered or given back.
func (it *Item) admitByPlace() bool {
	m := it.Message
	switch {
	case m.Event.Place == nil:
		return true
	case m.Keyed: // The item is a dead letter that is retried, and has given its place back.
		it.client().Answer(it.cleanup, it.delivery, it.newRequest())
		return false
	case !it.client().Hub.Redelivers() && !m.Unordered:
		return true
	}
	hasPlace, err := it.cfg.Runner.HasPlace(m)
	switch {
	case err != nil:
		it.RetryLater()
	case !hasPlace:
		// The place is given back only after the outcome is sent, so this item is a copy of one that has run.
		it.client().Discarded(m, "duplicate")
		it.client().Answer(it.cleanup, it.delivery, it.reply(history.Event{Kind: history.Wake}))
	}
	return hasPlace
}

func (it *Item) newRequest() queue.Routed {
	request := it.Message.Event
	request.Kind = history.PlaceRequested
	request.Target = it.Message.To
	place := request.Place
	request.Place = &history.Place{ID: place.ID, Lenders: place.Lenders, Family: place.Family}
	m := history.Message{ID: ids.New(), To: flow.RecordAddress(request.Limit), From: it.Message.To, Event: request}
	return controlqueue.Route(it.client().Hub, m)
}
