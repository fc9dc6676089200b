package move

import (
	"bytes"
	"testing"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/world"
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
