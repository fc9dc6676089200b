package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// identity is what a hub of ours records of itself, on every partition's row.
//
//json:label azure/identity
type identity struct {
	Format         int       `json:"format"`
	ID             string    `json:"id"` // A hub that is deleted and created again gets a new ID.
	Name           string    `json:"name"`
	CreatedAt      time.Time `json:"createdAt"`
	CustomTracking bool      `json:"customTracking,omitzero"`
	// CopiesDelayed says that the hub's creator, and every worker since, has kept copies of the delayed messages.
	// A release that keeps none drops the field from the rows that it writes.
	CopiesDelayed bool `json:"copiesDelayed,omitzero"`
	// Fence is the text of the hub's fence, if it has one.
	Fence string `json:"fence,omitzero"`
}

// discover reads what the hub is from the partitions table. Without that table it reads the blob that the framework's
// blob-lease managers write in its place.
func (h *hub) discover(ctx context.Context, name string) error {
	began := time.Now()
	rows, err := h.partitionRows(ctx)
	h.lacksPartitionsTable = errors.Is(err, storage.ErrNoHub)
	if h.lacksPartitionsTable {
		h.info, err = h.readInfoBlob(ctx)
		return err
	}
	if err != nil {
		return err
	}
	h.identity, err = identityOf(rows)
	if err != nil {
		return err
	}
	if err := h.noteFence(h.identity, began); err != nil {
		return err
	}
	h.info = storage.Info{
		Name:           cmp.Or(h.identity.Name, name),
		Partitions:     len(rows),
		CustomTracking: h.identity.CustomTracking,
		CreatedAt:      h.identity.CreatedAt,
	}
	return nil
}

func (h *hub) partitionRows(ctx context.Context) ([]tableRow, error) {
	rows, err := h.partitions.all(withoutFenceCheck(ctx), query{})
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, storage.ErrNoHub // The hub's creator has not finished.
	}
	return rows, nil
}

// identityOf decodes the first identity in the rows. It returns the zero identity if they have none.
func identityOf(rows []tableRow) (identity, error) {
	first := slices.IndexFunc(rows, func(row tableRow) bool { return row.has(extraColumn) })
	if first < 0 {
		return identity{}, nil
	}
	var id identity
	err := json.Unmarshal([]byte(rows[first].text(extraColumn)), &id)
	if err != nil || id.Format > storage.LatestFormat {
		const cause = "the hub is not of format %d or earlier, so a newer release has written it"
		return identity{}, &storage.FormatError{Cause: fmt.Sprintf(cause, storage.LatestFormat)}
	}
	differs := func(row tableRow) bool { return row.text(extraColumn) != rows[first].text(extraColumn) }
	id.CopiesDelayed = id.CopiesDelayed && !slices.ContainsFunc(rows, differs)
	return id, nil
}

const infoBlob = "taskhub.json"

// hubBlob is the content of infoBlob.
//
//json:label azure/hub-blob
type hubBlob struct {
	TaskHubName    string
	CreatedAt      string
	PartitionCount int
}

func (h *hub) readInfoBlob(ctx context.Context) (storage.Info, error) {
	data, err := download(ctx, h.container(blobLeases), infoBlob)
	if errors.Is(err, storage.ErrNoBlob) {
		return storage.Info{}, storage.ErrNoHub
	}
	if err != nil {
		return storage.Info{}, err
	}
	var stored hubBlob
	err = json.Unmarshal(data, &stored)
	// The rows of all partitions must fit in the one transaction that creates them.
	if err != nil || stored.PartitionCount < 1 || stored.PartitionCount >= transactionWrites {
		return storage.Info{}, fmt.Errorf("blob taskhub.json in container %s gives no partition count; repair it",
			h.name+blobLeases)
	}
	createdAt, _ := parseTime(stored.CreatedAt) // A hub works without this time.
	return storage.Info{
		Name:       cmp.Or(stored.TaskHubName, h.name),
		Partitions: stored.PartitionCount,
		CreatedAt:  createdAt,
	}, nil
}
