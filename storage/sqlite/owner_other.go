//go:build !unix

package sqlite

import (
	"io/fs"
	"os"
)

// setOwner does nothing, since on Windows a new file inherits its access rights from its folder.
func setOwner(*os.File, fs.FileInfo) {}
