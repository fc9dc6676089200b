package move

import (
	"testing"

	"github.com/taskhub-go/durable/internal/signout"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/taskhub"
)

func TestSignOutHoldsAfterAMove(t *testing.T) {
	on(t, everyRoute()[:1], func(from, to *world.World) {
		from.Client()
		from.OK(signout.Record(from.Ctx(), from.RawHub(), "pass"))
		mustMove(from, to, taskhub.MoveOptions{})
		isRecorded, err := signout.IsRecorded(to.Ctx(), to.RawHub(), "pass")
		to.OK(err)
		world.Same(to, "recorded", isRecorded, true)
	})
}
