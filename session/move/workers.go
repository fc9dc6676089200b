package move

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/presence"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/partition"
)

// refuseLiveWorkers fails if a hub has live workers, and names them. The fence would stop them safely, but would cut
// off their activities. Which is what the error calls the hub.
func refuseLiveWorkers(ctx context.Context, hub *storage.Hub, which string) error {
	names, err := liveWorkers(ctx, hub)
	if err != nil || len(names) == 0 {
		return err
	}
	const format = "%s has live workers: %s; stop them first. " +
		"A worker that was killed counts as live for a while, and until its leases and locks have ended"
	return limit.Refuse(fmt.Sprintf(format, which, strings.Join(names, ", ")))
}

func liveWorkers(ctx context.Context, hub *storage.Hub) (names []string, _ error) {
	_, leases, err := partition.Survey(ctx, hub)
	if err != nil {
		return nil, err
	}
	for _, lease := range leases {
		if lease.Owner != "" {
			names = append(names, lease.Owner)
		}
	}
	present, err := presence.List(ctx, hub)
	for _, worker := range present {
		names = append(names, worker.ID)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
