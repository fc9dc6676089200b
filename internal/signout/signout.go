// Package signout remembers which passes of the dashboard have been signed out.
//
// Each such pass has a blob that is named after it, so every server of the hub learns of it with one read, and none
// holds anything in memory. The blob has no data of users, and is stored below the codec. It outlasts the pass, and is
// then deleted by the orphans job. A move of the hub copies it.
package signout

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
)

// PassLifetime is how long a pass is valid. It is well below the age at which the orphans job deletes a blob.
const PassLifetime time.Duration = limit.DuplicateWindow / 2

// No escaped instance ID starts like blobPrefix, so no instance's blobs lie under it.
const blobPrefix = "^signed-out/"

// IsBlobName reports whether a blob stands for a pass that was signed out.
func IsBlobName(name string) bool { return strings.HasPrefix(name, blobPrefix) }

// Record ends a pass. It is safe to repeat.
func Record(ctx context.Context, hub *storage.Hub, passID string) error {
	err := hub.AsStored().Blobs.Put(ctx, storage.Blob{Name: blobPrefix + passID, Data: []byte("{}")})
	if err != nil {
		return fmt.Errorf("store the sign-out: %w", err)
	}
	return nil
}

// IsRecorded reports whether a pass has been ended.
func IsRecorded(ctx context.Context, hub *storage.Hub, passID string) (bool, error) {
	_, err := hub.AsStored().Blobs.Get(ctx, blobPrefix+passID)
	if errors.Is(err, storage.ErrNoBlob) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("check whether you have signed out: %w", err)
	}
	return true, nil
}
