package azure

import (
	"context"
	"errors"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// board is the document of the maintenance jobs. It is a blob in the app lease's container, which every hub with
// workers has.
type board struct{ *hub }

func (h board) blob() *blockblob.Client {
	return h.container(appLease).NewBlockBlobClient("maintenance.json")
}

func (h board) Read(ctx context.Context) ([]byte, tracking.Revision, error) {
	data, resp, err := fetchBlob(withShortTries(ctx), h.blob().BlobClient())
	if errors.Is(err, storage.ErrNoBlob) {
		return nil, "", nil
	}
	return data, revisionOf(resp.ETag), err
}

func (h board) Write(ctx context.Context, data []byte, v tracking.Revision) error {
	return h.writeInContainer(ctx, h.createAppLease, func() error {
		_, err := h.blob().Upload(withShortTries(ctx), reader(data), uploadOver(v))
		return asLeaseConflict(err)
	})
}
