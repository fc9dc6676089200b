package commit

import (
	"context"
	"errors"
	"sync"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/largemessage"
	"github.com/taskhub-go/durable/session/internal/instance"
	"github.com/taskhub-go/durable/tracking"
	"github.com/taskhub-go/durable/workitem"
)

// Store reads and writes the instances of one hub.
type Store struct {
	Hub    *storage.Hub
	Queues *queue.Client
	Large  *largemessage.Store
	// Tally has the ends of orchestrations and the stalls that the store has written, for the board.
	Tally maintenance.Tally

	protocol    protocol
	observer    Observer
	justStarted justStarted
	takers      offerTakers
	callers     callerReads
	format      formatCheck
	asStored    func() *Store
}

// protocol is one way of making changes durable.
type protocol interface {
	// commit makes a checkpoint of r durable. It either consumes the messages that led to the checkpoint, or leaves
	// them held for the caller to delete once r is settled.
	commit(ctx context.Context, r *Loaded, c *instance.Checkpoint, consumed []*queue.Delivery) error
	// settle finishes the last commit of a record. It can be repeated after an error.
	settle(ctx context.Context, r *Loaded) error
	// create starts an instance for a client, if admit accepts what the ID holds. It may give the start another
	// incarnation.
	create(ctx context.Context, start *history.Message, admit func(*Loaded) error) error
	// purge removes a finished instance, or what is left under an ID that has none.
	purge(ctx context.Context, r *Loaded) error
}

// Observer is told of a status that has just been committed.
type Observer func(tracking.Instance, News)

// News is what else a commit has for clients.
type News struct {
	// ConcernsReaders says that the commit has stored a reply, or has added to a stream or ended one.
	ConcernsReaders bool
	Documents       []Document
}

// NewStore returns the store of a hub. It calls observer, possibly more than once, for each change that this process
// makes to a live instance.
func NewStore(queues *queue.Client, large *largemessage.Store, observer Observer) *Store {
	s := &Store{Hub: queues.Hub, Queues: queues, Large: large, observer: observer}
	s.asStored = sync.OnceValue(s.newAsStored)
	if s.Hub.CommitsAtomically() {
		s.protocol = atomic{s}
	} else {
		s.protocol = stepwise{s}
	}
	return s
}

// Conditions returns the conditions for a decision that is taken now.
func (s *Store) Conditions() instance.Conditions {
	return instance.Conditions{Now: s.Hub.Now(), Redelivers: s.Hub.Redelivers(), KeepsOrder: s.Hub.KeepsOrder()}
}

// NewCheckpoint begins a commit on a record.
func (s *Store) NewCheckpoint(r *Loaded) *instance.Checkpoint {
	return instance.NewCheckpoint(r.Record, s.Conditions())
}

// Commit makes a checkpoint of r durable. The record must be settled, or its settling deferred. After an error the
// caller must drop r. After a success it must settle r, and then delete those of the consumed messages that are not
// done.
func (s *Store) Commit(ctx context.Context, r *Loaded, c *instance.Checkpoint, consumed []*queue.Delivery) error {
	for _, m := range c.Undeliverable() {
		reason := m.Event.Failure
		m.Event.Failure = nil
		if err := s.Queues.SendAsDeadLetter(ctx, s.route(r.Record, m), reason.Message, reason.Cause); err != nil {
			return err
		}
	}
	if err := s.protocol.commit(ctx, r, c, consumed); err != nil {
		return err
	}
	s.report(c)
	return nil
}

// Settle finishes the last commit of a record. It can be repeated after an error, unless the record was being purged or
// the error is tracking.ErrConflict. In those cases the caller must drop the record.
func (s *Store) Settle(ctx context.Context, r *Loaded) error { return s.protocol.settle(ctx, r) }

// CommitAndSettle commits a checkpoint of r that consumes no message.
func (s *Store) CommitAndSettle(ctx context.Context, r *Loaded, c *instance.Checkpoint) error {
	if err := s.Commit(ctx, r, c, nil); err != nil {
		return err
	}
	return s.Settle(ctx, r)
}

// Amend commits a change to a record that has just been read, outside any turn.
func (s *Store) Amend(ctx context.Context, r *Loaded, change func(*instance.Checkpoint)) error {
	if err := s.Settle(ctx, r); err != nil {
		return err
	}
	c := s.NewCheckpoint(r)
	change(c)
	if !c.HasChanged() {
		return nil
	}
	if err := s.CommitAndSettle(ctx, r, c); err != nil {
		return err
	}
	s.WithdrawUnwanted(ctx, c)
	return nil
}

// NotifyLocal tells the workers and the waiting clients in this process of a status that has just been committed.
func (s *Store) NotifyLocal(in tracking.Instance) { s.observer(in, News{}) }

// NotifyOf is [Store.NotifyLocal] for the commit of a turn.
func (s *Store) NotifyOf(c *instance.Checkpoint) {
	s.observer(c.Instance(), News{c.ConcernsReaders(), c.NewDocuments()})
}

// IDRules says what a start may find under its ID.
type IDRules struct {
	// IsGenerated says that the ID was made for this start, and so holds nothing.
	IsGenerated bool
	// Replace lets the start take the ID of a finished instance.
	Replace  bool
	Expected outcome.Expected
}

// Start creates an instance, and returns its incarnation, which need not be the start's. If the rules do not let the
// start take its ID, it fails with an *outcome.Exists.
func (s *Store) Start(ctx context.Context, start history.Message, rules IDRules) (incarnation string, _ error) {
	if err := s.Hub.AdmitWrite(ctx); err != nil {
		return "", err
	}
	if instance.NeedsLatestFormat(&start.Event) || start.With != nil {
		if err := s.RequireLatestFormat(ctx); err != nil {
			return "", err
		}
	}
	if rules.IsGenerated {
		if o := s.offer(ctx, start); o != nil {
			return start.To.Incarnation, atomic{s}.awaitOffer(ctx, o)
		}
	}
	err := s.protocol.create(ctx, &start, func(r *Loaded) error {
		return r.CheckStart(start, rules.Replace, rules.Expected)
	})
	return start.To.Incarnation, err
}

// WithdrawUnwanted follows a commit, and takes the timers and activities that it has called off out of the queues.
// Whatever it misses is dropped or refused by its receiver.
func (s *Store) WithdrawUnwanted(ctx context.Context, c *instance.Checkpoint) {
	var errs []error
	if isUnwanted := c.TakeUnwantedTimers(); isUnwanted != nil {
		errs = append(errs, controlqueue.WithdrawTimers(ctx, s.Queues, c.ID(), isUnwanted))
	}
	queues, isUnwanted := c.TakeUnwantedActivities()
	for _, name := range queues {
		errs = append(errs, workitem.Withdraw(ctx, s.Queues, storage.Named(name), c.ID(), isUnwanted))
	}
	if err := errors.Join(errs...); err != nil {
		s.Queues.Log.Debug("cannot withdraw unwanted messages", zap.String("instance", c.ID()), zap.Error(err))
	}
}

// isConflict reports whether a write has lost a race, so that the record must be read again.
func isConflict(err error) bool { return errors.Is(err, tracking.ErrConflict) }

func isActivity(m history.Message) bool { return m.Event.Kind == history.TaskScheduled }

// route routes a message that a record sends.
func (s *Store) route(from *instance.Record, m history.Message) queue.Routed {
	if isActivity(m) {
		return workitem.Route(m, from.FamilyOf(&m.Event))
	}
	routed := controlqueue.Route(s.Hub, m)
	if m.To.InstanceID == from.ID() && from.Exists() {
		routed.Route.Priority = from.Instance().Priority
	}
	return routed
}

func (s *Store) routeAll(from *instance.Record, messages []history.Message) []queue.Routed {
	routed := make([]queue.Routed, len(messages))
	for i, m := range messages {
		routed[i] = s.route(from, m)
	}
	return routed
}
