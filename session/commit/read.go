package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
)

// errMovedOn says that a blob of a record is gone because a later commit has replaced the record.
var errMovedOn = fmt.Errorf("a later commit has removed a blob: %w", tracking.ErrConflict)

// Load reads a whole record. The caller settles the record before it commits to it.
func (s *Store) Load(ctx context.Context, id string) (*Loaded, error) {
	r, _, err := s.LoadWithStored(ctx, id)
	return r, err
}

// LoadWithStored is [Store.Load], and also returns the record as the store has given it.
func (s *Store) LoadWithStored(ctx context.Context, id string) (*Loaded, tracking.Record, error) {
	var stored tracking.Record
	r, err := s.read(ctx, id, func() (_ tracking.Head, err error) {
		stored, err = s.Hub.Instances().Load(ctx, id)
		return stored.Head, err
	})
	if err != nil {
		return nil, tracking.Record{}, err
	}
	if err := codec.CheckEvents(ctx, s.Hub, stored.History); err != nil {
		return nil, tracking.Record{}, err
	}
	return r, stored, r.AddHistory(stored)
}

// LoadHead reads a record without its history.
func (s *Store) LoadHead(ctx context.Context, id string) (*Loaded, error) {
	return s.read(ctx, id, func() (tracking.Head, error) { return s.Hub.Instances().Head(ctx, id) })
}

// read makes a record of the head that readHead returns. It reads again if that head is replaced meanwhile.
func (s *Store) read(ctx context.Context, id string, readHead func() (tracking.Head, error)) (*Loaded, error) {
	for {
		head, err := readHead()
		if err != nil {
			return nil, err
		}
		state := head.State
		err = s.explainMissingBlob(ctx, id, head.Revision, s.Large.ResolveState(ctx, &state))
		if errors.Is(err, errMovedOn) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if err := s.checkDecoded(ctx, &head.Instance, state); err != nil {
			return nil, err
		}
		record, err := instance.FromHead(id, head, state, s.Hub.Now())
		if err != nil {
			return nil, err
		}
		left := unsettled{outboxLeft: record.Outbox(), mayBeSent: true, documentsLeft: record.Documents()}
		return &Loaded{Record: record, unsettled: left}, nil
	}
}

// checkDecoded fails if a head holds values that are still encoded, where clear ones are expected.
func (s *Store) checkDecoded(ctx context.Context, in *tracking.Instance, state history.Payload) error {
	if err := codec.CheckInstance(ctx, s.Hub, in); err != nil {
		return err
	}
	return codec.CheckState(ctx, s.Hub, state.Text())
}

// TakePlayed takes the played history out of a record, or reads that again if the record has let go of it.
func (s *Store) TakePlayed(ctx context.Context, r *instance.Record) ([]history.Event, error) {
	past, complete := r.TakePlayed()
	if complete {
		return past, nil
	}
	again, err := s.Load(ctx, r.ID())
	if err != nil {
		return nil, err
	}
	if again.Revision() != r.Revision() {
		return nil, tracking.ErrConflict
	}
	past, _ = again.TakePlayed()
	return past, nil
}

// Resolve replaces references by their text, in payloads that came from r. It fails with tracking.ErrConflict if a
// later commit has removed a blob, and with tracking.ErrCorrupt if a blob is lost.
func (s *Store) Resolve(ctx context.Context, r *instance.Record, payloads ...*history.Payload) error {
	return s.explainMissingBlob(ctx, r.ID(), r.Revision(), s.Large.Resolve(ctx, payloads...))
}

// ResolveState is like Resolve for a payload that the engine has made, which may be larger than a user's.
func (s *Store) ResolveState(ctx context.Context, r *instance.Record, payload *history.Payload) error {
	return s.explainMissingBlob(ctx, r.ID(), r.Revision(), s.Large.ResolveState(ctx, payload))
}

// explainMissingBlob takes the error of reading a blob of a record. It tells a blob that a later commit has removed
// from one that is lost.
func (s *Store) explainMissingBlob(ctx context.Context, id string, revision tracking.Revision, err error) error {
	if !errors.Is(err, storage.ErrNoBlob) {
		return err
	}
	current, readErr := s.IsCurrent(ctx, id, revision)
	if readErr != nil {
		return readErr
	}
	if !current {
		return errMovedOn
	}
	return fmt.Errorf("%w: %w", tracking.ErrCorrupt, err)
}

// IsCurrent reports whether the store still holds this revision of a record.
func (s *Store) IsCurrent(ctx context.Context, id string, revision tracking.Revision) (bool, error) {
	head, err := s.Hub.AsStored().Instances().Head(ctx, id)
	return head.Revision == revision, err
}

// StoredStatus returns an instance, or the zero Instance. Its large payloads stay references.
func (s *Store) StoredStatus(ctx context.Context, id string) (tracking.Instance, error) {
	head, err := s.StoredHead(ctx, id)
	return head.Instance, err
}

// StoredHead is [Store.StoredStatus] for a caller that also needs the revision.
func (s *Store) StoredHead(ctx context.Context, id string) (tracking.Head, error) {
	head, err := s.Hub.Instances().Head(ctx, id)
	if err != nil {
		return head, instance.WithRemedy(err)
	}
	err = codec.CheckInstance(ctx, s.Hub, &head.Instance)
	return head, err
}

// Status returns an instance with the text of its payloads, or the zero Instance.
func (s *Store) Status(ctx context.Context, id string) (tracking.Instance, error) {
	for {
		head, err := s.Hub.Instances().Head(ctx, id)
		if err != nil {
			return head.Instance, instance.WithRemedy(err)
		}
		if err := codec.CheckInstance(ctx, s.Hub, &head.Instance); err != nil {
			return tracking.Instance{}, err
		}
		in := instance.StatusOf(head)
		err = s.Large.Resolve(ctx, instance.StatusPayloads(&in)...)
		err = s.explainMissingBlob(ctx, id, head.Revision, err)
		if !errors.Is(err, errMovedOn) {
			return in, err
		}
	}
}

// StatusAndHistory returns an instance, or the zero Instance, with its history as of the same moment. With withPayloads
// set it reads the text of all payloads. Otherwise it leaves out those of the history.
func (s *Store) StatusAndHistory(
	ctx context.Context, id string, withPayloads bool,
) (tracking.Instance, []history.Event, error) {
	for {
		stored, err := s.Hub.Instances().Load(ctx, id)
		if err == nil {
			err = instance.CheckLength(stored)
		}
		if err == nil {
			err = codec.CheckEvents(ctx, s.Hub, stored.History)
		}
		if err != nil {
			return tracking.Instance{}, nil, err
		}
		in, events := stored.Head.Instance, slices.Clone(stored.History)
		if !withPayloads {
			for i := range events {
				events[i].Payload = history.Payload{}
			}
			return in, events, nil
		}

		payloads := instance.StatusPayloads(&in)
		for i := range events {
			payloads = append(payloads, &events[i].Payload)
		}
		err = s.explainMissingBlob(ctx, id, stored.Head.Revision, s.Large.Resolve(ctx, payloads...))
		if !errors.Is(err, errMovedOn) {
			return in, events, err
		}
	}
}

// Extent is an instance with the size of its history.
type Extent = instance.Extent

// Extent reads the head of an instance. Its large payloads stay references.
func (s *Store) Extent(ctx context.Context, id string) (Extent, error) {
	r, err := s.LoadHead(ctx, id)
	if err != nil {
		return Extent{}, err
	}
	return r.Extent(), nil
}
