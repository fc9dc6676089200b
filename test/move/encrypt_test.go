package move

import (
	"bytes"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// useKeys gives the worlds a codec of keys that each repeat one byte, or none.
func useKeys(keys string, worlds ...*world.World) {
	var whole [][]byte
	for _, b := range []byte(keys) {
		whole = append(whole, bytes.Repeat([]byte{b}, 32))
	}
	for _, w := range worlds {
		w.Options.Codec = nil
		if len(whole) > 0 {
			codec, err := taskhub.Encrypt(whole...)
			w.OK(err)
			w.Options.Codec = codec
		}
	}
}

func TestMoveEncryptsEverythingUnderTheFirstKey(t *testing.T) {
	routes := []route{{world.SQLite, world.Azure}, {world.Azure, world.PostgreSQL}}
	on(t, routes, func(plain, first *world.World) {
		registerLife(plain)
		firstLife(plain)
		useKeys("a", plain, first)
		mustMove(plain, first, taskhub.MoveOptions{})

		second := first.Elsewhere(world.SQLite)
		for _, wrongKeys := range []string{"", "b"} {
			useKeys(wrongKeys, first)
			first.ErrorIs(move(first, second), taskhub.ErrNoKey)
			first.OK(tryOpen(first))
			first.ErrorIs(tryOpen(second), taskhub.ErrNoHub)
		}
		useKeys("ba", first)
		mustMove(first, second, taskhub.MoveOptions{})
		useKeys("b", second)
		secondLife(second)
	})
}

func TestEncryptedMoveCarriesOperationsThatWaitInAHead(t *testing.T) {
	on(t, []route{{world.SQLite, world.SQLite}}, func(from, to *world.World) {
		world.RegisterEntities(from.Registry)
		world.Main.Register(from.Registry, func(ctx *task.Context, _ int) (int, error) {
			if _, err := task.Lock(ctx, world.Journal.Key("few"), world.Journal.Key("many")); err != nil {
				return 0, err
			}
			return world.Number.Wait(ctx).Await()
		})
		p := from.Serve()
		world.Start(p, world.Main, "holder", 0)
		p.UntilWaits("holder", "Number")
		// JSON can write these characters in two ways. The many need a blob for the state of the head.
		text := strings.Repeat("<&>\u2028", 100)
		counts := map[string]int{"few": 1, "many": 50}
		for key, count := range counts {
			for range count {
				world.Signal(p, world.Append, world.Journal.Key(key), text)
			}
		}
		p.UntilQuiet()
		p.Stop()

		useKeys("a", from, to)
		mustMove(from, to, taskhub.MoveOptions{})
		p = to.Serve()
		world.Raise(p, "holder", world.Number, 1)
		p.UntilQuiet()
		for key, count := range counts {
			world.Same(to, key, world.State(p, world.Journal.Key(key)), strings.Repeat(text, count))
		}
	})
}

func TestUndoneMoveWithAKeyLeavesTheSourceInClear(t *testing.T) {
	on(t, []route{{world.Azure, world.SQLite}}, func(from, to *world.World) {
		registerLife(from)
		fillSmallHub(from)
		useKeys("a", from, to)
		stopAtFence(from, to, storage.Leaving)
		from.OK(undo(from, to))
		useKeys("", from)
		finishSmallHub(from)
	})
}
