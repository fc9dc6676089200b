//go:build unix

package sqlite

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
)

type owner struct{ user, group int }

// serviceOwner returns an owner that differs from this process's own as far as the process may give files away: in the
// user and the group for root, and otherwise in the group if it has a second one.
func serviceOwner(t *testing.T) owner {
	const nobody = 65534
	if os.Geteuid() == 0 {
		return owner{nobody, nobody}
	}
	groups, err := os.Getgroups()
	must(t, err)
	service := owner{os.Geteuid(), os.Getegid()}
	for _, group := range groups {
		if group != os.Getegid() {
			service.group = group
		}
	}
	return service
}

func wantOwner(t *testing.T, path string, want owner, mode os.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	stat := info.Sys().(*syscall.Stat_t)
	got := owner{int(stat.Uid), int(stat.Gid)}
	if got != want || info.Mode().Perm() != mode {
		t.Errorf("%s has the owner %v and the mode %v, want %v and %v", info.Name(), got, info.Mode(), want, mode)
	}
}

func TestFilesBesideTheDatabaseGetItsOwnerAsSoonAsTheyAreOpened(t *testing.T) {
	service := serviceOwner(t)
	path := tempPath(t)
	must(t, os.WriteFile(path, nil, 0o600))
	must(t, os.Chown(path, service.user, service.group))
	must(t, os.Chmod(path, 0o660))
	opened := map[string]bool{}
	watchFiles(t, func(name string, f vfs.File) vfs.File {
		if filepath.Dir(name) == filepath.Dir(path) {
			opened[name] = true
			wantOwner(t, name, service, 0o660)
		}
		return f
	})

	hub := storagetest.Open(t, File(path), "hub")
	if !opened[path+"-journal"] || !opened[path+"-wal"] {
		t.Errorf("only %v were opened", opened)
	}
	wantOwner(t, path+"-shm", service, 0o660)
	backup := tempPath(t)
	must(t, hub.File.Backup(t.Context(), backup))
	wantOwner(t, backup, service, 0o600)
}

func TestNewDatabaseBelongsToTheUserOfItsFolder(t *testing.T) {
	service := serviceOwner(t)
	if os.Geteuid() != 0 {
		service.group = os.Getegid()
	}
	path := tempPath(t)
	must(t, os.Chown(filepath.Dir(path), service.user, service.group))
	storagetest.Open(t, File(path), "hub")
	for _, suffix := range []string{"", "-wal", "-shm"} {
		wantOwner(t, path+suffix, service, 0o600)
	}
}

func wantNoFile(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("looking for %s gave %v, want no such file", path, err)
	}
}

func TestFilesAreCreatedInTheFolderThatGaveTheirOwner(t *testing.T) {
	service := serviceOwner(t)
	original := filepath.Join(t.TempDir(), "service")
	must(t, os.Mkdir(original, 0o700))
	must(t, os.Chown(original, service.user, service.group))
	folder, name, err := openFolderOf(filepath.Join(original, "hub.db"))
	must(t, err)
	defer folder.Close()

	moved := original + ".moved"
	elsewhere := t.TempDir()
	must(t, os.Rename(original, moved))
	must(t, os.Symlink(elsewhere, original))

	f, err := createForOwnerOfFolder(folder, name)
	must(t, err)
	must(t, f.Close())
	createLike(folder, name, name+"-wal")
	for _, created := range []string{name, name + "-wal"} {
		wantNoFile(t, filepath.Join(elsewhere, created))
		wantOwner(t, filepath.Join(moved, created), service, 0o600)
	}
}

func TestLinkInPlaceOfTheDatabaseGivesNoFileItsOwner(t *testing.T) {
	path := tempPath(t)
	must(t, os.WriteFile(path+".other", nil, 0o600))
	must(t, os.Symlink(filepath.Base(path)+".other", path))
	createBeside(path, "-wal")
	wantNoFile(t, path+"-wal")
}

func TestOnlyRootIsRefusedALinkToADatabaseThatDoesNotExist(t *testing.T) {
	target := tempPath(t)
	link := tempPath(t)
	must(t, os.Symlink(target, link))
	if os.Geteuid() == 0 {
		err := inspect(link, true)
		if !errors.Is(err, errLinkToNothing) {
			t.Errorf("got %v, want %v", err, errLinkToNothing)
		}
		wantNoFile(t, target)
		must(t, inspect(target, true)) // This is the remedy that the error gives.
	}

	storagetest.Open(t, File(link), "hub")
	for _, suffix := range []string{"", "-wal", "-shm"} {
		wantOwner(t, target+suffix, owner{os.Geteuid(), os.Getegid()}, 0o600)
	}
}

func TestSignsGetTheOwnerOfTheDatabaseAndLieBesideTheTargetOfALink(t *testing.T) {
	service := serviceOwner(t)
	path, link := tempPath(t), tempPath(t)
	must(t, os.WriteFile(path, nil, 0o600))
	must(t, os.Chown(path, service.user, service.group))
	must(t, os.Chmod(path, 0o660))
	must(t, os.Symlink(path, link))
	hub := storagetest.Open(t, File(link), "hub")
	must(t, hub.Signs.Show(t.Context(), 7))
	folder := signFolder{path}.pathOf("")
	wantOwner(t, folder, service, 0o770)
	wantOwner(t, filepath.Join(folder, "1-7"), service, 0o660)

	// A worker whose file has been deleted is not taken for dead, and can show its sign again.
	must(t, os.RemoveAll(folder))
	wantSigns(t, hub, nil)
	must(t, hub.Signs.Show(t.Context(), 7))
	wantSigns(t, hub, signStates{7: storage.Alive})

	must(t, os.Chmod(folder, 0o777))
	_, listErr := hub.Signs.List(t.Context())
	if showErr := hub.Signs.Show(t.Context(), 8); listErr == nil || showErr == nil {
		t.Errorf("a folder that anybody can change has given the errors %v and %v", listErr, showErr)
	}
	must(t, hub.Signs.Remove(t.Context(), 7))
}
