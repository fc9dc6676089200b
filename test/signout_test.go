package test

import (
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/signout"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/taskhub"
)

func TestSignOutIsKeptUntilItsPassHasExpired(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Memory), func(w *world.World) {
		p := w.Serve()
		w.OK(signout.Record(w.Ctx(), w.RawHub(), "pass"))
		p.RestartAfter(signout.PassLifetime + time.Hour)
		p.MustRunJob(taskhub.OrphansJob)
		isRecorded, err := signout.IsRecorded(w.Ctx(), w.RawHub(), "pass")
		w.OK(err)
		world.Same(w, "recorded", isRecorded, true)

		p.RestartAfter(signout.PassLifetime)
		p.MustRunJob(taskhub.OrphansJob)
		world.Same(w, "blobs", len(w.BlobNames()), 0)
	})
}
