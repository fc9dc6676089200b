package mail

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
	"github.com/taskhub-go/durable/internal/storage"
)

// Census is a look at all the messages of a hub, dead letters included. It is no
// snapshot, but misses no message that it could see and that existed throughout,
// nor an activity that became its result meanwhile. It takes 40 bytes for each.
type Census struct {
	Taken time.Time
	// Whole holds the queues in which it saw every message. In those that are not
	// Crowded it saw at least all that are due and not locked.
	Whole, Crowded map[storage.Queue]bool
	// Blobs holds the names of those that the messages point at.
	Blobs map[string]bool
	// UnreadableDead holds the IDs of the dead letters that cannot be read.
	UnreadableDead map[string]bool

	sightings []Sighting // by receiver
	kinds     []history.Kind
}

// Sighting is what a census keeps of a message.
type Sighting struct {
	to, From, Execution uint64 // each a Digest
	due                 int64  // in Unix microseconds: see Prompt
	// Step is AnyStep, and From is unknown, for a message that lies in a blob.
	Step int32
	kind uint16
}

// Prompt reports whether the message is about to give a turn to an instance that last changed
// at a time. A delayed one is, if it was due by then: it may be what that commit has consumed, or
// a copy, and the last thing that can make a worker finish it. One that keeps being put back is not.
func (s Sighting) Prompt(changed time.Time) bool { return s.due <= changed.UnixMicro() }

// fewTries is how often a message is put back before it may be so for good.
const fewTries = 3

// AnyStep is the step of a message that does not show it.
const AnyStep = -1

var seed = maphash.MakeSeed()

// Digest stands for an ID in a [Sighting].
func Digest(id string) uint64 { return maphash.String(seed, id) }

// To yields the messages to an instance.
func (c *Census) To(id string) iter.Seq2[history.Kind, Sighting] {
	return func(yield func(history.Kind, Sighting) bool) {
		to := Digest(id)
		i, _ := slices.BinarySearchFunc(c.sightings, to, func(s Sighting, to uint64) int { return cmp.Compare(s.to, to) })
		for i < len(c.sightings) && c.sightings[i].to == to && yield(c.kinds[c.sightings[i].kind], c.sightings[i]) {
			i++
		}
	}
}

// Census takes one. It follows the way of a message: work items come before the control queues.
func (o *Office) Census(ctx context.Context) (*Census, error) {
	c := &Census{
		Taken: o.Hub.Now(), Whole: map[storage.Queue]bool{}, Crowded: map[storage.Queue]bool{},
		Blobs: map[string]bool{}, UnreadableDead: map[string]bool{},
	}
	err := o.countDead(ctx, c)
	for q := storage.WorkItems; err == nil && int(q) < o.Hub.Partitions; q++ {
		err = o.countQueue(ctx, c, q)
	}
	if err == nil {
		err = o.countDead(ctx, c) // a message can move either way
	}
	if err != nil {
		return nil, fmt.Errorf("look into the queues: %w", err)
	}
	slices.SortFunc(c.sightings, func(a, b Sighting) int { return cmp.Compare(a.to, b.to) })
	return c, nil
}

func (o *Office) countDead(ctx context.Context, c *Census) error {
	for d, err := range o.ListDead(ctx) {
		if err != nil {
			return err
		}
		if d.Unreadable {
			c.UnreadableDead[d.ID] = true
		} else {
			c.add(o.Hub.EnvelopeFormat, storage.Peeked{Body: d.Body}, true)
		}
	}
	return nil
}

// peekPage bounds the bodies that are in memory at a time.
const peekPage = 500

func (o *Office) countQueue(ctx context.Context, c *Census, q storage.Queue) (err error) {
	queues, most := o.Hub.Queues, o.Hub.Traits.PeekLimit
	before, seen := 0, 0
	if c.Whole[q] = true; most > 0 {
		if before, err = queues.Count(ctx, q); before == 0 {
			return err
		}
	}
	for token := ""; ; {
		found, next, err := queues.Peek(ctx, q, token, peekPage)
		if err != nil {
			return err
		}
		for _, g := range found {
			c.add(o.Hub.EnvelopeFormat, g, false)
		}
		if seen, token = seen+len(found), next; token == "" {
			break
		}
	}
	if most > 0 {
		var after int
		after, err = queues.Count(ctx, q)
		c.Whole[q], c.Crowded[q] = before == seen && after == seen, seen >= most
	}
	return err
}

func (c *Census) add(codec storage.EnvelopeFormat, g storage.Peeked, dead bool) {
	e, err := codec.Decode(g.Body)
	if err != nil {
		return // it can wake nothing
	}
	kind := slices.Index(c.kinds, e.Event.Kind)
	if kind < 0 {
		kind, c.kinds = len(c.kinds), append(c.kinds, e.Event.Kind)
	}
	s := Sighting{Digest(e.To.InstanceID), Digest(e.From.InstanceID), Digest(e.To.ExecutionID), math.MinInt64, int32(e.Event.Step), uint16(kind)}
	if dead || (g.Delayed && e.Tries >= fewTries) {
		s.due = math.MaxInt64
	} else if g.Delayed {
		s.due = e.Due.UnixMicro()
	}
	if e.Blob != "" {
		s.Step, c.Blobs[e.Blob] = AnyStep, true
	}
	c.sightings = append(c.sightings, s)
}
