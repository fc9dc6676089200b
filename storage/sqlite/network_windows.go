package sqlite

import (
	"path/filepath"
	"syscall"
	"unsafe"
)

var getDriveType = syscall.NewLazyDLL("kernel32.dll").NewProc("GetDriveTypeW")

// driveRemote is the type DRIVE_REMOTE, of a share or of a drive letter that is mapped to one.
const driveRemote = 4

func fileSystemAt(path string) (kind string, isNetwork bool) {
	target, err := filepath.EvalSymlinks(path) // A folder on a local drive may be a link to a share.
	if err != nil {
		target = path
	}
	volume := filepath.VolumeName(target)
	root, err := syscall.UTF16PtrFromString(volume + `\`)
	if err != nil {
		return "", false
	}
	driveType, _, _ := getDriveType.Call(uintptr(unsafe.Pointer(root))) // A failure gives the type "unknown".
	return volume, driveType == driveRemote
}
