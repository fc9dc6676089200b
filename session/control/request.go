package control

import (
	"context"
	"errors"
	"slices"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/partition"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// directTries is how often a client races a busy instance before it leaves a request to the worker.
const directTries = 3

// Request terminates, suspends, resumes or cancels an instance, or makes a durable request for that.
//
// The client commits the request itself where it can. A message would wait for a poll, while the results of activities
// pass it in memory and lead to further steps.
func Request(ctx context.Context, s *commit.Store, request history.Message) error {
	if s.Hub.CommitsAtomically() {
		for range directTries {
			err := carryOut(ctx, s, request)
			if err == nil || (errors.Is(err, codec.ErrNoKey) && !s.IsBelowCodec()) {
				return err
			}
		}
		return controlqueue.Send(ctx, s.Queues, request)
	}

	mayLoad, err := readLeases(ctx, s)
	if err != nil {
		return err
	}
	if err := controlqueue.Send(ctx, s.Queues, request); err != nil {
		return err
	}
	if mayLoad(request.To.InstanceID) {
		carryOutEarly(ctx, s, request)
	}
	return nil
}

// readLeases returns a test of whether a client may load an instance. Where commits are not atomic, a load sends the
// outbox again, which would repeat what a worker is running. So there the instance's partition must have no owner.
func readLeases(ctx context.Context, s *commit.Store) (mayLoad func(instanceID string) bool, _ error) {
	if s.Hub.CommitsAtomically() {
		return func(string) bool { return true }, nil
	}
	_, leases, err := partition.Survey(ctx, s.Hub)
	if err != nil {
		return nil, err
	}
	return func(id string) bool { return leases[controlqueue.For(s.Hub, id).Number].Owner == "" }, nil
}

// carryOut commits a request.
func carryOut(ctx context.Context, s *commit.Store, request history.Message) error {
	r, err := loadReceiver(ctx, s, request)
	if err != nil {
		return err
	}
	return commitRequest(ctx, s, r, request)
}

// carryOutEarly tries to commit a request whose message is in the queue. If it fails, the message does the job.
func carryOutEarly(ctx context.Context, s *commit.Store, request history.Message) {
	r, err := loadReceiver(ctx, s, request)
	if err != nil {
		return
	}
	// An outbox may be that of a worker which has come since the leases were read.
	if len(r.OutboxLeft()) > 0 {
		mayLoad, err := readLeases(ctx, s)
		if err != nil || !mayLoad(r.ID()) {
			return
		}
	}
	_ = commitRequest(ctx, s, r, request)
}

// loadReceiver reads the receiver of a request. To terminate an instance whose history cannot be read, its head will
// do.
func loadReceiver(ctx context.Context, s *commit.Store, request history.Message) (*commit.Loaded, error) {
	r, err := s.Load(ctx, request.To.InstanceID)
	if !instance.IsUnreadable(err) || !isTerminate(request) {
		return r, err
	}
	r, err = s.LoadHead(ctx, request.To.InstanceID)
	if err != nil {
		return nil, err
	}
	r.IgnoreHeldEvents()
	return r, nil
}

func isTerminate(m history.Message) bool { return m.Event.Kind == history.ExecutionTerminated }

func commitRequest(ctx context.Context, s *commit.Store, r *commit.Loaded, request history.Message) error {
	var sent []history.Message
	err := s.Amend(ctx, r, func(c *instance.Checkpoint) {
		c.ApplyRequest(request)
		sent = c.Outgoing()
	})
	if err != nil {
		return err
	}
	s.NotifyLocal(r.Instance())
	terminateChildren(ctx, s, sent)
	return nil
}

// terminateChildren carries out the terminates among the messages that a commit has sent. So no worker that starts
// later runs the activities of those children.
func terminateChildren(ctx context.Context, s *commit.Store, sent []history.Message) {
	if !slices.ContainsFunc(sent, isTerminate) {
		return
	}
	mayLoad, err := readLeases(ctx, s)
	if err != nil {
		return
	}
	for _, m := range sent {
		if isTerminate(m) && mayLoad(m.To.InstanceID) {
			carryOutEarly(ctx, s, m)
		}
	}
}

// RaiseLate sends an event to an instance that has finished, whose history then keeps the event as unread.
// It serves a protocol that has no way to refuse such an event. It fails with outcome.ErrNotFound.
func RaiseLate(ctx context.Context, s *commit.Store, id, name string, value history.Payload) error {
	in, err := s.StoredStatus(ctx, id)
	if err != nil {
		return err
	}
	if in.Status == "" {
		return outcome.ErrNoInstance
	}
	return controlqueue.Send(ctx, s.Queues, history.Message{
		ID:    ids.New(),
		To:    history.Address{InstanceID: id, Incarnation: in.Incarnation},
		Event: history.Event{Kind: history.EventRaised, Time: s.Hub.Now(), Name: name, Payload: value},
	})
}
