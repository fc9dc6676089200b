package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// appBlob says who holds the lease on its container, which is the app's seat.
//
//json:label azure/app-blob
type appBlob struct {
	OwnerID       *string `json:"OwnerId"`
	DesiredSwapID *string `json:"DesiredSwapId"`
	// Extra has the names that the IDs were made from.
	Extra struct {
		Owner   string `json:"owner,omitzero"`
		Desired string `json:"desired,omitzero"`
	} `json:",omitzero"`
}

// appID returns an app's lease ID. The framework's default app has the empty
// name, and an app of its that is known only by its ID goes by that.
func appID(name string) string {
	const tail = "-0000-0000-0000-000000000000"
	if name == "" || (len(name) == 8+len(tail) && name[8:] == tail) {
		return name
	}
	hash := fnv.New32a()
	if name != storage.DefaultApp {
		_, _ = hash.Write([]byte(name)) // never fails
	}
	return fmt.Sprintf("%08x%s", hash.Sum32(), tail)
}

// appName is the inverse of appID, given the name that was stored beside the ID.
func appName(id *string, stored string) string {
	for _, name := range []string{stored, storage.DefaultApp} {
		if appID(name) == orZero(id) {
			return name
		}
	}
	return orZero(id)
}

func (h *hub) appBlob() *blockblob.Client {
	return h.container(appLease).NewBlockBlobClient(h.name + "-appleaseinfo")
}

func (h timedLeases) appLease(app string) *lease.ContainerClient {
	c, _ := lease.NewContainerClient(h.container(appLease), &lease.ContainerClientOptions{LeaseID: new(appID(app))}) // only making up an ID can fail
	return c
}

func (h timedLeases) App(ctx context.Context) (storage.TimedLease, error) {
	ctx = renewing(ctx)
	// The lease first, as it is taken first: a seat then never seems held by an app that has yet to get it.
	properties, err := h.container(appLease).GetProperties(ctx, nil)
	if err != nil {
		return storage.TimedLease{Kind: storage.AppLease}, allow(err, "ContainerNotFound") // the framework can do without it
	}
	s := storage.TimedLease{Kind: storage.AppLease, Held: orZero(properties.LeaseStatus) == lease.StatusTypeLocked}
	data, resp, err := fetchBlob(ctx, h.appBlob().BlobClient())
	if errors.Is(err, storage.ErrNoBlob) {
		return s, nil
	}
	var stored appBlob
	_ = json.Unmarshal(data, &stored) // content that is spoilt is replaced once the lease is free
	s.Revision, s.Holder, s.Wanted = etagVersion(resp.ETag), appName(stored.OwnerID, stored.Extra.Owner), appName(stored.DesiredSwapID, stored.Extra.Desired)
	s.Token = s.Holder
	return s, err
}

func (h timedLeases) takeApp(ctx context.Context, s storage.TimedLease, app string, d time.Duration) error {
	if s.Held {
		if _, err := h.appLease(cmp.Or(s.Token, app)).ChangeLease(ctx, appID(app), nil); err != nil {
			return lost(err)
		}
	}
	// The lease does not guard the blob. So each write is of a version read before the lease was last seen to be ours.
	for {
		if _, err := h.appLease(app).AcquireLease(ctx, *seconds(d), nil); err != nil {
			return lost(err)
		}
		s.Holder = app
		if s.Wanted == app {
			s.Wanted = ""
		}
		err := h.Want(ctx, s, s.Wanted)
		if !errors.Is(err, tracking.ErrConflict) {
			return err
		}
		s, err = h.App(ctx)
		if err != nil {
			return err
		}
	}
}

func (h timedLeases) Want(ctx context.Context, s storage.TimedLease, app string) error {
	stored := appBlob{OwnerID: unlessZero(appID(s.Holder)), DesiredSwapID: unlessZero(appID(app))}
	stored.Extra.Owner, stored.Extra.Desired = s.Holder, app
	_, err := h.appBlob().Upload(renewing(ctx), reader(encode(stored)), &blockblob.UploadOptions{
		AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: ifMatch(s.Revision)},
	})
	return lost(err)
}
