package queue

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/deadletter"
	"github.com/taskhub-go/durable/internal/storage"
)

const (
	// AnyStep is the step of a message that does not show its own.
	AnyStep = -1
	// fewTries is how often a message may be left for a later try before a scan assumes that this may go on for ever.
	fewTries = 3
)

// Scan is a look at all the messages of a hub, dead letters included. It keeps 40 bytes for each, and needs no key.
//
// A scan is no snapshot. But it misses no message that the store shows and that existed throughout, nor an activity
// that became its result meanwhile.
type Scan struct {
	Began time.Time
	// SawAll holds the queues in which the scan saw every message.
	SawAll map[storage.Queue]bool
	// Truncated holds the queues that had more messages than the store shows at a time. In the other queues the scan
	// saw at least the messages that were due and not locked.
	Truncated map[storage.Queue]bool
	// Blobs holds the names of the blobs that the messages point at.
	Blobs map[string]bool
	// UnreadableDeadLetters holds the IDs of those.
	UnreadableDeadLetters map[string]bool

	// messages is sorted by receiver, then by sender, and then by step.
	messages []Scanned
	kinds    []history.Kind
}

// Scanned is what a scan keeps of a message. It has hashes in place of IDs.
type Scanned struct {
	to, from, execution uint64
	// due is in Unix microseconds. It is the least value for a message that is not delayed, and the greatest for one
	// that may never take effect.
	due int64
	// Step is AnyStep, and the sender is unknown, for a message that lies in a blob.
	Step int32
	// kind is a position in Scan.kinds.
	kind         uint16
	isDeadLetter bool
}

var hashSeed = maphash.MakeSeed()

func hash(id string) uint64 { return maphash.String(hashSeed, id) }

// IsFrom reports whether the instance with this ID has sent the message.
func (s Scanned) IsFrom(instanceID string) bool { return s.from == hash(instanceID) }

// IsFor reports whether the message names this execution.
func (s Scanned) IsFor(executionID string) bool { return s.execution == hash(executionID) }

// WasDueBy reports whether the message is not delayed, or was due by a time. It is false for a dead letter, and for a
// message that keeps being left for a later try.
func (s Scanned) WasDueBy(t time.Time) bool { return s.due <= t.UnixMicro() }

// IsHeldBack reports whether the message is a dead letter, or keeps being left for a later try.
func (s Scanned) IsHeldBack() bool { return s.due == math.MaxInt64 }

// SawAllWorkItems reports whether the scan saw every message in every queue of work items.
func (s *Scan) SawAllWorkItems() bool {
	for q, sawAll := range s.SawAll {
		if !q.IsControl() && !sawAll {
			return false
		}
	}
	return true
}

// IsDeadLetter reports whether the message was set aside.
func (s Scanned) IsDeadLetter() bool { return s.isDeadLetter }

// To yields the messages to an instance, each with its kind.
func (s *Scan) To(instanceID string) iter.Seq2[history.Kind, Scanned] {
	return func(yield func(history.Kind, Scanned) bool) {
		wanted := Scanned{to: hash(instanceID)}
		first, _ := slices.BinarySearchFunc(s.messages, wanted, compareReceivers)
		for _, m := range s.messages[first:] {
			if m.to != wanted.to || !yield(s.kinds[m.kind], m) {
				return
			}
		}
	}
}

// HasAnyTo reports whether an instance has a message.
func (s *Scan) HasAnyTo(instanceID string) bool {
	_, found := slices.BinarySearchFunc(s.messages, Scanned{to: hash(instanceID)}, compareReceivers)
	return found
}

// HasBetween reports whether one instance has a message of a kind for another that is about a step. It takes a message
// in a blob for one from any sender about any step.
func (s *Scan) HasBetween(from, to string, kind history.Kind, step int, matches func(Scanned) bool) bool {
	exact := Scanned{to: hash(to), from: hash(from), Step: int32(step)}
	inBlob := Scanned{to: hash(to), from: hash(""), Step: AnyStep}
	for _, wanted := range []Scanned{exact, inBlob} {
		first, _ := slices.BinarySearchFunc(s.messages, wanted, compareMessages)
		for _, m := range s.messages[first:] {
			if compareMessages(m, wanted) != 0 {
				break
			}
			if s.kinds[m.kind] == kind && matches(m) {
				return true
			}
		}
	}
	return false
}

func compareMessages(a, b Scanned) int {
	return cmp.Or(compareReceivers(a, b), cmp.Compare(a.from, b.from), cmp.Compare(a.Step, b.Step))
}

func compareReceivers(a, b Scanned) int { return cmp.Compare(a.to, b.to) }

// Scan looks at all the messages of the hub.
func (c *Client) Scan(ctx context.Context) (*Scan, error) {
	s := &Scan{
		Began:                 c.Hub.Now(),
		SawAll:                map[storage.Queue]bool{},
		Truncated:             map[storage.Queue]bool{},
		Blobs:                 map[string]bool{},
		UnreadableDeadLetters: map[string]bool{},
	}
	if err := c.scanAll(ctx, s); err != nil {
		return nil, fmt.Errorf("look into the queues: %w", err)
	}
	slices.SortFunc(s.messages, compareMessages)
	return s, nil
}

// scanAll follows the way of a message, so that none moves to a place that has been looked at already. Work items come
// before the control queues. The dead letters come first and last, since messages move to them and back.
func (c *Client) scanAll(ctx context.Context, s *Scan) error {
	if err := c.scanDeadLetters(ctx, s); err != nil {
		return err
	}
	queues, err := c.Hub.AllQueues(ctx)
	if err != nil {
		return err
	}
	for _, q := range queues {
		if err := c.scanQueue(ctx, s, q); err != nil {
			return err
		}
	}
	return c.scanDeadLetters(ctx, s)
}

func (c *Client) scanDeadLetters(ctx context.Context, s *Scan) error {
	stored := c.Hub.AsStored()
	for letter, err := range deadletter.NewStore(stored).All(ctx) {
		if err != nil {
			return err
		}
		if letter.Unreadable {
			s.UnreadableDeadLetters[letter.ID] = true
		} else if e, err := stored.EnvelopeFormat.Decode(letter.Body); err == nil {
			s.add(e, math.MaxInt64)
			s.messages[len(s.messages)-1].isDeadLetter = true
		}
	}
	return nil
}

func (c *Client) scanQueue(ctx context.Context, s *Scan, q storage.Queue) error {
	s.SawAll[q] = true
	peekLimit := c.Hub.Traits.PeekLimit
	if peekLimit == 0 {
		_, err := c.peekAll(ctx, s, q)
		return err
	}

	// This store hides some messages from a peek. Its counts before and after tell whether it did.
	before, err := c.Hub.Queues.Count(ctx, q)
	if err != nil || before == 0 {
		return err
	}
	seen, err := c.peekAll(ctx, s, q)
	if err != nil {
		return err
	}
	after, err := c.Hub.Queues.Count(ctx, q)
	s.SawAll[q] = before == seen && after == seen
	s.Truncated[q] = seen >= peekLimit
	return err
}

// peekAll adds the messages that a queue shows, and returns how many those were.
func (c *Client) peekAll(ctx context.Context, s *Scan, q storage.Queue) (seen int, _ error) {
	for peeked, err := range storage.PeekAll(ctx, c.Hub.Queues, q) {
		if err != nil {
			return 0, err
		}
		seen++
		// A message that cannot be decoded can wake nothing.
		if e, err := c.Hub.AsStored().EnvelopeFormat.Decode(peeked.Body); err == nil {
			s.add(e, dueOf(e, peeked.Delayed))
		}
	}
	return seen, nil
}

func dueOf(e storage.Envelope, delayed bool) int64 {
	switch {
	case !delayed:
		return math.MinInt64
	case e.Tries >= fewTries:
		return math.MaxInt64
	default:
		return e.Due.UnixMicro()
	}
}

func (s *Scan) add(e storage.Envelope, due int64) {
	kind := slices.Index(s.kinds, e.Event.Kind)
	if kind < 0 {
		kind = len(s.kinds)
		s.kinds = append(s.kinds, e.Event.Kind)
	}
	m := Scanned{
		to:        hash(e.To.InstanceID),
		from:      hash(e.From.InstanceID),
		execution: hash(e.To.ExecutionID),
		due:       due,
		Step:      int32(e.Event.Step),
		kind:      uint16(kind),
	}
	if e.Blob != "" {
		m.Step = AnyStep
		s.Blobs[e.Blob] = true
	}
	s.messages = append(s.messages, m)
}
