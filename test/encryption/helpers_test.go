package encryption

import (
	"bytes"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/world"
	"github.com/taskhub-go/durable/taskhub"
)

func TestMain(m *testing.M) { world.RunTests(m) }

// keys returns a codec that has one key for each letter.
func keys(letters string) taskhub.Codec {
	var all [][]byte
	for _, letter := range []byte(letters) {
		all = append(all, bytes.Repeat([]byte{letter}, 32))
	}
	codec, err := taskhub.Encrypt(all...)
	if err != nil {
		panic(err)
	}
	return codec
}

// idOfA is the ID of the key a, and placeholder is what shows for a value under that key.
const (
	idOfA       = "4fac70c5"
	placeholder = "(encrypted with key " + idOfA + ")"
)

// open starts a process with a codec, which may be nil.
func open(w *world.World, codec taskhub.Codec) *world.Process {
	w.Helper()
	w.Options.Codec = codec
	return w.Client()
}

// failingCodec stands for one whose key service can be down.
type failingCodec struct {
	taskhub.Codec
	encodeFails, decodeFails atomic.Bool
}

var errServiceDown = errors.New("the key service is down")

func (c *failingCodec) Encode(data []byte) (string, []byte, error) {
	if c.encodeFails.Load() {
		return "", nil, errServiceDown
	}
	return c.Codec.Encode(data)
}

func (c *failingCodec) Decode(keyID string, encoded []byte) ([]byte, error) {
	if c.decodeFails.Load() {
		return nil, errServiceDown
	}
	return c.Codec.Decode(keyID, encoded)
}
