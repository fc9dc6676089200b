package codec

import (
	"errors"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/corpus"
)

// An encrypted text that has been altered is refused, or gives the original value. It never gives another.
func FuzzAlteredEncryptedText(f *testing.F) {
	c := coderWith(f, "ba")
	pinnedKeyID, _, _ := splitEncoded(pinnedText)
	corpus.Fuzz(f, func(t *testing.T, text string) {
		// The codec is also called directly, since the coder would catch its panic.
		if data, err := c.codec.Decode(pinnedKeyID, []byte(text)); err == nil {
			t.Fatalf("bytes that no key has encrypted give %q", data)
		}
		want := text
		if isEncoded(text) {
			want = "4111 1111"
		}
		got, err := c.decodeText(text)
		_, isRefused := errors.AsType[*Error](err)
		if !isRefused && (err != nil || got != want) {
			t.Fatalf("it is read as %q: %v", got, err)
		}
	}, pinnedText, prefix+pinnedKeyID+":")
}
