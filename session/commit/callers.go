package commit

import (
	"context"
	"errors"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// rememberedCallers bounds the instances whose latest read a store keeps.
const rememberedCallers = 1024

// callerReads lets the calls of one instance share the reads of its head, as those of a fan-out would otherwise each
// make their own.
type callerReads struct {
	mu sync.Mutex
	// ticks puts the requests and the reads in order.
	ticks  int64
	latest *simplelru.LRU[string, *callerRead]
}

// callerRead is the latest read of one instance.
type callerRead struct {
	// inUse has an entry while somebody uses the fields below.
	inUse chan struct{}
	// began is the tick at which the read began, or 0 if there has been none.
	began    int64
	revision tracking.Revision
	caller   instance.Caller
}

func (c *callerReads) tick() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ticks++
	return c.ticks
}

func (c *callerReads) of(id string) *callerRead {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest == nil {
		c.latest, _ = simplelru.NewLRU[string, *callerRead](rememberedCallers, nil) // The size is valid.
	}
	read, known := c.latest.Get(id)
	if !known {
		read = &callerRead{inUse: make(chan struct{}, 1)}
		c.latest.Add(id, read)
	}
	return read
}

// Caller returns what an instance says of its calls, from a read that began after this call did.
// An instance that this release cannot read calls nothing off. No key is needed.
func (s *Store) Caller(ctx context.Context, id string) (instance.Caller, error) {
	asked := s.callers.tick()
	read := s.callers.of(id)
	select {
	case read.inUse <- struct{}{}:
		defer func() { <-read.inUse }()
	case <-ctx.Done():
		return instance.Caller{}, ctx.Err()
	}
	if read.began > asked {
		return read.caller, nil
	}

	began := s.callers.tick()
	err := s.AsStored().refreshCaller(ctx, id, read)
	if instance.IsUnreadable(err) {
		return instance.Caller{}, nil
	}
	if err != nil {
		return instance.Caller{}, err
	}
	read.began = began
	return read.caller, nil
}

var errUnchanged = errors.New("the head has not changed")

// refreshCaller decodes a head only if it has changed, since its state may hold a large outbox.
func (s *Store) refreshCaller(ctx context.Context, id string, read *callerRead) error {
	r, err := s.read(ctx, id, func() (tracking.Head, error) {
		head, err := s.Hub.Instances().Head(ctx, id)
		if err == nil && read.began > 0 && head.Revision == read.revision {
			return head, errUnchanged
		}
		return head, err
	})
	if errors.Is(err, errUnchanged) {
		return nil
	}
	if err != nil {
		return err
	}
	read.revision = r.Revision()
	read.caller = r.Caller()
	return nil
}

// ActivityState is what an instance says of one of its activities.
type ActivityState struct {
	// CalledOff says that the activity must not begin.
	CalledOff bool
	// Terminated and Canceling say what has become of the instance. They concern an activity that has begun, too.
	Terminated, Canceling bool
}

// ActivityState reads the instance of a work item, as [Store.Caller] does.
func (s *Store) ActivityState(ctx context.Context, activity history.Message) (ActivityState, error) {
	caller, err := s.Caller(ctx, activity.To.InstanceID)
	if err != nil {
		return ActivityState{}, err
	}
	return ActivityState{
		CalledOff:  caller.CallsOff(instance.CallOf(activity.To, activity.Event)),
		Terminated: caller.IsTerminated(activity.To),
		Canceling:  caller.IsCanceling(),
	}, nil
}

// HasPlace reports whether the record of its limit still lists the place of a work item. A record that cannot be read
// keeps no activity from running.
func (s *Store) HasPlace(ctx context.Context, activity history.Message) (bool, error) {
	r, err := s.AsStored().LoadHead(ctx, flow.RecordID(activity.Event.Limit))
	if instance.IsUnreadable(err) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	return r.IsHolding(activity.Event.Place.ID), nil
}
