package follow

import (
	"context"
	"fmt"
	"sync"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/request"
	"github.com/taskhub-go/durable/session/commit"
)

// Question is a request that a client has for an instance.
type Question struct {
	InstanceID string
	// Event is of the kind RequestReceived.
	Event history.Event
	// Key may be empty.
	Key      string
	Expected outcome.Expected
}

// Ask sends a request, unless its key has been used, and waits for its outcome.
func (fs *Followers) Ask(ctx context.Context, q Question) (request.Reply, error) {
	f := fs.follow(q.InstanceID)
	defer f.close()
	a := asker{follower: f}
	var queueRead sync.WaitGroup
	queueRead.Go(func() { a.canHandOver = controlqueue.CanHandOver(ctx, fs.store.Queues, q.InstanceID) })
	r, err := f.head(ctx)
	queueRead.Wait()
	if err == nil {
		err = checkInstance(r, q.Expected)
	}
	if err != nil {
		return request.Reply{}, err
	}

	a.incarnation = r.Instance().Incarnation
	a.name = request.Name{InstanceID: q.InstanceID, Series: r.Series(), RequestID: ids.New()}
	if q.Key != "" {
		a.name.RequestID = request.ID(a.name.Series, q.Event.Name, q.Key)
	}
	if q.Key != "" || !r.IsLive() {
		if reply, isKnown, err := a.outcomeBy(ctx, r); isKnown || err != nil {
			return reply, err
		}
	}
	if !r.IsRequestOpen(a.name.RequestID) {
		if err := a.send(ctx, r, q); err != nil {
			return request.Reply{}, err
		}
	}
	reply, err := a.awaitOutcome(ctx)
	if err != nil {
		return reply, fmt.Errorf("the request was sent, and may take effect: %w", err)
	}
	return reply, nil
}

func checkInstance(r *commit.Loaded, expected outcome.Expected) error {
	if !r.Exists() {
		return outcome.ErrNoInstance
	}
	return expected.Check(r.Instance())
}

// asker waits for the outcome of one request.
type asker struct {
	*follower
	name request.Name
	// incarnation is the run that the request is for.
	incarnation string
	// canHandOver says that the request need not wait in the queue.
	canHandOver bool
}

func (a *asker) send(ctx context.Context, r *commit.Loaded, q Question) error {
	if !r.HasRoomForRequest(q.Event.Name) {
		return fmt.Errorf("%w without a reply: the limit is %d of one name, and %d in all; see its status",
			outcome.ErrBusy, limit.RequestsOfOneName, limit.Requests)
	}
	if err := r.Extent().CheckRoomFor(q.Event); err != nil {
		return err
	}
	if err := a.store.RequireLatestFormat(ctx); err != nil {
		return err
	}
	m := history.Message{
		ID:    a.name.RequestID,
		To:    history.Address{InstanceID: q.InstanceID, Incarnation: r.Extent().Instance.Incarnation},
		Event: q.Event,
		Keyed: q.Key != "",
	}
	m.Event.Time = a.store.Hub.Now()
	m.Event.RequestID = m.ID
	routed := controlqueue.Route(a.store.Hub, m)
	routed.Route.Overtakes = a.canHandOver
	return a.store.Queues.Send(ctx, routed)
}

func (a *asker) awaitOutcome(ctx context.Context) (request.Reply, error) {
	for {
		if err := a.wait(ctx); err != nil {
			return request.Reply{}, err
		}
		if reply := commit.ReplyAmong(a.justStored(), a.name); reply != nil {
			return *reply, nil
		}
		r, err := a.head(ctx)
		if err != nil {
			return request.Reply{}, err
		}
		if reply, isKnown, err := a.outcomeBy(ctx, r); isKnown || err != nil {
			return reply, err
		}
	}
}

// outcomeBy returns the outcome of the request, if a head and the stored replies tell it.
func (a *asker) outcomeBy(ctx context.Context, r *commit.Loaded) (_ request.Reply, isKnown bool, _ error) {
	isOpen := r.IsRequestOpen(a.name.RequestID)
	if !isOpen {
		stored, err := withRetries(ctx, func() (*request.Reply, error) { return a.store.Reply(ctx, r, a.name) })
		if err != nil {
			return request.Reply{}, false, err
		}
		if stored != nil {
			return *stored, true, nil
		}
	}
	switch {
	case r.IsLive() && (isOpen || r.Instance().Incarnation == a.incarnation):
		return request.Reply{}, false, nil
	case r.Exists() && r.Series() == a.name.Series:
		return request.Reply{Outcome: r.OutcomeAtEnd(a.name.RequestID)}, true, nil
	default:
		return request.Reply{Outcome: request.Unknown}, true, nil
	}
}
