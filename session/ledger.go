package session

import (
	"context"
	"errors"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/mail"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/largemessage"
	"github.com/taskhub-go/durable/tracking"
	"github.com/taskhub-go/durable/workitem"
)

// Ledger reads and writes the instances of one hub.
type Ledger struct {
	// Ended counts the orchestrations whose ends it has committed.
	Ended maintenance.Tally

	hub      *storage.Hub
	office   *mail.Office
	large    *largemessage.Store
	protocol protocol
	observer func(tracking.Instance)
	nursery  nursery
	callers  callerReads
}

// protocol is one way of making changes durable.
type protocol interface {
	// commit makes a checkpoint durable and consumes the messages that led to
	// it. If settle is needed afterwards, the messages stay held.
	commit(ctx context.Context, c *checkpoint, consumed []*mail.Delivery) error
	// settle finishes the last commit of a record. It can be repeated after an error.
	settle(ctx context.Context, r *record) error
	// create starts an instance for a client, on an ID that admit accepts.
	create(ctx context.Context, start history.Message, admit func(*record) error) error
	// purge removes a finished instance.
	purge(ctx context.Context, r *record) error
}

// NewLedger returns the ledger of the office's hub. It calls observer, possibly
// more than once, for each change that this process makes to a live instance.
func NewLedger(office *mail.Office, large *largemessage.Store, observer func(tracking.Instance)) *Ledger {
	l := &Ledger{hub: office.Hub, office: office, large: large, observer: observer}
	if l.protocol = (atomic{l}); l.hub.Tracking != nil {
		l.protocol = stepwise{l}
	}
	return l
}

// Office returns the office that it was made with.
func (l *Ledger) Office() *mail.Office { return l.office }

func (l *Ledger) situation() situation {
	return situation{now: l.hub.Now(), copies: l.hub.Tracking != nil}
}

func (l *Ledger) checkpoint(r *record) *checkpoint {
	return &checkpoint{record: r, situation: l.situation()}
}

func (l *Ledger) letter(m history.Message) mail.Letter {
	if m.Event.Kind == history.TaskScheduled {
		return workitem.Address(l.hub, m)
	}
	return controlqueue.Address(l.hub, m)
}

func (l *Ledger) letters(messages []history.Message) []mail.Letter {
	letters := make([]mail.Letter, len(messages))
	for i, m := range messages {
		letters[i] = l.letter(m)
	}
	return letters
}

// commit makes a checkpoint durable, after the dead letters of its lost signals.
// Its spans are reported only then, so a turn that is taken again shows once.
func (l *Ledger) commit(ctx context.Context, c *checkpoint, consumed []*mail.Delivery) error {
	for _, m := range c.lost {
		f := m.Event.Failure
		m.Event.Failure = nil
		if err := l.office.BuryFailed(ctx, controlqueue.Address(l.hub, m), f.Message, f.Cause); err != nil {
			return err
		}
	}
	if err := l.protocol.commit(ctx, c, consumed); err != nil {
		return err
	}
	if in := c.inst; c.ended {
		l.Ended.Count(in.Status, c.now)
		l.hub.Telemetry.Orchestration(in.Name, string(in.Status), in.FinishedAt.Sub(in.CreatedAt))
	}
	l.reportLosses(c)
	for _, span := range c.spans {
		span.End()
	}
	return nil
}

// Start creates an instance. If the ID is taken it fails with an *outcome.Exists,
// unless replace is set and the instance there has finished.
func (l *Ledger) Start(ctx context.Context, start history.Message, replace bool) error {
	return l.protocol.create(ctx, start, func(r *record) error {
		if err := limit.CheckPin(ctx, r.inst); err != nil {
			return err
		}
		if key := start.Event.RequestID; key != "" && key == r.notes.StartKey {
			return &outcome.Exists{Instance: r.inst, SameKey: true}
		}
		if r.inst.Status.Live() || (r.inst.Status.Finished() && !replace) {
			return &outcome.Exists{Instance: r.inst}
		}
		if r.announced.Status != "" {
			return &outcome.Exists{Instance: r.announced}
		}
		return nil
	})
}

// Purge removes a finished instance, if it has the incarnation and the execution that target names.
func (l *Ledger) Purge(ctx context.Context, target history.Address) error {
	for {
		r, err := l.head(ctx, target.InstanceID)
		if isUnreadable(err) {
			err = l.makePurgeable(ctx, target)
			if err == nil {
				r, err = l.head(ctx, target.InstanceID)
			}
		}
		if errors.Is(err, tracking.ErrConflict) {
			continue
		} else if err != nil {
			return err
		} else if err := limit.CheckPin(ctx, r.inst); err != nil {
			return err
		}
		if r.inst.Status != "" && !ids.Selects(target, r.inst) {
			return outcome.ErrNotFound
		}
		if r.inst.Status.Live() {
			return outcome.ErrLive
		}
		if err := l.protocol.purge(ctx, r); !errors.Is(err, tracking.ErrConflict) {
			return err
		}
	}
}
