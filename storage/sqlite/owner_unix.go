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

// shareLike opens a file or a folder to those who may use a database, as far as this process may.
func shareLike(f *os.File, database fs.FileInfo) {
	setOwner(f, database)
	info, err := f.Stat()
	if err != nil {
		return
	}
	mode := accessOf(database).grantableBy(accessOf(info))
	if info.IsDir() {
		mode = folderMode(mode)
	}
	_ = f.Chmod(mode)
}

func onlyWritersCanChange(database, folder fs.FileInfo) bool {
	return accessOf(database).trusts(accessOf(folder), os.Geteuid())
}
