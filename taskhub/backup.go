package taskhub

import (
	"context"
	"fmt"

	"github.com/taskhub-go/durable/internal/limit"
)

// BackupOptions configures [Hub.Backup]. It has no fields yet.
type BackupOptions struct{ _ growing }

// Backup copies a SQLite file as it stands at one moment, while workers go on. The copy
// has every hub of the file. To restore it, open it. Path must not exist yet.
func (h *Hub) Backup(ctx context.Context, path string, _ *BackupOptions) (err error) {
	switch err = h.usable(); {
	case err != nil:
	case h.store.File == nil:
		err = limit.Refuse("only a SQLite hub can be copied as of one moment; export the instances instead")
	case h.store.CustomTracking:
		err = limit.Refuse("its instances are in a custom tracking store; stop its processes, and copy both")
	default:
		err = h.store.File.Backup(ctx, path)
	}
	if err != nil {
		return fmt.Errorf("back up hub %s to %s: %w", h.store.Name, path, err)
	}
	return nil
}
