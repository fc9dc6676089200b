package taskhub

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
)

// Codec changes what users' code supplies on its way to and from the store: payloads, entities' state, the texts of
// failures, and so on. [Encrypt] returns one; implement it to keep keys elsewhere. See [Options.Codec].
//
// Its methods are called concurrently, for each value, and never from an orchestration's code. So they must be quick:
// fetch keys beforehand, or keep them once fetched. A large value is compressed before Encode gets it.
//
// An error stalls the instance, and never fails it. Its text is logged and stored in clear, so it must quote no data.
type Codec interface {
	// Encode also names the key that Decode will need, in 1 to 64 ASCII letters, digits, dashes or underscores.
	// That ID is stored in clear.
	Encode(data []byte) (keyID string, encoded []byte, err error)
	// Decode is the inverse of Encode. For a key that it does not have, it returns [ErrNoKey].
	Decode(keyID string, encoded []byte) ([]byte, error)
}

// ErrNoKey says that a call needs a key which the hub was not opened with, or that the [Codec] has failed.
// The stored data is unharmed.
var ErrNoKey = codec.ErrNoKey

// Encrypt returns a codec that encrypts with AES-256-GCM. Each key is 32 random bytes. The first key writes, and any
// reads, so keep an old key in the list until the last instance that was written with it is purged.
func Encrypt(keys ...[]byte) (Codec, error) {
	c, err := codec.NewAES(keys)
	if err != nil {
		return nil, fmt.Errorf("encrypt: %w", err)
	}
	return c, nil
}

func attachCodec(ctx context.Context, store *storage.Hub, c Codec, log *zap.Logger) error {
	return codec.Attach(ctx, store, c, func(ctx context.Context, hub *storage.Hub) error {
		return commit.RequireLatestFormat(ctx, hub, log)
	})
}

// asStored returns a hub that works below the codec. It needs no key, and must be given nothing that users supply.
func (h *Hub) asStored() *Hub {
	stored := &Hub{store: h.store.AsStored(), log: h.log, slots: h.slots, closed: h.closed}
	stored.wireEngine()
	return stored
}

// orWithoutKey makes a call that can be repeated. If a key is missing, it makes the call again below the codec.
func (h *Hub) orWithoutKey(call func(*Hub) error) error {
	err := call(h)
	if errors.Is(err, ErrNoKey) {
		return call(h.asStored())
	}
	return err
}
