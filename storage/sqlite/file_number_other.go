//go:build !unix

package sqlite

import "io/fs"

// fileNumber is the same for every file, since Windows lets no copy take the place of a file that is open.
func fileNumber(fs.FileInfo) string { return "0" }
