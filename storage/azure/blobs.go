package azure

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// blobs is the container of large messages, which is created on first use.
type blobs struct{ *hub }

const (
	// maxBlob bounds a blob, and what a journal expands to.
	maxBlob int64 = limit.JSONGrowth * limit.HistoryBytes
	// maxColumn bounds what any other compressed text of a row expands to.
	maxColumn int64 = limit.JSONGrowth * limit.PayloadBytes
)

func (h blobs) Put(ctx context.Context, b storage.Blob) error {
	return h.writeInContainer(ctx, h.createLargeContainer, func() error {
		_, err := h.largeContainer.NewBlockBlobClient(b.Name).Upload(ctx, reader(b.Data), nil)
		return safeError(err)
	})
}

// writeInContainer calls upload. If the container is missing, it calls create and then upload again.
func (h *hub) writeInContainer(ctx context.Context, create func(context.Context) error, upload func() error) error {
	err := upload()
	if !hasCode(err, "ContainerNotFound") {
		return err
	}
	// Listing the leases fails if the hub has been deleted, and no part of such a hub may come back.
	if _, err := (leases{h}).List(ctx); err != nil {
		return err
	}
	if err := create(ctx); err != nil {
		return err
	}
	return upload()
}

func (h blobs) Get(ctx context.Context, name string) ([]byte, error) {
	if leavesContainer(name) {
		return nil, fmt.Errorf("%w: the name leads out of the hub's container", tracking.ErrCorrupt)
	}
	return download(ctx, h.largeContainer, name)
}

// Delete also removes an empty folder of that name, and leaves any other folder.
func (h blobs) Delete(ctx context.Context, name string) error {
	if leavesContainer(name) {
		return nil
	}
	_, err := h.largeContainer.NewBlobClient(name).Delete(ctx, nil)
	return ignoreCodes(err, slices.Concat(noBlobCodes, folderRefusalCodes)...)
}

// leavesContainer reports whether a name from stored data could resolve to another container.
func leavesContainer(name string) bool {
	segments := strings.FieldsFunc(name, func(r rune) bool { return r == '/' || r == '\\' })
	return slices.Contains(segments, "..")
}

// List leaves out folders; see folders.go.
func (h blobs) List(ctx context.Context, prefix, token string, size int) ([]storage.BlobInfo, string, error) {
	items, next, err := listPage(ctx, h.largeContainer, prefix, token, size)
	var found []storage.BlobInfo
	for _, item := range slices.DeleteFunc(items, isFolder) {
		properties := orZero(item.Properties)
		found = append(found, storage.BlobInfo{Name: *item.Name, Written: orZero(properties.LastModified)})
	}
	return found, next, err
}

// listPage returns blobs and folders. A container that is missing has none.
func listPage(
	ctx context.Context, c *container.Client, prefix, token string, size int,
) (items []*container.BlobItem, next string, _ error) {
	pager := c.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{
		Include:    container.ListBlobsInclude{Metadata: true},
		Prefix:     unlessZero(prefix),
		Marker:     unlessZero(token),
		MaxResults: new(int32(size)),
	})
	page, err := pager.NextPage(ctx)
	if err != nil {
		return nil, "", ignoreCodes(err, noContainerCodes...)
	}
	return orZero(page.Segment).BlobItems, orZero(page.NextMarker), nil
}

// blobReader returns the expanded text of a compressed blob.
type blobReader func(name string) ([]byte, error)

func (h *hub) blobReader(ctx context.Context) blobReader {
	return func(name string) ([]byte, error) { return storage.ReadBlob(ctx, blobs{h}, name, maxColumn) }
}

func (h *hub) putBlobs(ctx context.Context, list []storage.Blob) error {
	return inParallel(ctx, list, func(_ int, b storage.Blob) error { return blobs{h}.Put(ctx, b) })
}

// blobFolder is where an incarnation's blobs are. The engine's purge removes the whole folder.
func blobFolder(id string, in tracking.Instance) string {
	return storage.BlobPrefix(history.Address{InstanceID: id, Incarnation: in.Incarnation})
}

// blobURL returns the address that a status row gives for a blob. The container's URL ends in a slash.
func blobURL(containerURL, name string) string {
	segments := strings.Split(name, "/")
	for i, s := range segments {
		segments[i] = strings.ReplaceAll(url.QueryEscape(s), "+", "%20")
	}
	return containerURL + strings.Join(segments, "/")
}

// blobAt is the inverse of blobURL. It ignores the host, since an account has many addresses. That is safe, because
// the name is only ever looked for in the hub's own container.
func blobAt(containerURL, address string) (name string, ok bool) {
	u, ok := parseEndpoint(address)
	if !ok {
		return "", false
	}
	_, name, _ = strings.Cut(u.Path, "/"+path.Base(containerURL)+"/")
	return name, name != ""
}

func reader(data []byte) io.ReadSeekCloser { return streaming.NopCloser(bytes.NewReader(data)) }

func download(ctx context.Context, c *container.Client, name string) ([]byte, error) {
	data, _, err := fetchBlob(ctx, c.NewBlobClient(name))
	return data, err
}

// fetchBlob reads a blob in one request, since the SDK's other ways to download can mix two versions of it.
func fetchBlob(ctx context.Context, b *blob.Client) ([]byte, blob.DownloadStreamResponse, error) {
	resp, err := b.DownloadStream(ctx, nil)
	err = safeError(err)
	if hasCode(err, noBlobCodes...) {
		return nil, resp, storage.ErrNoBlob
	}
	if err != nil {
		return nil, resp, err
	}
	defer resp.Body.Close()
	if hasFolderMark(resp.Metadata) {
		return nil, resp, storage.ErrNoBlob
	}
	if orZero(resp.ContentLength) > maxBlob {
		return nil, resp, fmt.Errorf("%w: it has more than %d bytes", tracking.ErrCorrupt, maxBlob)
	}
	data, err := io.ReadAll(resp.Body)
	return data, resp, safeError(err)
}

// revisionOf drops the quotes that a blob's ETag has in a header and lacks in a listing.
func revisionOf(etag *azcore.ETag) tracking.Revision {
	return tracking.Revision(strings.Trim(string(orZero(etag)), `"`))
}

// ifRevision is the condition that a blob has this revision. A missing blob has the empty one.
func ifRevision(v tracking.Revision) *blob.ModifiedAccessConditions {
	if v == "" {
		return &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}
	}
	return &blob.ModifiedAccessConditions{IfMatch: new(azcore.ETag(`"` + v + `"`))}
}

// uploadOver makes an upload fail unless the blob has this revision.
func uploadOver(v tracking.Revision) *blockblob.UploadOptions {
	return &blockblob.UploadOptions{AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: ifRevision(v)}}
}

func uploadIfMissing() *blockblob.UploadOptions { return uploadOver("") }
