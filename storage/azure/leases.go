package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// leases is the partitions table.
type leases struct{ *hub }

func (h leases) List(ctx context.Context) ([]storage.Lease, error) {
	list, err := h.list(renewing(ctx))
	if errors.Is(err, storage.ErrNoHub) {
		h.ended.CompareAndSwap(nil, &storage.ErrNoHub)
	}
	return list, err
}

func (h leases) list(ctx context.Context) ([]storage.Lease, error) {
	list := make([]storage.Lease, h.info.Partitions)
	for p := range list {
		list[p].Partition = p
	}
	rows, err := h.partitionRows(ctx)
	if h.tableless && errors.Is(err, storage.ErrNoHub) {
		_, err = h.readInfoBlob(ctx)
		return list, err
	} else if err != nil {
		return nil, err
	}
	id, err := identityOf(rows)
	if err != nil {
		return nil, err
	}
	// The framework's workers drop our column, so only another identity shows another hub.
	if len(rows) != len(list) || (id.ID != "" && id.ID != h.identity.ID) {
		return nil, fmt.Errorf("%w any more; the one that now has its name is another", storage.ErrNoHub)
	}
	for p, row := range rows {
		if want := h.queueName(storage.Queue(p)); row.rowKey() != want {
			return nil, fmt.Errorf("the partitions table has row %.70q in place of %q; repair it", row.rowKey(), want)
		}
		list[p] = storage.Lease{
			Partition: p, Revision: tracking.Revision(row.etag()),
			Owner: row.text("CurrentOwner"), App: row.text("App"), NextOwner: row.text("NextOwner"), Draining: column[bool](row, "IsDraining"),
			Since: row.time("OwnedSince"), Renewed: row.time("LastRenewal"), Expires: row.time("ExpiresAt"),
		}
	}
	return list, nil
}

func (h leases) Swap(ctx context.Context, rows ...storage.Lease) error {
	writes := make([]write, len(rows))
	for i, l := range rows {
		if l.Revision == "" && h.tableless {
			// The table is made only now, so that a client leaves such a hub as it is.
			return cmp.Or(h.createPartitions(ctx, h.info.Partitions, h.identity), tracking.ErrConflict)
		}
		writes[i] = write{aztables.TransactionTypeUpdateReplace, h.leaseRow(l, h.identity), string(l.Revision)}
		writes[i].Row.setText("PartitionKey", emptyKey)
	}
	_, err := h.partitions.transact(renewing(ctx), writes)
	return asConflict(err)
}

func (h *hub) leaseRow(l storage.Lease, id identity) tableRow {
	row := newRow("", h.queueName(storage.Queue(l.Partition)))
	row["IsDraining"] = encode(l.Draining)
	for name, worker := range map[string]string{"CurrentOwner": l.Owner, "NextOwner": l.NextOwner, "App": l.App} {
		if worker != "" {
			row.setText(name, worker)
		}
	}
	row.setTime("OwnedSince", l.Since)
	row.setTime("LastRenewal", l.Renewed)
	row.setTime("ExpiresAt", l.Expires)
	if id.ID != "" {
		row.setText(extraColumn, string(encode(id)))
	}
	return row
}
