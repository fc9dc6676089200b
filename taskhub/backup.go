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
func (h *Hub) Backup(ctx context.Context, path string, _ *BackupOptions) error {
	if err := h.backup(ctx, path); err != nil {
		return fmt.Errorf("back up hub %s to %s: %w", h.store.Name, path, err)
	}
	return nil
}

func (h *Hub) backup(ctx context.Context, path string) error {
	if err := h.usable(); err != nil {
		return err
	}
	if h.store.Database != nil {
		return limit.Refuse("a hub on PostgreSQL is backed up with its database; use pg_dump, or your usual backups")
	}
	if h.store.File == nil {
		return limit.Refuse("only a SQLite hub can be copied as of one moment; export the instances instead")
	}
	if h.store.CustomTracking {
		return limit.Refuse("its instances are in a custom tracking store; stop its processes, and copy both")
	}
	return h.store.File.Backup(ctx, path)
}
