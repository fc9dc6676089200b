package azure

import (
	"context"
	"errors"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// board is a blob beside the app lease's, in a container that every hub with workers has.
type board struct{ *hub }

func (h board) blob() *blockblob.Client {
	return h.container(appLease).NewBlockBlobClient("maintenance.json")
}

func (h board) Read(ctx context.Context) ([]byte, tracking.Revision, error) {
	data, resp, err := fetchBlob(renewing(ctx), h.blob().BlobClient())
	if errors.Is(err, storage.ErrNoBlob) {
		return nil, "", nil
	}
	return data, etagVersion(resp.ETag), err
}

func (h board) Write(ctx context.Context, data []byte, v tracking.Revision) error {
	upload := func() error {
		_, err := h.blob().Upload(renewing(ctx), reader(data), &blockblob.UploadOptions{
			AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: ifMatch(v)},
		})
		return lost(err)
	}
	if err := upload(); !hasCode(err, "ContainerNotFound") {
		return err
	}
	if _, err := leases(h).List(ctx); err != nil {
		return err // a deleted hub must stay so
	}
	if err := h.createAppLease(ctx); err != nil {
		return err
	}
	return upload()
}
