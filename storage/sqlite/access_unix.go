//go:build unix

package sqlite

import (
	"io/fs"
	"syscall"
)

// These are parts of a mode.
const (
	readBits    fs.FileMode = 0o444
	writeBits   fs.FileMode = 0o222
	groupBits   fs.FileMode = 0o070
	ownerBits   fs.FileMode = 0o700
	groupWrites fs.FileMode = 0o020
	othersWrite fs.FileMode = 0o002
)

// access says who may use a file.
type access struct {
	user, group int
	mode        fs.FileMode
}

func accessOf(info fs.FileInfo) access {
	stat := info.Sys().(*syscall.Stat_t)
	return access{user: int(stat.Uid), group: int(stat.Gid), mode: info.Mode().Perm()}
}

// grantableBy returns the part of a database's mode that another file can have, and let in nobody new.
func (database access) grantableBy(file access) fs.FileMode {
	if file.group != database.group && database.mode&othersWrite == 0 {
		return database.mode &^ groupBits
	}
	return database.mode
}

// trusts reports whether only the writers of a database can change a folder. Self is the user of this process.
func (database access) trusts(folder access, self int) bool {
	granted := database.grantableBy(folder)
	if granted&othersWrite != 0 {
		return true
	}
	// Only a member of a group can give a folder that group.
	isOfWriter := folder.user == database.user || folder.user == self || folder.user == 0 || granted&groupWrites != 0
	return isOfWriter && folder.mode&(groupWrites|othersWrite)&^granted == 0
}

// folderMode lets the readers of a database enter a folder, and its writers change it.
func folderMode(database fs.FileMode) fs.FileMode {
	enterBits := (database & readBits) >> 2
	return database | enterBits | ownerBits
}

// pipeMode lets only the writers of a database use a pipe, since a reader would take the listener's notices away.
func pipeMode(database fs.FileMode) fs.FileMode {
	writers := database & writeBits
	return writers | writers<<1
}
