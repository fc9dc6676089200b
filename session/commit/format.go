package commit

import (
	"context"
	"fmt"
	"strings"
	syncatomic "sync/atomic"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/partition"
)

// formatCheck remembers that the hub has the latest format, since no hub ever goes back.
type formatCheck struct{ isLatest syncatomic.Bool }

// RequireLatestFormat moves the hub to the latest format version, unless it has that. The caller is about to store
// what a release that knows only the first version would mishandle. While a worker of such a release is live, the call
// fails with an error that names the worker and matches limit.ErrInvalid.
func (s *Store) RequireLatestFormat(ctx context.Context) error {
	if s.format.isLatest.Load() {
		return nil
	}
	err := RequireLatestFormat(ctx, s.Hub, s.Queues.Log)
	if err == nil {
		s.format.isLatest.Store(true)
	}
	return err
}

// RequireLatestFormat is [Store.RequireLatestFormat] for a hub that has no store. It reads the version each time.
func RequireLatestFormat(ctx context.Context, hub *storage.Hub, log *zap.Logger) error {
	if hub.Format == nil {
		return nil
	}
	version, err := hub.Format.Version(ctx)
	if err != nil || version >= storage.LatestFormat {
		return err
	}
	earlier, err := partition.EarlierWorkers(ctx, hub)
	if err != nil {
		return err
	}
	if len(earlier) > 0 {
		return limit.Refuse(fmt.Sprintf("a feature that is used here needs format version %d, "+
			"which these live workers do not know: %s; upgrade or stop them",
			storage.LatestFormat, strings.Join(earlier, ", ")))
	}
	if err := hub.Format.Raise(ctx); err != nil {
		return err
	}
	log.Info("the hub has moved to a later format version", zap.Int("version", storage.LatestFormat))
	return nil
}
