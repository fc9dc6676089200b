//go:build unix

package sqlite

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/ncruces/go-sqlite3/vfs"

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
