package sqlite

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// networkTypes are the types of file system that several machines share, as the table of mounts names them. The types
// 9p and virtiofs are not among them, because sandboxes and virtual machines reach a local disk through those.
var networkTypes = []string{
	"nfs", "nfs4", "cifs", "smb3", "afs", "coda",
	"ceph", "lustre", "gpfs", "beegfs", "gfs2", "ocfs2",
	"fuse.sshfs", "fuse.glusterfs", "fuse.ceph-fuse", "fuse.juicefs",
	"fuse.s3fs", "fuse.gcsfuse", "fuse.rclone",
}

// fileSystemAt reads the table of mounts, because statfs gives one type for all the file systems that use FUSE.
func fileSystemAt(path string) (kind string, isNetwork bool) {
	f, err := os.Open(path)
	if err != nil {
		return "", false
	}
	defer f.Close()
	// Without /proc both texts are empty, and the type is unknown.
	fileInfo, _ := os.ReadFile(fmt.Sprint("/proc/self/fdinfo/", f.Fd()))
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	kind = mountType(string(mounts), mountID(string(fileInfo)))
	return kind, slices.Contains(networkTypes, kind)
}

// mountID finds the ID of an open file's mount in the text of /proc/self/fdinfo.
func mountID(fileInfo string) string {
	_, rest, _ := strings.Cut(fileInfo, "mnt_id:")
	id, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(id)
}

// mountType finds the type of a mount in the text of /proc/self/mountinfo. Each line there begins with an ID, and has
// the type after a hyphen that stands alone. A space in a path is escaped.
func mountType(mounts, id string) string {
	for line := range strings.Lines(mounts) {
		if strings.HasPrefix(line, id+" ") {
			_, rest, _ := strings.Cut(line, " - ")
			kind, _, _ := strings.Cut(rest, " ")
			return kind
		}
	}
	return ""
}
