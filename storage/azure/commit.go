package azure

import (
	"context"
	"errors"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// A change that fits in one transaction is committed by that transaction. A larger one takes steps, and the process
// may die between any two:
//
//  1. Store the change's writes in a journal blob.
//  2. Replace the sentinel with one that has the new head and names the journal. This is the commit point.
//  3. Work off the sentinel's backlog: copy the journal's rows in, delete surplus events, and delete unused blobs.
//
// Whoever finds a backlog works it off before reading rows or committing again, so no reader sees part of a change.
// A crash before step 2 leaves only blobs, which go when the instance is purged.

// trackingStore keeps records in the history table, and status rows in the instances table.
type trackingStore struct{ *hub }

func (h trackingStore) Commit(ctx context.Context, id string, c tracking.Change) (tracking.Revision, error) {
	old, err := h.finishedState(ctx, id, c.Head.Revision)
	if err != nil {
		return "", err
	}
	next, err := h.commit(ctx, id, old, c)
	if err != nil {
		return "", err
	}
	return next.revision(), nil
}

// finishedState returns the state that a revision stands for, after working off any backlog.
func (h trackingStore) finishedState(ctx context.Context, id string, v tracking.Revision) (state, error) {
	s, err := stateOfRevision(v)
	if err != nil {
		return state{}, err
	}
	return h.finish(ctx, storage.EscapeID(id), s, nil)
}

func (h trackingStore) commit(ctx context.Context, id string, old state, c tracking.Change) (state, error) {
	seenRows, err := h.seenRowsToRepack(ctx, id, old, c)
	if err != nil {
		return state{}, err
	}
	p, err := newPlan(id, old, c, seenRows, h.blobReader(ctx))
	if err != nil {
		return state{}, err
	}

	committed, err := h.reachCommitPoint(ctx, p)
	if p.missedSurplusEvent(err) {
		// The record is damaged, but must still be replaceable. Trimming deletes only the rows that it finds.
		p.next.Trim = true
		committed, err = h.reachCommitPoint(ctx, p)
	}
	if err != nil {
		return state{}, err
	}

	finished, err := h.finish(ctx, p.key, committed, p.writes)
	if errors.Is(err, tracking.ErrConflict) {
		return committed, nil // Another process has finished this commit, and has made one on top of it.
	}
	return finished, err
}

func (h trackingStore) seenRowsToRepack(
	ctx context.Context, id string, old state, c tracking.Change,
) ([]tableRow, error) {
	prefix := prefixToRepack(old, c)
	if prefix == "" {
		return nil, nil
	}
	return h.history.all(ctx, query{filter: keyRange(storage.EscapeID(id), prefix, successor(prefix))})
}

// reachCommitPoint stores a plan's blobs, and then makes its first transaction.
func (h trackingStore) reachCommitPoint(ctx context.Context, p *plan) (state, error) {
	point, err := p.commitPoint()
	if err != nil {
		return state{}, err
	}
	if err := h.putBlobs(ctx, point.blobs); err != nil {
		return state{}, err
	}
	s := point.state
	s.ETag, err = h.history.transact(ctx, point.writes)
	err = asConflict(err)
	if !errors.Is(err, tracking.ErrConflict) || s.Journal == "" {
		return s, err
	}

	// The conflict may be with an earlier try of this transaction, whose reply was lost. Only if it is not can the
	// journal be deleted.
	current, err := h.progressOf(ctx, p.key, s)
	if errors.Is(err, tracking.ErrConflict) {
		_ = blobs(h).Delete(ctx, s.Journal) // A journal that stays goes when its instance is purged.
	}
	return current, err
}

// progressOf reads how far the commit that made s has come. It returns a conflict unless that commit is the latest.
func (h trackingStore) progressOf(ctx context.Context, key string, s state) (state, error) {
	sentinel, err := h.history.get(ctx, key, sentinelKey)
	if err != nil {
		return state{}, err
	}
	current, ours, err := stateOf(sentinel)
	if err != nil {
		return state{}, err
	}
	if !ours || current.Token != s.Token {
		return state{}, tracking.ErrConflict
	}
	return current, nil
}

// Delete may need several transactions. It first commits an empty record, so that a crash leaves a readable one.
func (h trackingStore) Delete(ctx context.Context, id string, v tracking.Revision) error {
	s, err := h.finishedState(ctx, id, v)
	if err != nil {
		return err
	}
	if s.ETag == "" {
		return tracking.ErrConflict
	}
	isEmpty := s.Events == 0 && s.Spill == "" && s.DTFxRow == nil
	if !isEmpty {
		s, err = h.commit(ctx, id, s, tracking.Change{})
		if err != nil {
			return err
		}
	}
	return h.deletePartition(ctx, storage.EscapeID(id), s)
}

// deletePartition deletes every row of a record. The sentinel goes with the last transaction.
func (h trackingStore) deletePartition(ctx context.Context, key string, s state) error {
	for {
		writes, err := h.removals(ctx, key, partitionFilter(key))
		if err != nil {
			return err
		}
		s.Base = ids.New()
		sentinel := s.progress(key)
		isLast := len(writes) < writesBesideSentinel
		if isLast {
			sentinel.Action = aztables.TransactionTypeDelete
		}
		s.ETag, err = h.history.transact(ctx, append([]write{sentinel}, writes...))
		if err != nil || isLast {
			return asConflict(err)
		}
	}
}

// removals returns the writes that delete the rows that match a filter, or as many as fit beside the sentinel.
func (h trackingStore) removals(ctx context.Context, key, filter string) ([]write, error) {
	var writes []write
	for row, err := range h.history.scan(ctx, query{filter: filter, columns: keyColumns, top: transactionWrites}) {
		if err != nil {
			return nil, err
		}
		if row.rowKey() == sentinelKey {
			continue
		}
		writes = append(writes, remove(key, row.rowKey()))
		if len(writes) == writesBesideSentinel {
			break
		}
	}
	return writes, nil
}
