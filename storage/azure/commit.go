package azure

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Commit is one transaction if the change fits in one. Otherwise the rows go into
// a journal blob, and the transaction that names it in the sentinel is the commit
// point. They are then copied in, by whoever comes first, and until that is done
// nobody reads rows or commits again. So no reader sees part of a change.
func (h trackingStore) Commit(ctx context.Context, id string, c tracking.Change) (tracking.Revision, error) {
	old, err := h.resume(ctx, id, c.Head.Revision)
	if err != nil {
		return "", err
	}
	next, err := h.commit(ctx, id, old, c)
	if err != nil {
		return "", err
	}
	return next.version(), nil
}

// resume returns the state of a version, once the commit that made it is finished.
func (h trackingStore) resume(ctx context.Context, id string, v tracking.Revision) (state, error) {
	s, err := stateOfVersion(v)
	if err != nil {
		return state{}, err
	}
	return h.finish(ctx, storage.EscapeID(id), s, nil)
}

func (h trackingStore) commit(ctx context.Context, id string, old state, c tracking.Change) (_ state, err error) {
	var seen []tableRow
	if prefix := repacks(old, c); prefix != "" {
		seen, err = h.history.all(ctx, query{filter: keyRange(storage.EscapeID(id), prefix, successor(prefix))})
		if err != nil {
			return state{}, err
		}
	}
	p, err := newPlan(id, old, c, seen, h.fetcher(ctx))
	if err != nil {
		return state{}, err
	}
	s, err := h.begin(ctx, p, true)
	if r, ok := errors.AsType[*refusal](err); ok && r.write > len(p.writes) && errors.Is(err, tracking.ErrConflict) {
		s, err = h.begin(ctx, p, false) // an event is missing, and a damaged record must still go
	}
	if err != nil {
		return state{}, err
	}
	done, err := h.finish(ctx, p.key, s, p.writes)
	if errors.Is(err, tracking.ErrConflict) {
		return s, nil // another has finished it, and has committed on top
	}
	return done, err
}

// begin takes a plan to its commit point.
func (h trackingStore) begin(ctx context.Context, p *plan, surplusKnown bool) (state, error) {
	o, err := p.open(surplusKnown)
	if err == nil {
		err = h.upload(ctx, o.blobs)
	}
	if err != nil {
		return state{}, err
	}
	s := o.state
	s.ETag, err = h.history.transact(ctx, o.writes)
	if err = asConflict(err); !errors.Is(err, tracking.ErrConflict) || s.Journal == "" {
		return s, err
	}
	// The other writer may be an attempt of this one whose reply was lost. If not, nothing names the journal.
	now, readErr := h.reread(ctx, p.key, s)
	if errors.Is(readErr, tracking.ErrConflict) {
		_ = blobs(h).Delete(ctx, s.Journal) // else it goes with its instance's purge
	}
	return now, readErr
}

// reread returns how far the commit that made s has come. It fails with a conflict if that is not the last.
func (h trackingStore) reread(ctx context.Context, key string, s state) (state, error) {
	sentinel, err := h.history.get(ctx, key, sentinelKey)
	if err != nil {
		return state{}, err
	}
	now, ours, err := stateOf(sentinel)
	if err == nil && (!ours || now.Token != s.Token) {
		err = tracking.ErrConflict
	}
	return now, err
}

// finish works off the backlog of s. Each step stores its progress in the same
// transaction, so any number of processes can do this side by side, or die in it.
func (h trackingStore) finish(ctx context.Context, key string, s state, journal []write) (state, error) {
	for !s.finished() {
		next, writes, err := h.advance(ctx, key, s, &journal)
		if err == nil {
			next.ETag, err = h.history.transact(ctx, append([]write{next.progress(key)}, writes...))
		}
		if err = asConflict(err); errors.Is(err, tracking.ErrConflict) || errors.Is(err, storage.ErrNoBlob) {
			cause := err
			next, err = h.reread(ctx, key, s)
			if err == nil && next.ETag == s.ETag {
				err = fmt.Errorf("%w: its last commit cannot be finished: %v", tracking.ErrCorrupt, cause) //nolint:errorlint // it must not pass for a conflict
			}
		}
		if err != nil {
			return state{}, err
		}
		s = next
	}
	return s, nil
}

// advance returns the next step of a backlog: its writes, and the state after them.
func (h trackingStore) advance(ctx context.Context, key string, s state, journal *[]write) (_ state, writes []write, err error) {
	switch {
	case s.Done < s.Writes:
		if len(*journal) != s.Writes {
			text, err := storage.ReadBlob(ctx, blobs(h), s.Journal, maxBlob)
			if err != nil {
				return s, nil, err
			}
			if json.Unmarshal(text, journal) != nil || len(*journal) != s.Writes {
				return s, nil, fmt.Errorf("%w: blob %q is no journal", tracking.ErrCorrupt, s.Journal)
			}
		}
		writes = (*journal)[s.Done:]
		writes = writes[:fitting(writes)]
		s.Done += len(writes)
		return s, writes, nil
	case s.Trim:
		writes, err = h.removals(ctx, key, keyRange(key, eventKey(s.Events), "G"))
		if err != nil || len(writes) > 0 {
			return s, writes, err
		}
	}
	if s.Journal != "" {
		err = blobs(h).Delete(ctx, s.Journal)
	}
	if err == nil && s.Stale != "" {
		err = storage.RemoveBlobs(ctx, blobs(h), s.Stale)
	}
	s.backlog = backlog{}
	return s, nil, err
}

// keyRange is the filter for the rows of a partition from one key up to another.
func keyRange(key, from, before string) string {
	return partitionFilter(key) + " and RowKey ge " + literal(from) + " and RowKey lt " + literal(before)
}

func partitionFilter(key string) string { return "PartitionKey eq " + literal(key) }

// removals returns the writes that delete as many of the rows as fit beside the sentinel.
func (h trackingStore) removals(ctx context.Context, key, filter string) (writes []write, _ error) {
	for row, err := range h.history.scan(ctx, query{filter: filter, keysOnly: true, top: transactionWrites}) {
		if err != nil {
			return nil, err
		}
		if row.rowKey() == sentinelKey {
			continue
		}
		writes = append(writes, remove(key, row.rowKey()))
		if len(writes) == transactionWrites-1 {
			break
		}
	}
	return writes, nil
}

// Delete first commits an empty record unless it is one, since the rows may take
// several transactions, and what is cut off halfway must be readable.
func (h trackingStore) Delete(ctx context.Context, id string, v tracking.Revision) error {
	s, err := h.resume(ctx, id, v)
	switch {
	case err != nil:
		return err
	case s.ETag == "":
		return tracking.ErrConflict
	case s.Events > 0 || s.Spill != "" || s.DTFxRow != nil:
		s, err = h.commit(ctx, id, s, tracking.Change{})
		if err != nil {
			return err
		}
	}
	for key := storage.EscapeID(id); ; {
		writes, err := h.removals(ctx, key, partitionFilter(key))
		if err != nil {
			return err
		}
		s.Base = ids.New()
		sentinel, last := s.progress(key), len(writes) < transactionWrites-1
		if last {
			sentinel.Action = aztables.TransactionTypeDelete
		}
		s.ETag, err = h.history.transact(ctx, append([]write{sentinel}, writes...))
		if err != nil || last {
			return asConflict(err)
		}
	}
}
