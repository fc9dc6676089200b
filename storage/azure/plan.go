package azure

import (
	"cmp"
	"errors"
	"slices"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// plan is a change, as the writes that make it.
type plan struct {
	key  string
	head tracking.Head
	// next is the state after the change, but still with the old ETag.
	next state
	// writes store the new events and the seen set.
	writes []write
	// oldEvents is the length of the old history. Its events from next.Events on are the surplus, which must go.
	oldEvents int
	// eventBlobs are the blobs that rows of events point at, and otherBlobs those of the head and the seen set.
	eventBlobs, otherBlobs spill
}

// newPlan takes the rows that prefixToRepack has asked for, and reads only their blobs.
func newPlan(id string, old state, c tracking.Change, seenRows []tableRow, read blobReader) (*plan, error) {
	p := &plan{key: storage.EscapeID(id), head: c.Head, next: old, oldEvents: old.Events}
	p.otherBlobs.folder = blobFolder(id, c.Head.Instance)
	p.next.Token = ids.New()
	p.next.Stamp = ids.Now()
	p.next.Events = c.Head.Length
	p.next.DTFxRow = nil
	p.next.Trim = old.DTFxRow != nil // The framework leaves the rows of earlier executions.

	repacks := prefixToRepack(old, c) != ""
	changesOldRows := c.Keep() < old.Events || repacks
	if changesOldRows || old.Base == "" {
		p.next.Base = p.next.Token
	}

	if err := p.addEvents(old, c); err != nil {
		return nil, err
	}
	if repacks {
		return p, p.repackSeen(seenRows, c, read)
	}
	return p, p.addLooseSeen(c.Seen)
}

func (p *plan) addEvents(old state, c tracking.Change) error {
	execution := c.Head.Instance.ExecutionID
	folder := p.otherBlobs.folder + "rows-" + ids.Derive(execution)[:16] + "/"
	if c.Keep() > 0 {
		// The events that stay may point into the old folder.
		folder = cmp.Or(old.Spill, folder)
	} else if old.Spill != folder {
		p.next.Spill = ""
		p.next.Stale = old.Spill
	}
	p.eventBlobs.folder = folder

	for i, e := range c.Events {
		row, err := eventRow(p.key, c.Keep()+i, execution, e, &p.eventBlobs)
		if err != nil {
			return err
		}
		p.writes = append(p.writes, upsert(row))
	}
	if len(p.eventBlobs.blobs) > 0 {
		p.next.Spill = folder
	}
	return nil
}

// commitPoint is the transaction that commits a plan.
type commitPoint struct {
	// state is what the transaction stores in the sentinel.
	state state
	// writes are the sentinel's, then the plan's, and then those that delete the surplus.
	writes []write
	// blobs must be stored before the transaction.
	blobs []storage.Blob
}

// commitPoint puts what fits into the transaction, and the rest into the sentinel's backlog.
func (p *plan) commitPoint() (commitPoint, error) {
	s := p.next
	writes := p.writes
	hasSurplus := s.Events < p.oldEvents
	if hasSurplus && !s.Trim {
		all := slices.Concat(p.writes, p.surplusRemovals())
		if fitsInTransaction(all) {
			writes = all
		} else {
			s.Trim = true
		}
	}

	var journal []storage.Blob
	if !fitsInTransaction(writes) {
		s.Journal = p.otherBlobs.folder + "journal-" + s.Token + ".json.gz"
		s.Writes = len(writes)
		journal = []storage.Blob{{Name: s.Journal, Data: storage.Compress(encode(writes))}}
		writes = nil
	}

	sentinel, err := s.replacement(p.key, p.head, &p.otherBlobs)
	if err != nil {
		return commitPoint{}, err
	}
	return commitPoint{
		state:  s,
		writes: append([]write{sentinel}, writes...),
		blobs:  slices.Concat(journal, p.eventBlobs.blobs, p.otherBlobs.blobs),
	}, nil
}

// surplusRemovals returns the writes that delete the surplus. It stops once they are too many for a transaction.
func (p *plan) surplusRemovals() []write {
	var writes []write
	end := min(p.oldEvents, p.next.Events+transactionWrites)
	for position := p.next.Events; position < end; position++ {
		writes = append(writes, remove(p.key, eventKey(position)))
	}
	return writes
}

// missedSurplusEvent reports whether the commit point failed because an event that it deletes does not exist.
func (p *plan) missedSurplusEvent(err error) bool {
	r, ok := errors.AsType[*refusal](err)
	firstRemoval := 1 + len(p.writes) // The sentinel is the first write.
	return ok && r.writeIndex >= firstRemoval && errors.Is(err, tracking.ErrConflict)
}
