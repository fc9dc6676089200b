package azure

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// timedLeases are Azure's own leases: a partition's is on a blob that says who holds it.
// The lease is taken first, so after a fault the blob may lag until the lease runs out.
type timedLeases struct {
	*hub
	// known holds the last storage.TimedLease read from each blob, so that a listing is all that a quiet pass takes.
	known *sync.Map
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

func (h timedLeases) blobName(s storage.TimedLease) string {
	return string(s.Kind) + "/" + h.queueName(storage.Queue(s.Partition))
}

func (h timedLeases) blob(s storage.TimedLease) *blockblob.Client {
	return h.container(blobLeases).NewBlockBlobClient(h.blobName(s))
}

func (h timedLeases) content(s storage.TimedLease) []byte {
	return encode(leaseBlob{h.queueName(storage.Queue(s.Partition)), unlessZero(s.Holder), unlessZero(s.Token), s.Epoch, s.Note})
}

func (h timedLeases) Prepare(ctx context.Context, partitions bool) error {
	app, err := h.App(ctx)
	if err == nil && app.Revision == "" {
		err = h.createAppLease(ctx)
	}
	if err != nil || !partitions {
		return err
	}
	c := h.container(blobLeases)
	if err := createContainer(ctx, c); err != nil {
		return err
	}
	return createBlob(ctx, c.NewBlockBlobClient(infoBlob), encode(hubBlob{h.info.Name, formatTime(h.info.CreatedAt), h.info.Partitions}))
}

func (h timedLeases) Partitions(ctx context.Context) (list []storage.TimedLease, _ error) {
	ctx = renewing(ctx)
	named := map[string]storage.TimedLease{}
	for _, kind := range []storage.LeaseKind{storage.LegacyLease, storage.IntentLease, storage.OwnershipLease} {
		for p := range h.info.Partitions {
			s := storage.TimedLease{Kind: kind, Partition: p}
			named[h.blobName(s)] = s
		}
	}
	for pager := h.container(blobLeases).NewListBlobsFlatPager(nil); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, allow(err, "ContainerNotFound", "ContainerBeingDeleted")
		}
		for _, item := range orZero(page.Segment).BlobItems {
			if s, ours := named[orZero(item.Name)]; ours {
				p := orZero(item.Properties)
				s.Revision, s.Held = etagVersion(p.ETag), orZero(p.LeaseStatus) == lease.StatusTypeLocked
				list = append(list, s)
			}
		}
	}
	return list, each(ctx, list, func(ctx context.Context, i int, s storage.TimedLease) (err error) {
		list[i], err = h.describe(ctx, s)
		return err
	})
}

// describe fills in the content of a seat that has been listed.
func (h timedLeases) describe(ctx context.Context, s storage.TimedLease) (storage.TimedLease, error) {
	last, _ := h.known.Load(h.blobName(s))
	if known, ok := last.(storage.TimedLease); ok && known.Revision == s.Revision {
		known.Held = s.Held
		return known, nil
	}
	data, resp, err := fetchBlob(ctx, h.blob(s).BlobClient())
	if err != nil {
		return s, err
	}
	var stored leaseBlob
	_ = json.Unmarshal(data, &stored) // content that is spoilt is replaced once the lease is free
	s.Revision, s.Held, s.Since = etagVersion(resp.ETag), orZero(resp.LeaseStatus) == lease.StatusTypeLocked, orZero(resp.LastModified).UTC()
	s.Holder, s.Token, s.Epoch, s.Note = orZero(stored.Owner), orZero(stored.Token), stored.Epoch, stored.Extra
	h.known.Store(h.blobName(s), s)
	return s, nil
}

func (h timedLeases) Take(ctx context.Context, s storage.TimedLease, holder, token string, d time.Duration) error {
	ctx = renewing(ctx)
	if s.Kind == storage.AppLease {
		return h.takeApp(ctx, s, holder, d)
	}
	b := h.blob(s)
	if s.Revision == "" {
		resp, err := b.Upload(ctx, reader(h.content(s)), ifAbsent)
		if err != nil {
			return lost(err)
		}
		s.Revision = etagVersion(resp.ETag)
	}
	var err error
	switch {
	case s.Held && s.Token == "":
		return tracking.ErrConflict // its taker has yet to write it
	case s.Held:
		_, err = blobLease(b, s.Token).ChangeLease(ctx, token, nil)
	default:
		_, err = blobLease(b, token).AcquireLease(ctx, *seconds(d), &lease.BlobAcquireOptions{ModifiedAccessConditions: ifMatch(s.Revision)})
	}
	if err != nil {
		return lost(err)
	}
	s.Holder, s.Token, s.Epoch = holder, token, s.Epoch+1
	if err := h.rewrite(ctx, s, token); err != nil || !s.Held {
		return err
	}
	_, err = blobLease(b, token).AcquireLease(ctx, *seconds(d), nil) // a change leaves it the time that it had
	return lost(err)
}

func (h timedLeases) rewrite(ctx context.Context, s storage.TimedLease, token string) error {
	_, err := h.blob(s).Upload(ctx, reader(h.content(s)), &blockblob.UploadOptions{
		AccessConditions: &blob.AccessConditions{LeaseAccessConditions: &blob.LeaseAccessConditions{LeaseID: &token}},
	})
	return lost(err)
}

func (h timedLeases) Renew(ctx context.Context, s storage.TimedLease, _ time.Duration) (err error) {
	ctx = renewing(ctx)
	if s.Kind == storage.AppLease {
		_, err = h.appLease(s.Token).RenewLease(ctx, nil)
	} else {
		_, err = blobLease(h.blob(s), s.Token).RenewLease(ctx, nil)
	}
	return lost(err)
}

func (h timedLeases) Release(ctx context.Context, s storage.TimedLease) error {
	ctx, token := renewing(ctx), s.Token
	s.Holder, s.Token, s.Note = "", "", storage.LeaseNote{}
	if err := h.rewrite(ctx, s, token); err != nil {
		return err
	}
	_, err := blobLease(h.blob(s), token).ReleaseLease(ctx, nil)
	return lost(err)
}

func blobLease(b *blockblob.Client, token string) *lease.BlobClient {
	c, _ := lease.NewBlobClient(b, &lease.BlobClientOptions{LeaseID: &token}) // only making up an ID can fail
	return c
}

// lost explains an error, and marks those that say a lease or blob is not as expected.
func lost(err error) error {
	err = explain(err)
	r, ok := errors.AsType[*refusal](err)
	if ok && !r.beingDeleted() && (r.status == http.StatusConflict || r.status == http.StatusPreconditionFailed || r.code == "BlobNotFound") {
		return fmt.Errorf("%w: %w", tracking.ErrConflict, err)
	}
	return err
}

// etagVersion drops the quotes, which an ETag has in a header and lacks in a listing.
func etagVersion(etag *azcore.ETag) tracking.Revision {
	return tracking.Revision(strings.Trim(string(orZero(etag)), `"`))
}

func ifMatch(v tracking.Revision) *container.ModifiedAccessConditions {
	if v == "" {
		return ifAbsent.AccessConditions.ModifiedAccessConditions
	}
	return &container.ModifiedAccessConditions{IfMatch: new(azcore.ETag(`"` + v + `"`))}
}
