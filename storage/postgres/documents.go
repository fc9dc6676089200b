package postgres

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/tracking"
)

// A document is a small row of JSON that is replaced under its revision. Each lease is one, and so is the board. A
// timed lease has the name of its storage.LeaseKind as its kind.
const (
	leaseKind = "table"
	boardKind = "board"
)

var partitionLeaseKinds = []string{
	string(storage.LegacyLease), string(storage.IntentLease), string(storage.OwnershipLease),
}

type document struct {
	kind      string
	partition int32
	// revision is zero until the first write.
	revision int64
	body     []byte
	// readAt is the server's time.
	readAt time.Time
}

func (d *db) readDocuments(ctx context.Context, kinds ...string) ([]document, error) {
	const sql = `SELECT kind, partition, revision, body, statement_timestamp() FROM $hub.documents
		WHERE kind = ANY ($1::text[]) ORDER BY kind, partition`
	all, err := collect(ctx, d, reading.onReserved(), query(sql, kinds), func(doc *document) []any {
		return []any{&doc.kind, &doc.partition, &doc.revision, &doc.body, &doc.readAt}
	})
	if err == nil && len(all) == 0 {
		return nil, fmt.Errorf("%w: the table %s.documents has lost its rows", tracking.ErrCorrupt, d.schema)
	}
	return all, err
}

const swapSQL = `WITH unchanged AS MATERIALIZED (
		SELECT partition, body FROM unnest($2::int[], $3::bigint[], $4::bytea[]) AS new (partition, revision, body)
		WHERE EXISTS (SELECT FROM $hub.documents d
			WHERE kind = $1::text AND d.partition = new.partition AND d.revision = new.revision FOR UPDATE))
	UPDATE $hub.documents d SET body = unchanged.body, revision = $5::bigint FROM unchanged
	WHERE kind = $1::text AND d.partition = unchanged.partition
		AND (SELECT count(*) FROM unchanged) = cardinality($2::int[])
	RETURNING d.partition`

// swapDocuments replaces all of some documents of one kind, or fails with tracking.ErrConflict.
func (d *db) swapDocuments(ctx context.Context, kind string, docs ...document) error {
	// Every swap locks its rows in the same order.
	slices.SortFunc(docs, func(a, b document) int { return cmp.Compare(a.partition, b.partition) })
	var partitions []int32
	var revisions []int64
	var bodies [][]byte
	for _, doc := range docs {
		partitions = append(partitions, doc.partition)
		revisions = append(revisions, doc.revision)
		bodies = append(bodies, doc.body)
	}
	swap := query(swapSQL, kind, partitions, revisions, bodies, newRevision())
	swapped, err := collect[int](ctx, d, writing.onReserved(), swap, oneColumn)
	if err == nil && len(swapped) < len(docs) {
		return tracking.ErrConflict
	}
	return err
}

type board struct{ *db }

func (d board) Read(ctx context.Context) ([]byte, tracking.Revision, error) {
	docs, err := d.readDocuments(ctx, boardKind)
	if err != nil || docs[0].revision == 0 {
		return nil, "", err
	}
	return docs[0].body, tracking.Revision(sqlstore.FormatNumber(docs[0].revision)), nil
}

func (d board) Write(ctx context.Context, data []byte, v tracking.Revision) error {
	return d.swapDocuments(ctx, boardKind, document{revision: sqlstore.ParseNumber(string(v)), body: data})
}
