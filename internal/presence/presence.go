// Package presence stores which workers a hub has, and what each can run.
//
// Each worker has one blob, which only it writes. It writes the blob again from time to time, and deletes it as it
// stops. A crash leaves the blob behind: readers ignore it once its time has run out, and [Sweep] deletes it. The blobs
// are not on the board, since every worker reads that all the time, and a worker may have hundreds of names.
//
// A blob holds only names, so it is stored below the codec and can be read without a key. It decides nothing about
// who runs what.
package presence

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

const (
	// blobPrefix has no slash, so that no store makes a folder for it.
	blobPrefix = "^worker-"
	// maxBytes bounds what a blob expands to.
	maxBytes    = 64 << 20
	readsAtOnce = 8
)

// Worker is what a worker says of itself. Its JSON form is stored.
//
//json:label stored/worker
type Worker struct {
	// Sign names the blob. It is the worker's sign of life if the store has those, and otherwise only a random number.
	Sign      storage.Sign `json:"sign"`
	ID        string       `json:"id"`
	Host      string       `json:"host,omitzero"`
	Release   string       `json:"release"`
	App       string       `json:"app,omitzero"`
	StartedAt time.Time    `json:"startedAt"`
	// SeenAt is the time of the write. The worker counts as live until LiveUntil, unless it writes again.
	SeenAt    time.Time `json:"seenAt"`
	LiveUntil time.Time `json:"liveUntil"`
	// LongLock is the length of the worker's locks, if those would hide messages from a move long after its death.
	LongLock  time.Duration      `json:"longLock,omitzero"`
	Inventory executor.Inventory `json:"inventory"`
}

// MayHoldWork reports whether the worker counts as live, or its long locks may have outlasted it.
func (w Worker) MayHoldWork(now time.Time) bool { return now.Before(w.LiveUntil.Add(w.LongLock)) }

// RenewalInterval returns the time between a worker's writes. A store that is polled less often is written to less
// often too.
func RenewalInterval(hub *storage.Hub) time.Duration {
	return max(15*time.Second, 5*hub.Traits.MaxPollInterval)
}

// IsBlobName reports whether a blob is a worker's.
func IsBlobName(name string) bool {
	return strings.HasPrefix(name, blobPrefix) && !strings.Contains(name, "/")
}

func blobName(sign storage.Sign) string { return blobPrefix + strconv.FormatInt(int64(sign), 16) }

// Save replaces a worker's blob.
func Save(ctx context.Context, hub *storage.Hub, w Worker) error {
	data, err := json.Marshal(w)
	if err != nil {
		return err
	}
	return hub.AsStored().Blobs.Put(ctx, storage.Blob{Name: blobName(w.Sign), Data: storage.Compress(data)})
}

// Remove deletes a worker's blob. It is no error if that is gone.
func Remove(ctx context.Context, hub *storage.Hub, sign storage.Sign) error {
	return hub.AsStored().Blobs.Delete(ctx, blobName(sign))
}

// List returns the workers that may hold work, in no order. It leaves out those whose signs show that they have died.
// It takes one read for each blob.
func List(ctx context.Context, hub *storage.Hub) ([]Worker, error) {
	blobs, err := listBlobs(ctx, hub)
	if err != nil || len(blobs) == 0 {
		return nil, err
	}
	all, err := loadAll(ctx, hub, blobs)
	if err != nil {
		return nil, err
	}
	var signs map[storage.Sign]storage.SignState
	if hub.NoticesDeaths() {
		signs, _ = hub.Signs.List(ctx) // Without the signs, a dead worker only counts until its time has run out.
	}
	var found []Worker
	for _, w := range all {
		hasDied := signs[w.Sign] == storage.Dead || signs[w.Sign] == storage.Missing
		if w.MayHoldWork(hub.Now()) && !hasDied {
			found = append(found, w)
		}
	}
	return found, nil
}

// Sweep deletes the blobs that killed workers have left. A worker that was only frozen writes its blob again.
func Sweep(ctx context.Context, hub *storage.Hub) error {
	blobs, err := listBlobs(ctx, hub)
	if err != nil {
		return err
	}
	for _, blob := range blobs {
		if hub.Now().Sub(blob.Written) < 2*RenewalInterval(hub) {
			continue // This saves reading the blobs of the live workers.
		}
		w, err := load(ctx, hub, blob.Name)
		if err == nil && !w.MayHoldWork(hub.Now()) {
			err = hub.AsStored().Blobs.Delete(ctx, blob.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func listBlobs(ctx context.Context, hub *storage.Hub) (found []storage.BlobInfo, _ error) {
	for blob, err := range storage.ListBlobs(ctx, hub.AsStored().Blobs, blobPrefix) {
		if err != nil {
			return nil, err
		}
		if IsBlobName(blob.Name) {
			found = append(found, blob)
		}
	}
	return found, nil
}

func loadAll(ctx context.Context, hub *storage.Hub, blobs []storage.BlobInfo) ([]Worker, error) {
	all := make([]Worker, len(blobs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readsAtOnce)
	for i, blob := range blobs {
		group.Go(func() (err error) {
			all[i], err = load(ctx, hub, blob.Name)
			return err
		})
	}
	return all, group.Wait()
}

// load returns the zero Worker, whose time has run out, for a blob that is gone or damaged.
func load(ctx context.Context, hub *storage.Hub, name string) (Worker, error) {
	data, err := storage.ReadBlob(ctx, hub.AsStored().Blobs, name, maxBytes)
	if errors.Is(err, storage.ErrNoBlob) || errors.Is(err, tracking.ErrCorrupt) {
		return Worker{}, nil
	}
	if err != nil {
		return Worker{}, err
	}
	var w Worker
	if damage := json.Unmarshal(data, &w); damage != nil {
		w = Worker{}
	}
	return w, nil
}
