package sqlite

import (
	"fmt"
	"path/filepath"
)

// refuseNetworkFileSystem fails if the database at path is, or would be created, on a network file system.
//
// The processes that use a database share the index of its log as memory, which two machines cannot do. SQLite does not
// notice: it turns the log on wherever it can map a file, and each machine then overwrites the other's commits. So the
// operating system is asked. If that cannot tell, the disk counts as local.
func refuseNetworkFileSystem(path string) error {
	existing, err := filepath.EvalSymlinks(path)
	if err != nil {
		existing = filepath.Dir(path)
	}
	kind, isNetwork := fileSystemAt(existing)
	if !isNetwork {
		return nil
	}
	return fmt.Errorf("the file is on a network file system (%s), where SQLite can lose or corrupt data; "+
		"keep it on a local disk, or use PostgreSQL to share a hub between machines", kind)
}
