//go:build unix

package sqlite

import (
	"io/fs"
	"os"
	"syscall"
)

// setOwner gives f the group and the user of another file, as far as this process may.
func setOwner(f *os.File, like fs.FileInfo) {
	stat, ok := like.Sys().(*syscall.Stat_t)
	if !ok {
		return
	}
	// These are two calls, because a member of the group may make the first but not the second.
	const unchanged = -1
	_ = f.Chown(unchanged, int(stat.Gid))
	_ = f.Chown(int(stat.Uid), unchanged)
}
