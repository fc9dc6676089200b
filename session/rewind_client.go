package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/tracking"
)

// Rewind makes a failed instance live again before it returns. It fails with
// outcome.ErrNotFound or outcome.ErrNotRewindable.
func (l *Ledger) Rewind(ctx context.Context, id string, request history.Event) error {
	for m := (history.Message{}); ; {
		r, err := l.load(ctx, id)
		if err != nil {
			return err
		}
		switch otherRun := limit.CheckPin(ctx, r.inst); {
		case r.inst.Status == "":
			return outcome.ErrNoInstance
		case m.ID != "" && m.To.Incarnation == r.inst.Incarnation && m.To.ExecutionID != r.inst.ExecutionID:
			return nil // a worker was quicker with the message, or another client
		case otherRun != nil:
			return otherRun
		case request.Forced && r.inDoubt():
		case m.ID != "" && r.notes.Forced && r.inst.Status != history.Failed:
			return nil // likewise
		case r.checkRewindable() != nil:
			return r.checkRewindable()
		}
		if err = l.protocol.settle(ctx, r); err == nil {
			m = history.Message{ID: ids.New(), To: r.address(), Event: request}
			err = l.rewindNow(ctx, l.checkpoint(r), m)
		}
		if !errors.Is(err, tracking.ErrConflict) {
			return err
		}
	}
}

func (r *record) checkRewindable() error {
	switch {
	case r.inst.Status == "":
		return outcome.ErrNoInstance
	case r.inst.Status != history.Failed:
		return fmt.Errorf("%w: it is %s, not Failed", outcome.ErrNotRewindable, r.inst.Status)
	case r.foreign:
		return fmt.Errorf("%w: the Durable Task Framework ran it; restart it instead", outcome.ErrNotRewindable)
	default:
		return nil
	}
}

func (l *Ledger) rewindNow(ctx context.Context, c *checkpoint, m history.Message) error {
	if err := l.rewindOrForce(ctx, c, m.Event); err != nil {
		return err
	}
	// A stepwise commit needs a message in the queue first, to be finished from.
	if c.copies {
		if err := l.office.Send(ctx, controlqueue.Address(l.hub, m)); err != nil {
			return err
		}
	}
	if err := l.protocol.commit(ctx, c, nil); err != nil {
		return err
	}
	return l.protocol.settle(ctx, c.record)
}

// rewind fills in the checkpoint for a client's request, or a parent's to rejoin it.
func (l *Ledger) rewind(ctx context.Context, c *checkpoint, m history.Message) error {
	parent := m.Event.Parent
	if !c.isOwn(m) {
		why := doubtError(fmt.Sprintf("its child %q has been purged or replaced, and would repeat its steps from the top", c.id))
		return l.tellParent(ctx, c, parent, history.Event{Kind: history.TaskStalled, Payload: history.TextPayload(why.stall())})
	}
	var err error
	if c.inst.Status == history.Failed || (m.Event.Forced && c.inDoubt()) {
		err = l.rewindOrForce(ctx, c, m.Event)
	} else if neverRan(c.inst) {
		var past []history.Event
		if past, err = l.played(ctx, c.record); err == nil {
			c.revive(past)
		}
	}
	switch refused := errors.Is(err, outcome.ErrNotRewindable); {
	case refused && parent != nil:
		f := *c.inst.Failure
		f.Message, f.NonRetriable = fmt.Sprintf("%s (%v)", f.Message, err), true // a retry would repeat its steps
		return l.tellParent(ctx, c, parent, history.Event{Kind: history.ChildFailed, Failure: &f})
	case refused:
		return nil // the client has been told
	case err != nil || parent == nil:
		return err
	}
	c.inst.Parent, c.notes.Rejoined = parent, m.Event.Time
	if c.touch(); c.inst.Status.Finished() {
		c.report(false)
	}
	return nil
}

// tellParent answers a request to rejoin that changes nothing here.
func (l *Ledger) tellParent(ctx context.Context, c *checkpoint, parent *history.Parent, e history.Event) error {
	e.Step = parent.Step
	return l.office.Send(ctx, controlqueue.Address(l.hub, c.message(parent.Address, e)))
}

// rewindOrForce reads what a rewind needs beside the record, and makes it, or forces one that has stopped.
func (l *Ledger) rewindOrForce(ctx context.Context, c *checkpoint, request history.Event) error {
	past, err := l.played(ctx, c.record)
	if err != nil {
		return err
	} else if c.inDoubt() {
		c.force(past)
		return nil
	}
	p, err := l.planRewind(ctx, c.record, past)
	if err != nil {
		return err
	}
	if p.doubt != "" && !request.Forced && request.Parent == nil {
		return fmt.Errorf("%w: %w", outcome.ErrNotRewindable, p.doubt)
	}
	for i, e := range p.removed {
		if err := l.resolve(ctx, c.record, &e.Payload); err != nil {
			return err
		}
		p.removed[i].Digest = cmp.Or(e.Digest, digest(e))
		p.script.Inputs = append(p.script.Inputs, payload.OutlineOf(e.Payload.Text()))
	}
	c.rewind(p.rewinding, p.gone, request)
	c.notes.Doubt = p.doubt
	return nil
}

// checkedRewind is the plan of a rewind, with what the instance's children add to it.
type checkedRewind struct {
	rewinding
	// gone holds the incarnations of the children that must start afresh.
	gone  map[string]bool
	doubt doubtError
}

func (l *Ledger) planRewind(ctx context.Context, r *record, past []history.Event) (checkedRewind, error) {
	plan, err := planRewind(past, r.notes.Redo)
	if err != nil {
		return checkedRewind{}, fmt.Errorf("%w: %w", outcome.ErrNotRewindable, err)
	}
	p := checkedRewind{rewinding: plan, gone: map[string]bool{}}
	for _, child := range p.children {
		in, err := l.Status(ctx, child.InstanceID, false)
		if err != nil {
			return checkedRewind{}, err
		}
		stopped := in.Status == history.Terminated || (in.Status == history.Canceled && !neverRan(in))
		switch exists := in.Incarnation == child.Incarnation; {
		case exists && !stopped:
		case !exists && !child.neverBegan && !child.reported: // its start may still be on its way
		default:
			p.gone[child.Incarnation] = true
			if !child.neverBegan {
				p.doubt = doubtError(fmt.Sprintf("its child %q has been stopped, purged or replaced, and would repeat its steps from the top", child.InstanceID))
			}
		}
	}
	for _, i := range p.open {
		p.doubt = cmp.Or(p.doubt, doubtOfLock(p.locks, p.before[i]))
	}
	return p, nil
}
