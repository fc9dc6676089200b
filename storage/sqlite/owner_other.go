//go:build !unix

package sqlite

import (
	"io/fs"
	"os"
)

// setOwner does nothing, since on Windows a new file inherits its access rights from its folder.
func setOwner(*os.File, fs.FileInfo) {}

// shareLike does nothing, for the same reason.
func shareLike(*os.File, fs.FileInfo) {}

// onlyWritersCanChange is true, since the folder and the database have inherited the same rights.
func onlyWritersCanChange(_, _ fs.FileInfo) bool { return true }
