package bulk

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub"
)

// A restart under a new ID does not write to the old instance, so no store keeps a rewind from taking that instance at
// the same moment. Two changes that would repair a run in different ways therefore keep apart by claims. A claim is a
// blob of the run. Each change writes its own claim, and only then looks for others. So of two changes that overlap,
// at least one sees the other, and stops. Changes with the same method need no claim from each other, since only one
// of them can take effect.
//
// A claim that a crash has left stops counting after claimLifetime, and is deleted with its instance.

const (
	claimedWorkTimeout = time.Minute
	// claimLifetime is longer than claimedWorkTimeout, by a margin for clocks that differ.
	claimLifetime = 3 * time.Minute
)

// repairMethod names how a change repairs a run.
func (c Change) repairMethod() string {
	if c.Replace {
		return "replace"
	}
	return c.Verb.Name
}

// whileClaimed repairs a run, unless another change is repairing it in another way.
func (c Change) whileClaimed(
	ctx context.Context, hub *taskhub.Hub, r Run, repair func(context.Context, *taskhub.Hub, Run) error,
) error {
	store := (*inside.Of(hub)).Hub.AsStored()
	allClaims := storage.BlobPrefix(history.Address{InstanceID: r.ID, Incarnation: r.Incarnation}) + "claim-"
	claimsOfThisMethod := allClaims + c.repairMethod() + "-"
	ownClaim := claimsOfThisMethod + ids.New()
	defer release(ctx, store, ownClaim)

	ctx, cancel := context.WithTimeout(ctx, claimedWorkTimeout)
	defer cancel()
	if err := store.Blobs.Put(ctx, storage.Blob{Name: ownClaim, Data: []byte("{}")}); err != nil {
		return fmt.Errorf("claim %.60q: %w", r.ID, err)
	}
	for claim, err := range storage.ListBlobs(ctx, store.Blobs, allClaims) {
		if err != nil {
			return fmt.Errorf("claim %.60q: %w", r.ID, err)
		}
		if !strings.HasPrefix(claim.Name, claimsOfThisMethod) && store.Now().Sub(claim.Written) < claimLifetime {
			return limit.Refuse("somebody else is rewinding or restarting it; if it stays as it is, try again later")
		}
	}
	return repair(ctx, hub, r)
}

// release deletes a claim, even if the change has been stopped.
func release(ctx context.Context, store *storage.Hub, claim string) {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	_ = store.Blobs.Delete(ctx, claim) // A claim that stays runs out.
}
