package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/sqlstore"
	"github.com/taskhub-go/durable/tracking"
)

type leases struct{ *db }

func (d leases) List(ctx context.Context) ([]storage.Lease, error) {
	docs, err := d.readDocuments(ctx, leaseKind)
	if err != nil {
		return nil, err
	}
	all := make([]storage.Lease, len(docs))
	for i, doc := range docs {
		all[i].Partition = int(doc.partition)
		all[i].Revision = tracking.Revision(sqlstore.FormatNumber(doc.revision))
		if err := json.Unmarshal(doc.body, &all[i]); err != nil {
			return nil, sqlstore.Corrupt("lease", err)
		}
	}
	return all, nil
}

func (d leases) Swap(ctx context.Context, rows ...storage.Lease) error {
	docs := make([]document, len(rows))
	for i, lease := range rows {
		body, err := json.Marshal(lease)
		if err != nil {
			return err
		}
		revision := sqlstore.ParseNumber(string(lease.Revision))
		docs[i] = document{partition: int32(lease.Partition), revision: revision, body: body}
	}
	return d.swapDocuments(ctx, leaseKind, docs...)
}

// timedLeaseTable gives the server's time.
type timedLeaseTable struct{ *db }

func (d timedLeaseTable) All(ctx context.Context) ([]storage.TimedLeaseRow, time.Time, error) {
	docs, err := d.readDocuments(ctx, append([]string{string(storage.AppLease)}, partitionLeaseKinds...)...)
	if err != nil {
		return nil, time.Time{}, err
	}
	var all []storage.TimedLeaseRow
	for _, doc := range docs {
		if doc.revision == 0 {
			continue // The lease was never taken.
		}
		row, err := timedLeaseIn(doc)
		if err != nil {
			return nil, time.Time{}, err
		}
		all = append(all, row)
	}
	return all, docs[0].readAt.UTC(), nil
}

func timedLeaseIn(doc document) (storage.TimedLeaseRow, error) {
	var row storage.TimedLeaseRow
	row.Kind = storage.LeaseKind(doc.kind)
	row.Partition = int(doc.partition)
	err := json.Unmarshal(doc.body, &row)
	return row, sqlstore.Corrupt("lease", err)
}

// Update reads and writes in two transactions, so that it holds no lock in between. It begins again if another process
// has written the row meanwhile.
func (d timedLeaseTable) Update(
	ctx context.Context, kind storage.LeaseKind, partition int, change storage.TimedLeaseChange,
) error {
	for {
		docs, err := d.readDocuments(ctx, string(kind))
		if err != nil {
			return err
		}
		doc := docs[partition]
		row, err := timedLeaseIn(doc)
		if err != nil {
			return err
		}
		if err := change(&row, doc.readAt.UTC()); err != nil {
			return err
		}
		doc.body, err = json.Marshal(row)
		if err != nil {
			return err
		}
		if err := d.swapDocuments(ctx, doc.kind, doc); !errors.Is(err, tracking.ErrConflict) {
			return err
		}
	}
}
