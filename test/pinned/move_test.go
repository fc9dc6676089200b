package pinned

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
)

// moveAndCarryOn gives each hub of a folder its second life on another store.
func (p pinned) moveAndCarryOn(t *testing.T, folder string, unpack func(*testing.T, string) string) {
	t.Run("sqlite to postgres", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			to := postgres.Pool(pgtest.New(t).FakeClockPool(nil), postgres.WithoutNotifications())
			p.secondLife(t, movedOnOpening(t, sqlite.File(unpack(t, sqliteFile)), to))
		})
	})
	t.Run("azure to sqlite", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			account := azurite.New(t).SetFaults(azurite.Faults{})
			account.Restore(read(t, folder, azureFile))
			to := sqlite.File(filepath.Join(t.TempDir(), "moved.db"))
			p.secondLife(t, movedOnOpening(t, onAzure(account, nil), to))
		})
	})
}

// movedOnOpening returns the target of a move that is made when the second life begins.
func movedOnOpening(t *testing.T, from, to taskhub.Storage) taskhub.Storage {
	o := &taskhub.MoveOptions{Hub: taskhub.Options{Name: "Pinned"}}
	move := sync.OnceValue(func() error {
		_, err := taskhub.Move(t.Context(), from, to, o)
		// A dump of Azure hides for a week what was hidden. The hubs of release 1.0.0 have no copies of such messages.
		if errors.Is(err, taskhub.ErrInvalid) && strings.Contains(err.Error(), "Azure does not show") {
			t.Log(err)
			time.Sleep(7 * day)
			_, err = taskhub.Move(t.Context(), from, to, o)
		}
		return err
	})
	return storage.NewStore(func(ctx context.Context, spec storage.Spec) (*storage.Hub, error) {
		if err := move(); err != nil {
			return nil, err
		}
		return storage.Open(ctx, to, spec)
	})
}
