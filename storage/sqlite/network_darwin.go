package sqlite

import "syscall"

// mountIsLocal is the flag MNT_LOCAL of a mount, which package syscall lacks.
const mountIsLocal = 0x1000

func fileSystemAt(path string) (kind string, isNetwork bool) {
	var mount syscall.Statfs_t
	if err := syscall.Statfs(path, &mount); err != nil {
		return "", false
	}
	var name []byte
	for _, c := range mount.Fstypename {
		if c == 0 {
			break
		}
		name = append(name, byte(c))
	}
	return string(name), mount.Flags&mountIsLocal == 0
}
