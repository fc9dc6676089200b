//go:build unix

package sqlite

import (
	"os"
	"testing"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
)

// A tool that restores or synchronizes files puts a copy in the place of the file that a live worker has locked.
func TestCopyOfALiveWorkersFileSaysNothing(t *testing.T) {
	path := tempPath(t)
	hub, observer := storagetest.Open(t, File(path), "hub"), storagetest.Open(t, File(path), "hub")
	must(t, hub.Signs.Show(t.Context(), 1))
	file := signFolder{path}.pathOf("1-1")
	content, err := os.ReadFile(file)
	must(t, err)
	must(t, os.WriteFile(file+".copy", content, 0o600))
	must(t, os.Rename(file+".copy", file))
	wantSigns(t, observer, signStates{1: storage.Outdated})

	must(t, hub.Signs.Show(t.Context(), 1))
	wantSigns(t, observer, signStates{1: storage.Alive})
	must(t, hub.Signs.Remove(t.Context(), 1))
}
