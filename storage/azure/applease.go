package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// The app lease is Azure's lease on a container, and its lease ID is derived from the app's name. A blob in the
// container says which app holds the lease, and which wants it.

// appBlob is the content of that blob.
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

// appID returns an app's lease ID, which is a GUID that starts with the hash of its name.
func appID(name string) string {
	const hashDigits, tail = 8, "-0000-0000-0000-000000000000"
	// The framework stores no names, so each of its apps goes by its ID.
	isID := len(name) == hashDigits+len(tail) && strings.HasSuffix(name, tail)
	if name == "" || isID {
		return name
	}
	hash := fnv.New32a()
	// The framework's default app has the empty name.
	if name != storage.DefaultApp {
		_, _ = hash.Write([]byte(name)) // A hash never fails.
	}
	return fmt.Sprintf("%08x%s", hash.Sum32(), tail)
}

// appName is the inverse of appID, given the name that was stored beside the ID.
func appName(id *string, stored string) string {
	switch orZero(id) {
	case appID(stored):
		return stored
	case appID(storage.DefaultApp):
		return storage.DefaultApp
	default:
		return orZero(id)
	}
}

func (h *hub) appBlob() *blockblob.Client {
	return h.container(appLease).NewBlockBlobClient(h.name + "-appleaseinfo")
}

func (h timedLeases) appLease(app string) *lease.ContainerClient {
	options := &lease.ContainerClientOptions{LeaseID: new(appID(app))}
	client, _ := lease.NewContainerClient(h.container(appLease), options) // Only making up an ID can fail.
	return client
}

// App reads the lease before the blob, in the order in which they are written. So the lease never seems held by an app
// that has yet to get it.
func (h timedLeases) App(ctx context.Context) (storage.TimedLease, error) {
	ctx = withShortTries(ctx)
	l := storage.TimedLease{Kind: storage.AppLease}
	properties, err := h.container(appLease).GetProperties(ctx, nil)
	if err != nil {
		return l, ignoreCodes(err, "ContainerNotFound") // A hub of the framework's may lack the container.
	}
	l.Held = isLeased(properties.LeaseStatus)

	data, resp, err := fetchBlob(ctx, h.appBlob().BlobClient())
	if errors.Is(err, storage.ErrNoBlob) {
		return l, nil
	}
	if err != nil {
		return l, err
	}
	var stored appBlob
	_ = json.Unmarshal(data, &stored) // Damaged content is replaced once the lease is free.
	l.Revision = revisionOf(resp.ETag)
	l.Holder = appName(stored.OwnerID, stored.Extra.Owner)
	l.Token = l.Holder
	l.Wanted = appName(stored.DesiredSwapID, stored.Extra.Desired)
	return l, nil
}

func (h timedLeases) takeApp(ctx context.Context, l storage.TimedLease, app string, d time.Duration) error {
	if l.Held {
		_, err := h.appLease(cmp.Or(l.Token, app)).ChangeLease(ctx, appID(app), nil)
		if err != nil {
			return asLeaseConflict(err)
		}
	}
	// The lease does not guard the blob. So each try reads the blob's revision, then confirms the lease, then writes.
	for {
		_, err := h.appLease(app).AcquireLease(ctx, seconds(d), nil)
		if err != nil {
			return asLeaseConflict(err)
		}
		l.Holder = app
		if l.Wanted == app {
			l.Wanted = ""
		}
		err = h.Want(ctx, l, l.Wanted)
		if !errors.Is(err, tracking.ErrConflict) {
			return err
		}
		l, err = h.App(ctx)
		if err != nil {
			return err
		}
	}
}

func (h timedLeases) Want(ctx context.Context, l storage.TimedLease, app string) error {
	stored := appBlob{OwnerID: unlessZero(appID(l.Holder)), DesiredSwapID: unlessZero(appID(app))}
	stored.Extra.Owner = l.Holder
	stored.Extra.Desired = app
	_, err := h.appBlob().Upload(withShortTries(ctx), reader(encode(stored)), uploadOver(l.Revision))
	return asLeaseConflict(err)
}
