package sqlite

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
)

type signStates = map[storage.Sign]storage.SignState

func wantSigns(t *testing.T, hub *storage.Hub, want signStates) {
	t.Helper()
	got, err := hub.Signs.List(t.Context())
	must(t, err)
	if !maps.Equal(got, want) {
		t.Fatalf("the signs are %v, want %v", got, want)
	}
}

func TestSignIsDeadOnlyOnceItsLockHasEnded(t *testing.T) {
	path := tempPath(t)
	hub, observer := storagetest.Open(t, File(path), "hub"), storagetest.Open(t, File(path), "hub")
	must(t, hub.Signs.Show(t.Context(), 1))
	must(t, hub.Signs.Show(t.Context(), 2))
	// A look opens and closes the files, which would end a lock that belonged to the process.
	for _, looking := range []*storage.Hub{observer, hub, observer} {
		wantSigns(t, looking, signStates{1: storage.Alive, 2: storage.Alive})
	}
	wantSigns(t, storagetest.Open(t, File(path), "other"), nil)

	must(t, hub.Signs.(*signs).shown[1].lock.Unlock())
	wantSigns(t, observer, signStates{1: storage.Dead, 2: storage.Alive})
	must(t, hub.Signs.Remove(t.Context(), 1))
	must(t, hub.Signs.Remove(t.Context(), 2))
	if _, err := os.Stat(signFolder{path}.pathOf("")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder has outlasted the last sign: %v", err)
	}
}

func TestFilesThatNoWorkerHasLockedSayNothing(t *testing.T) {
	path := tempPath(t)
	hub := storagetest.Open(t, File(path), "hub")
	folder := signFolder{path}.pathOf("")
	must(t, os.MkdirAll(filepath.Join(folder, "1-2"), 0o700))
	for name, text := range map[string]string{"1-1": "", "1-0": "x", "1--3": "x", "4": "x", "notes.txt": "x"} {
		must(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	wantSigns(t, hub, signStates{1: storage.Outdated})
}
