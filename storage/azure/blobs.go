package azure

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// blobs is the container of large messages, which is created on first use.
type blobs struct{ *hub }

// maxBlob bounds a blob and a journal, and maxColumn what any other text of a row expands to.
const maxBlob, maxColumn int64 = 7 * limit.HistoryBytes, 7 * limit.PayloadBytes

var ifAbsent = &blockblob.UploadOptions{AccessConditions: &blob.AccessConditions{
	ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)},
}}

func (h blobs) Put(ctx context.Context, b storage.Blob) error {
	upload := func() error {
		_, err := h.largeContainer.NewBlockBlobClient(b.Name).Upload(ctx, reader(b.Data), nil)
		return explain(err)
	}
	if err := upload(); !hasCode(err, "ContainerNotFound") {
		return err
	}
	if _, err := leases(h).List(ctx); err != nil {
		return err // a deleted hub must stay so
	}
	if err := createContainer(ctx, h.largeContainer); hasCode(err, "ContainerBeingDeleted") {
		return fmt.Errorf("container %s is still being deleted with the last hub of this name; try again in a minute", h.name+largeMessages)
	} else if err != nil {
		return err
	}
	return upload()
}

func (h blobs) Get(ctx context.Context, name string) ([]byte, error) {
	if escapes(name) {
		return nil, fmt.Errorf("%w: the name leads out of the hub's container", tracking.ErrCorrupt)
	}
	return download(ctx, h.largeContainer, name)
}

func (h blobs) Delete(ctx context.Context, name string) error {
	if escapes(name) {
		return nil
	}
	_, err := h.largeContainer.NewBlobClient(name).Delete(ctx, nil)
	return allow(err, "BlobNotFound", "ContainerNotFound", "ContainerBeingDeleted")
}

// escapes reports whether a name from stored data could resolve to another container.
func escapes(name string) bool {
	return slices.Contains(strings.FieldsFunc(name, func(r rune) bool { return r == '/' || r == '\\' }), "..")
}

func (h blobs) List(ctx context.Context, prefix, token string, size int) (found []storage.BlobInfo, next string, err error) {
	o := container.ListBlobsFlatOptions{Prefix: unlessZero(prefix), Marker: unlessZero(token), MaxResults: new(int32(size))}
	page, err := h.largeContainer.NewListBlobsFlatPager(&o).NextPage(ctx)
	if err != nil {
		return nil, "", allow(err, "ContainerNotFound", "ContainerBeingDeleted")
	}
	for _, item := range orZero(page.Segment).BlobItems {
		found = append(found, storage.BlobInfo{Name: *item.Name, Written: orZero(orZero(item.Properties).LastModified)})
	}
	return found, orZero(page.NextMarker), nil
}

func reader(data []byte) io.ReadSeekCloser { return streaming.NopCloser(bytes.NewReader(data)) }

func download(ctx context.Context, c *container.Client, name string) ([]byte, error) {
	data, _, err := fetchBlob(ctx, c.NewBlobClient(name))
	return data, err
}

// fetchBlob streams, since the SDK's other ways can mix two versions of a blob.
func fetchBlob(ctx context.Context, b *blob.Client) ([]byte, blob.DownloadStreamResponse, error) {
	resp, err := b.DownloadStream(ctx, nil)
	if err = explain(err); hasCode(err, "BlobNotFound", "ContainerNotFound", "ContainerBeingDeleted") {
		return nil, resp, storage.ErrNoBlob
	} else if err != nil {
		return nil, resp, err
	}
	defer resp.Body.Close()
	if orZero(resp.ContentLength) > maxBlob {
		return nil, resp, fmt.Errorf("%w: it has more than %d bytes", tracking.ErrCorrupt, maxBlob)
	}
	data, err := io.ReadAll(resp.Body)
	return data, resp, explain(err)
}

// fetch returns the text of a compressed blob.
type fetch func(name string) ([]byte, error)

func (h *hub) fetcher(ctx context.Context) fetch {
	return func(name string) ([]byte, error) { return storage.ReadBlob(ctx, blobs{h}, name, maxColumn) }
}

func (h *hub) upload(ctx context.Context, list []storage.Blob) error {
	return each(ctx, list, func(ctx context.Context, _ int, b storage.Blob) error { return blobs{h}.Put(ctx, b) })
}

// blobURL returns the address that a status row gives for a blob in the container at base.
func blobURL(base, name string) string {
	segments := strings.Split(name, "/")
	for i, s := range segments {
		segments[i] = strings.ReplaceAll(url.QueryEscape(s), "+", "%20")
	}
	return base + strings.Join(segments, "/")
}

// blobAt is the inverse of blobURL. It goes by the container's name alone, since an
// account has many addresses, and what it returns is only ever looked for in our own.
func blobAt(base, address string) (name string, ok bool) {
	u, ok := parseEndpoint(address)
	if !ok {
		return "", false
	}
	_, name, ok = strings.Cut(u.Path, base[strings.LastIndex(base[:len(base)-1], "/"):])
	return name, ok && name != ""
}
