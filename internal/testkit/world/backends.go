package world

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
	"github.com/taskhub-go/durable/storage/azure"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// BackEnd is a kind of store that tests run on.
type BackEnd struct {
	Name string
	// Stepwise says that the store has no transactions, so that a commit takes several steps.
	Stepwise bool
	// NewStore makes an empty store, and the custom tracking store to go with it, if any. It is nil for Azure, where
	// each process has a store of its own.
	NewStore func(t *testing.T) (taskhub.Storage, tracking.Store)
}

// These are the back ends. Custom is SQLite with a custom tracking store, and Azure runs on the emulator Azurite.
var (
	SQLite = BackEnd{Name: "sqlite", NewStore: newSQLite}
	Memory = BackEnd{Name: "memory", Stepwise: true, NewStore: newMemory}
	Custom = BackEnd{Name: "custom", Stepwise: true, NewStore: newCustom}
	Azure  = BackEnd{Name: "azure", Stepwise: true}

	PostgreSQL = BackEnd{Name: "postgres", NewStore: newPostgreSQL}
)

func newSQLite(t *testing.T) (taskhub.Storage, tracking.Store) { return NewFile(t), nil }

func newMemory(*testing.T) (taskhub.Storage, tracking.Store) { return memory.New(), nil }

func newCustom(t *testing.T) (taskhub.Storage, tracking.Store) {
	return NewFile(t), storagetest.Open(t, memory.New(), "custom").Tracking
}

// newPostgreSQL returns a store on the fake clock. It has no notifications, since that clock would stand still while a
// listener waits on its socket.
func newPostgreSQL(t *testing.T) (taskhub.Storage, tracking.Store) {
	pool := pgtest.New(t).FakeClockPool(nil)
	return withTimingsOfSQLite(postgres.Pool(pool, postgres.WithoutNotifications())), nil
}

// NewFile returns a SQLite store in a temporary folder of the test.
func NewFile(t *testing.T) taskhub.Storage { return sqlite.File(filepath.Join(t.TempDir(), "hub.db")) }

// IsAzure reports whether the back end is Azure.
func (b BackEnd) IsAzure() bool { return b.NewStore == nil }

// All returns every back end.
func All() []BackEnd { return []BackEnd{SQLite, PostgreSQL, Memory, Custom, Azure} }

// Only returns these back ends as a list.
func Only(some ...BackEnd) []BackEnd { return some }

// SoakOnly returns every back end in a soak, and otherwise all but the slow ones that it is given.
func SoakOnly(slow ...BackEnd) []BackEnd {
	if Soak {
		return All()
	}
	return slices.DeleteFunc(All(), func(b BackEnd) bool {
		return slices.ContainsFunc(slow, func(s BackEnd) bool { return s.Name == b.Name })
	})
}

// Stepwise returns those of the back ends that have no transactions.
func Stepwise(some []BackEnd) []BackEnd {
	return slices.DeleteFunc(slices.Clone(some), func(b BackEnd) bool { return !b.Stepwise })
}

// newAzureStore returns a store whose requests pass the hook.
func newAzureStore(account *azurite.Account, hook azurite.Hook) taskhub.Storage {
	store := azure.ConnectionString(account.ConnectionString(), azure.Transport(account.Transport(hook)))
	return withTimingsOfSQLite(store)
}

// withTimingsOfSQLite lets one set of expectations fit every store.
func withTimingsOfSQLite(store taskhub.Storage) taskhub.Storage {
	return faulty.Altered(store, func(hub *storage.Hub) {
		hub.Traits.LeaseDuration = 4 * time.Second
		hub.Traits.LockDuration = 4 * time.Second
		hub.Traits.MaxPollInterval = 250 * time.Millisecond
	})
}
