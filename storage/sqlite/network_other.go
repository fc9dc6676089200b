//go:build !linux && !darwin && !windows

package sqlite

// fileSystemAt cannot tell on this operating system.
func fileSystemAt(string) (kind string, isNetwork bool) { return "", false }
