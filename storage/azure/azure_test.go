package azure

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/taskhub-go/durable/internal/azurite"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(azurite.Main{M: m}) }

func storeOf(a *azurite.Account, hook azurite.Hook) storage.Store {
	return ConnectionString(a.ConnectionString(), Transport(a.Transport(hook)))
}

func TestConformance(t *testing.T) {
	storagetest.Run(t, storagetest.Lacks{Reveal: true, Takeover: true, LockedWrites: true}, func(t *testing.T) storage.Store {
		return storeOf(azurite.New(t), nil)
	})
}
