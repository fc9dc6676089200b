package sqlite

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/storage/storagetest"
)

func TestNetworkFileSystemsAreFoundInTheTableOfMounts(t *testing.T) {
	const mounts = `310 25 0:52 / /mnt/a\040-\040b rw,relatime shared:7 master:2 - nfs4 files:/export rw,vers=4.2
31 1 254:0 / / rw - ext4 /dev/vda rw
3 31 0:53 / /share rw - cifs //files/share rw
44 31 0:54 / /home/far rw - fuse.sshfs me@far: rw
45 31 0:55 / /home/near rw - fuse.bindfs /near rw
`
	for id, want := range map[string]bool{"310": true, "31": false, "3": true, "44": true, "45": false, "": false} {
		kind := mountType(mounts, mountID("pos:\t0\nmnt_id:\t"+id+"\nino:\t2\n"))
		if slices.Contains(networkTypes, kind) != want {
			t.Errorf("mount %q has the type %q; want a network file system: %v", id, kind, want)
		}
	}
}

// The test cannot mount a share, so the type of its own disk stands in for the type of one.
func TestFileOnANetworkFileSystemIsRefused(t *testing.T) {
	existing := tempPath(t)
	must(t, storagetest.Open(t, File(existing), "hub").Close())
	missing := filepath.Join(filepath.Dir(existing), "new.db")
	kind, _ := fileSystemAt(existing)
	if kind == "" {
		t.Fatal("the type of the disk is unknown")
	}
	realTypes := networkTypes
	defer func() { networkTypes = realTypes }()
	networkTypes = []string{kind}

	for _, path := range []string{existing, missing} {
		_, err := storage.Open(t.Context(), File(path), storagetest.Spec("hub"))
		if err == nil || !strings.Contains(err.Error(), "network file system ("+kind+")") {
			t.Errorf("%s: error = %v, want one that names the file system", path, err)
		}
	}
	if _, err := os.Stat(missing); err == nil {
		t.Error("a file was created")
	}
}
