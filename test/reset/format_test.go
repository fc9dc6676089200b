package reset

import (
	"bytes"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// A release that knows only the first format would give the code its old IDs, and would stop the activities of an
// instance that it has seen terminated.
func TestResetMovesTheHubToTheLatestFormat(t *testing.T) {
	world.On(t, world.Only(world.SQLite, world.Azure), func(w *world.World) {
		w.RegisterOutage("")
		world.Text.Register(w.Registry, echoes("one"))
		p := w.Serve()
		world.Result(w, world.Start(p, world.Text, "a", ""))
		format := func() int {
			version, err := w.RawHub().Format.Version(w.Ctx())
			w.OK(err)
			return version
		}
		planOf(p, 0, nil)
		checkRefused(p, 1, nil, taskhub.ErrInvalid)
		world.Same(w, "format after a plan and a refusal", format(), 1)
		mustReset(p, 0, nil)
		world.Same(w, "format after a reset", format(), storage.LatestFormat)
		checkOutput(p, "a", "one")
	})
}

func TestResetOfAnEncryptedInstanceNeedsTheKey(t *testing.T) {
	world.OnEachQuick(t, func(w *world.World) {
		w.Options.LargePayloadBytes = 1500
		o, large := w.RegisterOutage(""), " "+strings.Repeat("x", 2000)
		world.Text.Register(w.Registry, func(ctx *task.Context, _ string) (string, error) {
			both, err := task.All(world.Echo.Call(ctx, "one"+large), world.Echo.Call(ctx, "two"))
			return strings.Join(both, " "), err
		})
		keyless := w.Client()
		var err error
		w.Options.Codec, err = taskhub.Encrypt(bytes.Repeat([]byte{7}, 32))
		w.OK(err)
		p := w.Serve()
		world.Result(w, world.Start(p, world.Text, "a", ""))
		w.ErrorIs(keyless.Reset(w.Ctx(), "a", 1, nil), taskhub.ErrNoKey)
		w.ErrorIs(keyless.Reset(w.Ctx(), "a", 1, &taskhub.ResetOptions{ID: "b"}), taskhub.ErrNoKey)
		mustReset(p, 1, &taskhub.ResetOptions{ID: "b"})
		mustReset(p, 1, nil)
		checkOutput(p, "a", "one"+large+" two")
		checkOutput(p, "b", "one"+large+" two")
		checkRuns(w, o, map[string]string{"one": "1/1", "two": "3/3"})
	})
}
