package azure

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// timedLeases are Azure's own leases. A partition's lease is on a blob, whose content says who holds it. The lease is
// taken before the blob is written, so after a fault the content may lag until the lease runs out.
type timedLeases struct {
	*hub
	cache *leaseCache
}

// leaseCache holds what was last read from each blob, by its name. A pass in which no blob has changed then takes only
// a listing.
type leaseCache struct {
	mu     sync.Mutex
	leases map[string]storage.TimedLease
}

func newLeaseCache() *leaseCache { return &leaseCache{leases: map[string]storage.TimedLease{}} }

func (c *leaseCache) get(blobName string) (storage.TimedLease, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l, ok := c.leases[blobName]
	return l, ok
}

func (c *leaseCache) put(blobName string, l storage.TimedLease) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leases[blobName] = l
}

// leaseBlob is the content of a partition's blob.
//
//json:label azure/lease-blob
type leaseBlob struct {
	PartitionID  string `json:"PartitionId"`
	Owner, Token *string
	Epoch        int64
	Extra        storage.LeaseNote `json:",omitzero"`
}

func (h timedLeases) blobName(l storage.TimedLease) string {
	return string(l.Kind) + "/" + h.queueName(storage.Control(l.Partition))
}

func (h timedLeases) blob(l storage.TimedLease) *blockblob.Client {
	return h.container(blobLeases).NewBlockBlobClient(h.blobName(l))
}

func (h timedLeases) content(l storage.TimedLease) []byte {
	return encode(leaseBlob{
		PartitionID: h.queueName(storage.Control(l.Partition)),
		Owner:       unlessZero(l.Holder),
		Token:       unlessZero(l.Token),
		Epoch:       l.Epoch,
		Extra:       l.Note,
	})
}

func blobLease(b *blockblob.Client, token string) *lease.BlobClient {
	client, _ := lease.NewBlobClient(b, &lease.BlobClientOptions{LeaseID: &token}) // Only making up an ID can fail.
	return client
}

func isLeased(status *lease.StatusType) bool { return orZero(status) == lease.StatusTypeLocked }

func (h timedLeases) Prepare(ctx context.Context, partitions bool) error {
	app, err := h.App(ctx)
	if err != nil {
		return err
	}
	if app.Revision == "" {
		if err := h.createAppLease(ctx); err != nil {
			return err
		}
	}
	if !partitions {
		return nil
	}
	c := h.container(blobLeases)
	if err := createContainer(ctx, c); err != nil {
		return err
	}
	info := hubBlob{
		TaskHubName:    h.info.Name,
		CreatedAt:      formatTime(h.info.CreatedAt),
		PartitionCount: h.info.Partitions,
	}
	return createBlob(ctx, c.NewBlockBlobClient(infoBlob), encode(info))
}

func (h timedLeases) Partitions(ctx context.Context) ([]storage.TimedLease, error) {
	ctx = withShortTries(ctx)
	list, err := h.listBlobs(ctx)
	if err != nil {
		return nil, err
	}
	err = inParallel(ctx, list, func(i int, listed storage.TimedLease) (err error) {
		list[i], err = h.withContent(ctx, listed)
		return err
	})
	return list, err
}

// listBlobs returns the leases that have a blob, with only what a listing says of them.
func (h timedLeases) listBlobs(ctx context.Context) ([]storage.TimedLease, error) {
	possible := map[string]storage.TimedLease{}
	for _, kind := range []storage.LeaseKind{storage.LegacyLease, storage.IntentLease, storage.OwnershipLease} {
		for p := range h.info.Partitions {
			l := storage.TimedLease{Kind: kind, Partition: p}
			possible[h.blobName(l)] = l
		}
	}
	var list []storage.TimedLease
	pager := h.container(blobLeases).NewListBlobsFlatPager(nil)
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, ignoreCodes(err, noContainerCodes...)
		}
		for _, item := range orZero(page.Segment).BlobItems {
			l, isLease := possible[orZero(item.Name)]
			if !isLease {
				continue
			}
			properties := orZero(item.Properties)
			l.Revision = revisionOf(properties.ETag)
			l.Held = isLeased(properties.LeaseStatus)
			list = append(list, l)
		}
	}
	return list, nil
}

// withContent adds to a listed lease what its blob says.
func (h timedLeases) withContent(ctx context.Context, l storage.TimedLease) (storage.TimedLease, error) {
	if cached, ok := h.cache.get(h.blobName(l)); ok && cached.Revision == l.Revision {
		cached.Held = l.Held // A lease begins and ends without changing the blob's revision.
		return cached, nil
	}
	data, resp, err := fetchBlob(ctx, h.blob(l).BlobClient())
	if err != nil {
		return l, err
	}
	var stored leaseBlob
	_ = json.Unmarshal(data, &stored) // Damaged content is replaced once the lease is free.
	l.Revision = revisionOf(resp.ETag)
	l.Held = isLeased(resp.LeaseStatus)
	l.Since = orZero(resp.LastModified).UTC()
	l.Holder = orZero(stored.Owner)
	l.Token = orZero(stored.Token)
	l.Epoch = stored.Epoch
	l.Note = stored.Extra
	h.cache.put(h.blobName(l), l)
	return l, nil
}

func (h timedLeases) Take(ctx context.Context, l storage.TimedLease, holder, token string, d time.Duration) error {
	ctx = withShortTries(ctx)
	if l.Kind == storage.AppLease {
		return h.takeApp(ctx, l, holder, d)
	}
	b := h.blob(l)
	if l.Revision == "" {
		resp, err := b.Upload(ctx, reader(h.content(l)), uploadIfMissing())
		if err != nil {
			return asLeaseConflict(err)
		}
		l.Revision = revisionOf(resp.ETag)
	}
	if err := acquireOrChange(ctx, b, l, token, d); err != nil {
		return err
	}

	l.Holder = holder
	l.Token = token
	l.Epoch++
	if err := h.writeContent(ctx, l, token); err != nil {
		return err
	}
	if !l.Held {
		return nil
	}
	// A lease that has changed hands has only the time that was left of it.
	_, err := blobLease(b, token).AcquireLease(ctx, seconds(d), nil)
	return asLeaseConflict(err)
}

// acquireOrChange gets a blob's lease for a token, provided that the lease is still as l says.
func acquireOrChange(
	ctx context.Context, b *blockblob.Client, l storage.TimedLease, token string, d time.Duration,
) error {
	if !l.Held {
		options := &lease.BlobAcquireOptions{ModifiedAccessConditions: ifRevision(l.Revision)}
		_, err := blobLease(b, token).AcquireLease(ctx, seconds(d), options)
		return asLeaseConflict(err)
	}
	if l.Token == "" {
		return tracking.ErrConflict // The holder has yet to write its token, which a change needs.
	}
	_, err := blobLease(b, l.Token).ChangeLease(ctx, token, nil)
	return asLeaseConflict(err)
}

// writeContent succeeds only while the token holds the lease.
func (h timedLeases) writeContent(ctx context.Context, l storage.TimedLease, token string) error {
	_, err := h.blob(l).Upload(ctx, reader(h.content(l)), &blockblob.UploadOptions{
		AccessConditions: &blob.AccessConditions{LeaseAccessConditions: &blob.LeaseAccessConditions{LeaseID: &token}},
	})
	return asLeaseConflict(err)
}

func (h timedLeases) Renew(ctx context.Context, l storage.TimedLease, _ time.Duration) error {
	ctx = withShortTries(ctx)
	if l.Kind == storage.AppLease {
		_, err := h.appLease(l.Token).RenewLease(ctx, nil)
		return asLeaseConflict(err)
	}
	_, err := blobLease(h.blob(l), l.Token).RenewLease(ctx, nil)
	return asLeaseConflict(err)
}

func (h timedLeases) Release(ctx context.Context, l storage.TimedLease) error {
	ctx = withShortTries(ctx)
	free := l
	free.Holder = ""
	free.Token = ""
	free.Note = storage.LeaseNote{}
	if err := h.writeContent(ctx, free, l.Token); err != nil {
		return err
	}
	_, err := blobLease(h.blob(l), l.Token).ReleaseLease(ctx, nil)
	return asLeaseConflict(err)
}
