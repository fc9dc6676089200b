package azure

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// leases is the partitions table, which has a row for each control queue.
type leases struct{ *hub }

// List also notices that the hub has been deleted, or replaced by another of its name.
func (h leases) List(ctx context.Context) ([]storage.Lease, error) {
	began := time.Now()
	list, id, err := h.list(withShortTries(ctx))
	if errors.Is(err, storage.ErrNoHub) {
		h.markDeleted()
	}
	if err != nil {
		return nil, err
	}
	return list, h.noteFence(id, began)
}

// list also returns the identity that the rows have.
func (h leases) list(ctx context.Context) ([]storage.Lease, identity, error) {
	rows, err := h.partitionRows(ctx)
	if h.lacksPartitionsTable && errors.Is(err, storage.ErrNoHub) {
		_, err = h.readInfoBlob(withoutFenceCheck(ctx)) // Such a hub exists for as long as its blob does.
		return h.unownedLeases(), identity{}, err
	}
	if err != nil {
		return nil, identity{}, err
	}
	id, err := identityOf(rows)
	if err != nil {
		return nil, identity{}, err
	}
	list, err := h.leasesOf(rows, id)
	return list, id, err
}

func (h leases) leasesOf(rows []tableRow, id identity) ([]storage.Lease, error) {
	// The framework's workers drop our column, so a missing identity does not show another hub.
	hasOtherIdentity := id.ID != "" && id.ID != h.identity.ID
	if len(rows) != h.info.Partitions || hasOtherIdentity {
		return nil, fmt.Errorf("%w any more; the one that now has its name is another", storage.ErrNoHub)
	}

	if id.Format == storage.LatestFormat {
		h.formatRaised.Store(true)
	}
	if !id.CopiesDelayed {
		h.mayLackCopies.Store(true)
	}
	list := make([]storage.Lease, len(rows))
	for p, row := range rows {
		if want := h.queueName(storage.Control(p)); row.rowKey() != want {
			return nil, fmt.Errorf("the partitions table has row %.70q in place of %q; repair it", row.rowKey(), want)
		}
		list[p] = leaseOf(p, row)
	}
	return list, nil
}

func (h leases) unownedLeases() []storage.Lease {
	list := make([]storage.Lease, h.info.Partitions)
	for p := range list {
		list[p].Partition = p
	}
	return list
}

func (h leases) Swap(ctx context.Context, list ...storage.Lease) error {
	id := h.identity
	if h.formatRaised.Load() {
		id.Format = storage.LatestFormat
	}
	return h.swap(ctx, list, id)
}

func (h leases) swap(ctx context.Context, list []storage.Lease, id identity) error {
	id.CopiesDelayed = id.CopiesDelayed && !h.mayLackCopies.Load()
	writes := make([]write, len(list))
	for i, l := range list {
		if l.Revision == "" && h.lacksPartitionsTable {
			// The table is made only now, so that a mere client leaves such a hub as it is.
			if err := h.createPartitions(ctx, h.info.Partitions, h.identity); err != nil {
				return err
			}
			return tracking.ErrConflict // The caller must read the new rows' revisions.
		}
		row := h.leaseRow(l, id)
		row.setText("PartitionKey", emptyKey)
		writes[i] = write{Action: aztables.TransactionTypeUpdateReplace, Row: row, etag: string(l.Revision)}
	}
	_, err := h.partitions.transact(withShortTries(ctx), writes)
	return asConflict(err)
}

func (h *hub) leaseRow(l storage.Lease, id identity) tableRow {
	row := newRow("", h.queueName(storage.Control(l.Partition)))
	row["IsDraining"] = encode(l.Draining)
	for name, text := range map[string]string{"CurrentOwner": l.Owner, "NextOwner": l.NextOwner, "App": l.App} {
		if text != "" {
			row.setText(name, text)
		}
	}
	row.setTime("OwnedSince", l.Since)
	row.setTime("LastRenewal", l.Renewed)
	row.setTime("ExpiresAt", l.Expires)
	if l.Format != 0 {
		row["OwnerFormat"] = encode(l.Format)
	}
	if id.Format != 0 {
		row.setText(extraColumn, string(encode(id)))
	}
	return row
}

// leaseOf is the inverse of leaseRow.
func leaseOf(partition int, row tableRow) storage.Lease {
	return storage.Lease{
		Partition: partition,
		Revision:  tracking.Revision(row.etag()),
		Owner:     row.text("CurrentOwner"),
		NextOwner: row.text("NextOwner"),
		App:       row.text("App"),
		Format:    column[int](row, "OwnerFormat"),
		Draining:  column[bool](row, "IsDraining"),
		Since:     row.time("OwnedSince"),
		Renewed:   row.time("LastRenewal"),
		Expires:   row.time("ExpiresAt"),
	}
}
