// Package release names this release. The command in the folder dist builds its archives.
package release

const (
	// Module is the path by which programs import taskhub.
	Module = "github.com/taskhub-go/durable"
	// Version is the number of this release.
	Version = "1.1.0"
)
