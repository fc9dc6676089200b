// Package release names this release. The command in dist packs it.
package release

// Module is the path by which programs import it, and Version its number.
const (
	Module  = "github.com/taskhub-go/durable"
	Version = "1.0.0"
)
