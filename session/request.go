package session

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/partition"
	"github.com/taskhub-go/durable/tracking"
)

// directTries is how often a client races a busy instance before it leaves a request to the worker.
const directTries = 3

// Request terminates, suspends, resumes or cancels an instance, or makes a durable
// request for that. It takes no code, so the client does it itself where it can: a
// message would wait for a poll, while results pass it in memory and lead to further steps.
func (l *Ledger) Request(ctx context.Context, request history.Message) error {
	letter := controlqueue.Address(l.hub, request)
	if !l.situation().copies {
		for range directTries {
			if l.carryOut(ctx, request) == nil {
				return nil
			}
		}
		return l.office.Send(ctx, letter)
	}

	mayLoad, err := l.loadable(ctx)
	if err != nil {
		return err
	}
	// A stepwise commit needs a message in the queue first, to be finished from.
	if err := l.office.Send(ctx, letter); err != nil {
		return err
	}
	if mayLoad(request) {
		l.attempt(ctx, request)
	}
	return nil
}

// attempt carries out a request whose message is in the queue, and will see to it
// otherwise. An outbox may be that of a worker that has come since the leases were read.
func (l *Ledger) attempt(ctx context.Context, request history.Message) {
	r, err := l.loadFor(ctx, request)
	if err != nil {
		return
	}
	if len(r.owed.unsent) > 0 {
		if mayLoad, err := l.loadable(ctx); err != nil || !mayLoad(request) {
			return
		}
	}
	_ = l.apply(ctx, r, request)
}

// carryOut commits a request.
func (l *Ledger) carryOut(ctx context.Context, request history.Message) error {
	r, err := l.loadFor(ctx, request)
	if err != nil {
		return err
	}
	return l.apply(ctx, r, request)
}

// loadFor reads the receiver of a request. To terminate one whose history cannot be read, its head will do.
func (l *Ledger) loadFor(ctx context.Context, request history.Message) (*record, error) {
	r, err := l.load(ctx, request.To.InstanceID)
	if errors.Is(err, tracking.ErrCorrupt) && request.Event.Kind == history.ExecutionTerminated {
		if r, err = l.head(ctx, request.To.InstanceID); err == nil {
			r.notes.Held = 0 // they stay where they are
		}
	}
	return r, err
}

func (l *Ledger) apply(ctx context.Context, r *record, request history.Message) error {
	var sent []history.Message
	err := l.amend(ctx, r, func(c *checkpoint) {
		defer func() { sent = c.send }()
		switch {
		case triage(r, c.situation, []arrival{{Message: request}})[0].fate != run:
		case c.isEntity():
			c.file([]history.Message{request})
			c.rest()
			if d := c.notes.Desk; d != nil && d.hasWork() {
				c.send = append(c.send, c.wake(time.Time{}))
			}
		default:
			if arrived := c.accept([]history.Message{request}); len(arrived) > 0 && !c.withoutCode(arrived) {
				c.holdAndWake(arrived)
			}
		}
	})
	if err == nil {
		l.observer(r.inst)
		l.passOn(ctx, sent)
	}
	return err
}

// passOn carries out the terminations of children that a commit has sent, so that no
// worker that starts later runs their activities. The messages see to any that it misses.
func (l *Ledger) passOn(ctx context.Context, sent []history.Message) {
	sent = slices.DeleteFunc(sent, func(m history.Message) bool { return m.Event.Kind != history.ExecutionTerminated })
	if len(sent) == 0 {
		return
	}
	mayLoad, err := l.loadable(ctx)
	for _, m := range sent {
		if err == nil && mayLoad(m) {
			l.attempt(ctx, m)
		}
	}
}

// loadable returns a test of whether a client may load the receiver of a message. In
// the stepwise protocol that sends the outbox again, which would repeat what a worker is running.
func (l *Ledger) loadable(ctx context.Context) (func(history.Message) bool, error) {
	if !l.situation().copies {
		return func(history.Message) bool { return true }, nil
	}
	_, leases, err := partition.Survey(ctx, l.hub)
	return func(m history.Message) bool { return leases[controlqueue.Address(l.hub, m).Route.Queue].Owner == "" }, err
}

// amend commits a change to a record that has just been read, outside any turn.
func (l *Ledger) amend(ctx context.Context, r *record, change func(*checkpoint)) error {
	if err := l.protocol.settle(ctx, r); err != nil {
		return err
	}
	c := l.checkpoint(r)
	if change(c); !c.changed {
		return nil
	}
	if err := l.commit(ctx, c, nil); err != nil {
		return err
	}
	if err := l.protocol.settle(ctx, r); err != nil {
		return err
	}
	l.withdraw(ctx, c)
	return nil
}
