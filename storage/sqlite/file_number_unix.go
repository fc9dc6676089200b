//go:build unix

package sqlite

import (
	"fmt"
	"io/fs"
	"syscall"
)

// fileNumber tells a file from its copies. It leaves out the device, whose number can differ between containers.
func fileNumber(info fs.FileInfo) string { return fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino) }
