// Package libraries calls another module, whose code its user cannot change.
package libraries

import (
	"github.com/taskhub-go/durable/task"

	"example.com/lib/flows"
	"example.com/lib/ids"
	"example.com/lib/journal"
)

func run(ctx *task.Context) {
	ids.New()   // want rand.Reader is random; use ctx.NewID() for an ID, or else an activity (in libraries.run at libraries.go:13 -> ids.New -> ids.source)
	ids.Today() // want time.Now
	ids.Fetch() // want http.Get does I/O
	ids.Parse("1")
	journal.With("a").Info("text")
	new(ids.Client).Reserve(nil) // want ids.Client.Reserve does I/O
	flows.Fork(ctx)              // want the go statement
}
