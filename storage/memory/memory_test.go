package memory_test

import (
	"testing"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
	"github.com/taskhub-go/durable/storage/memory"
)

func TestConformance(t *testing.T) {
	storagetest.Run(t, storagetest.Lacks{}, func(*testing.T) storage.Store { return memory.New() })
}
