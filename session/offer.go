package session

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/session/commit"
)

// A session may begin with a start that a client in this process has offered, and has not stored. See [commit.Offer].

var errNotTaken = errors.New("the worker has not committed the first episode")

// TakeOffer takes a start if its code is in this process and a runner is free for it. Any other start would only keep
// its client waiting.
func (ps partitionSessions) TakeOffer(o *commit.Offer) bool {
	m, p := ps.manager, ps.partition
	id, e := o.Start.To.InstanceID, &o.Start.Event
	version := cmp.Or(e.Version, m.cfg.OwnCode.DefaultVersion(e.Name))
	if _, isHere := m.cfg.OwnCode.Orchestration(e.Name, version); !isHere {
		return false
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if p.released || !m.orchestrations.hasFreeRunner() {
		return false
	}
	s := &session{id: id, partition: p, offer: o}
	p.sessions[id] = s
	m.schedule(s)
	return true
}

// takeOfferedTurn runs the first episode of an offered start, and commits it. If it cannot, it drops the record. The
// client then stores the start alone, and a later turn runs it like any other.
func (m *Manager) takeOfferedTurn(ctx context.Context, s *session, o *commit.Offer, released bool) {
	err := errNotTaken
	if !released && !o.IsClaimed() {
		s.record = o.NewRecord()
		t := &turn{manager: m, store: m.store, session: s, checkpoint: m.store.NewCheckpoint(s.record)}
		err = t.takeOffered(ctx, o)
	}
	if err == nil {
		return
	}
	if o.Claim() {
		o.Finish(commit.StoredStart{Err: err})
	}
	s.drop()
}

func (t *turn) takeOffered(ctx context.Context, o *commit.Offer) error {
	c := t.checkpoint
	if err := t.decideOn(ctx, received{events: c.Begin(o.Start), woken: true}); err != nil {
		return err
	}
	if err := t.commitOffered(ctx, o); err != nil {
		return err
	}
	t.announce()
	t.store.WithdrawUnwanted(ctx, c)
	return nil
}

// commitOffered stores the start together with the episode. If the client has stored the start alone meanwhile, it
// commits the episode on top of that, and consumes the client's Wake.
func (t *turn) commitOffered(ctx context.Context, o *commit.Offer) error {
	if o.Claim() {
		err := t.commit(o.Context, nil)
		o.Finish(commit.StoredStart{Err: err})
		return err
	}

	alone := o.Await()
	wake := t.manager.findInInbox(t.session, alone.WakeID)
	if alone.Err != nil || wake == nil {
		return errNotTaken
	}
	t.checkpoint.BuildOn(alone.Revision)
	return t.commit(ctx, []*queue.Delivery{wake})
}

// findInInbox returns nil if the message has not been handed to the session.
func (m *Manager) findInInbox(s *session, messageID string) *queue.Delivery {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.IndexFunc(s.inbox, func(d *queue.Delivery) bool { return d.ID == messageID })
	if i < 0 {
		return nil
	}
	return s.inbox[i]
}
