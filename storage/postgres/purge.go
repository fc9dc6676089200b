package postgres

import (
	"context"
	"fmt"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
)

// purgeBatch is how many instances one transaction removes.
const purgeBatch = 500

// The parameters of purgeSQL are the IDs, their revisions, and for each range of blobs its instance and its two ends.
// The %s is the locking clause. The last condition on messages only says that they are delayed, in a form for
// which the planner cannot use the index of the queues.
const purgeSQL = `WITH locked AS MATERIALIZED (
		SELECT id, position FROM unnest($1::bytea[], $2::bigint[]) WITH ORDINALITY AS wanted (id, revision, position)
		WHERE EXISTS (SELECT FROM $hub.instances i WHERE i.id = wanted.id AND i.revision = wanted.revision %s)),
	instances AS (DELETE FROM $hub.instances WHERE id = ANY (ARRAY(SELECT id FROM locked))),
	history AS (DELETE FROM $hub.history WHERE instance = ANY (ARRAY(SELECT id FROM locked))),
	seen AS (DELETE FROM $hub.seen WHERE instance = ANY (ARRAY(SELECT id FROM locked))),
	delayed AS (
		DELETE FROM $hub.messages
		WHERE instance = ANY (ARRAY(SELECT id FROM locked)) AND instance <> '' AND (due > 'epoch' OR waited)
			AND due - 'epoch' > interval '0'),
	blobs AS (
		DELETE FROM $hub.blobs b USING unnest($3::bigint[], $4::bytea[], $5::bytea[]) AS garbage (position, first, last)
		WHERE b.name BETWEEN first AND last AND garbage.position = ANY (ARRAY(SELECT position FROM locked)))
	SELECT position FROM locked ORDER BY position`

// purgeResultsSQL is a statement of its own, so that it sees a result that was committed while the purge waited for its
// lock. It also removes the work item of each result. Without its result, that activity could otherwise run again.
const purgeResultsSQL = `WITH results AS (
		DELETE FROM $hub.results r WHERE instance = ANY ($1::bytea[])
			AND NOT EXISTS (SELECT FROM $hub.instances i WHERE i.id = ANY (ARRAY[r.instance]))
		RETURNING item)
	DELETE FROM $hub.messages WHERE key = ANY (ARRAY(SELECT item FROM results))`

func (d instances) Purge(ctx context.Context, all []storage.Removal) ([]bool, error) {
	// A purge of many leaves out an instance that another transaction has locked, and so does not wait with the rest.
	lock := "FOR UPDATE SKIP LOCKED"
	if len(all) == 1 {
		lock = "FOR UPDATE"
	}
	removed := make([]bool, len(all))
	for from := 0; from < len(all); from += purgeBatch {
		to := min(from+purgeBatch, len(all))
		if err := d.removeBatch(ctx, lock, all[from:to], removed[from:to]); err != nil {
			return removed, err
		}
	}
	return removed, nil
}

// removeBatch removes instances in one transaction, and notes in removed which of them had their revisions.
func (d *db) removeBatch(ctx context.Context, lock string, batch []storage.Removal, removed []bool) error {
	var instanceIDs, firstBlobs, lastBlobs [][]byte
	var revisions, blobOwners []int64
	for i, r := range batch {
		instanceIDs = append(instanceIDs, []byte(r.Instance))
		revisions = append(revisions, parseRevision(r.Revision).number)
		for _, entry := range r.Blobs {
			first, last := sqlstore.GarbageRange(entry)
			blobOwners = append(blobOwners, int64(i+1))
			firstBlobs = append(firstBlobs, []byte(first))
			lastBlobs = append(lastBlobs, []byte(last))
		}
	}

	var positions []int
	purge := query(fmt.Sprintf(purgeSQL, lock), instanceIDs, revisions, blobOwners, firstBlobs, lastBlobs)
	err := d.run(ctx, writing.large(),
		into(&positions, purge, oneColumn), query(purgeResultsSQL, instanceIDs))
	if err != nil {
		return err
	}
	counted := map[string]bool{} // An instance that is named twice is removed once.
	for _, position := range positions {
		id := batch[position-1].Instance
		removed[position-1] = !counted[id]
		counted[id] = true
	}
	return nil
}
