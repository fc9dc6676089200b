package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// load reads a whole record. The caller settles it before acting on it.
func (l *Ledger) load(ctx context.Context, id string) (*record, error) {
	var stored tracking.Record
	r, err := l.read(ctx, id, func() (head tracking.Head, err error) {
		stored, err = l.hub.Instances().Load(ctx, id)
		return stored.Head, err
	})
	if err != nil {
		return nil, err
	}
	return r, r.fill(stored)
}

// played takes the episodes out of a record, or reads them again if it has let go of them.
func (l *Ledger) played(ctx context.Context, r *record) ([]history.Event, error) {
	past := r.past
	if r.past = nil; len(past) == r.length-r.notes.Held {
		return past, nil
	}
	again, err := l.load(ctx, r.id)
	if err != nil {
		return nil, err
	}
	if again.version != r.version {
		return nil, tracking.ErrConflict
	}
	return again.past, nil
}

// head reads a record without its history.
func (l *Ledger) head(ctx context.Context, id string) (*record, error) {
	return l.read(ctx, id, func() (tracking.Head, error) { return l.hub.Instances().Head(ctx, id) })
}

// errMovedOn says that a blob of a record is gone because the record has been replaced.
var errMovedOn = fmt.Errorf("a later commit has removed a blob: %w", tracking.ErrConflict)

// resolve replaces references by their text, in payloads that came from r.
func (l *Ledger) resolve(ctx context.Context, r *record, payloads ...*history.Payload) error {
	return l.explainLoss(ctx, r, l.large.Resolve(ctx, payloads...))
}

// explainLoss tells a blob of r that a later commit has removed from one that is lost.
func (l *Ledger) explainLoss(ctx context.Context, r *record, err error) error {
	if !errors.Is(err, storage.ErrNoBlob) {
		return err
	}
	if current, readErr := l.current(ctx, r); readErr != nil {
		return readErr
	} else if !current {
		return errMovedOn
	}
	return fmt.Errorf("%w: %w", tracking.ErrCorrupt, err)
}

// current reports whether r is still what the store holds.
func (l *Ledger) current(ctx context.Context, r *record) (bool, error) {
	head, err := l.hub.Instances().Head(ctx, r.id)
	return head.Revision == r.version, err
}

// read makes a record of the head that get returns.
func (l *Ledger) read(ctx context.Context, id string, get func() (tracking.Head, error)) (*record, error) {
	for {
		head, err := get()
		if err != nil {
			return nil, err
		}
		r := &record{id: id, version: head.Revision, inst: head.Instance, length: head.Length}
		state := head.State
		if err = l.explainLoss(ctx, r, l.large.ResolveState(ctx, &state)); errors.Is(err, errMovedOn) {
			continue
		} else if err != nil {
			return nil, err
		}
		r.notes, err = decodeNotes(state)
		r.owed = owed{unsent: r.notes.Outbox, inherited: true}
		r.pointAt(head.State)
		if isForeign(r.inst) {
			r.adopt(l.hub.Now())
		}
		return r, err
	}
}

// Status returns an instance, or the zero Instance, and resolves its large payloads if asked to.
func (l *Ledger) Status(ctx context.Context, id string, payloads bool) (tracking.Instance, error) {
	for {
		head, err := l.hub.Instances().Head(ctx, id)
		if err != nil || !payloads {
			return head.Instance, withRemedy(err)
		}
		r := &record{id: id, version: head.Revision, inst: statusOf(head)}
		if err := l.resolve(ctx, r, r.headPayloads()...); !errors.Is(err, errMovedOn) {
			return r.inst, err
		}
	}
}

// Read returns an instance, or the zero Instance, with its history as of the same
// moment. It resolves the payloads of both, or leaves out those of the history.
func (l *Ledger) Read(ctx context.Context, id string, payloads bool) (tracking.Instance, []history.Event, error) {
	for {
		stored, err := l.hub.Instances().Load(ctx, id)
		if err != nil {
			return tracking.Instance{}, nil, err
		} else if err := checkLength(stored); err != nil {
			return tracking.Instance{}, nil, err
		}
		r, events := &record{id: id, version: stored.Head.Revision, inst: stored.Head.Instance}, slices.Clone(stored.History)
		all := r.headPayloads()
		for i := range events {
			if all = append(all, &events[i].Payload); !payloads {
				events[i].Payload = history.Payload{}
			}
		}
		if payloads {
			err = l.resolve(ctx, r, all...)
		}
		if !errors.Is(err, errMovedOn) {
			return r.inst, events, err
		}
	}
}

// Extent is an instance with the size of its history.
type Extent struct {
	Instance      tracking.Instance
	Events, Bytes int
	// Toggled is the stamp that a suspend or resume must not be before.
	Toggled time.Time
	// EarlierChildren says that the history may not list all of the instance's children.
	EarlierChildren bool
}

// Extent reads the head of an instance. Its payloads stay in stored form.
func (l *Ledger) Extent(ctx context.Context, id string) (Extent, error) {
	r, err := l.head(ctx, id)
	if err == nil {
		err = limit.CheckPin(ctx, r.inst)
	}
	if err != nil {
		return Extent{}, err
	}
	if r.foreign {
		r.inst.Incarnation = "" // it is not stored yet
	}
	return Extent{r.inst, r.length, r.notes.Bytes, r.notes.Toggled, r.notes.EarlierChildren}, nil
}
