package codec

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
)

func coderWith(t testing.TB, letters string) coder {
	t.Helper()
	var keys [][]byte
	for _, letter := range []byte(letters) {
		keys = append(keys, bytes.Repeat([]byte{letter}, KeyBytes))
	}
	c, err := NewAES(keys)
	if err != nil {
		t.Fatal(err)
	}
	return coder{c}
}

func encoded(t testing.TB, c coder, text string) string {
	t.Helper()
	text, err := c.encodeText(text)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // This never fails.
	return string(data)
}

// pinnedText is "4111 1111" under the key of 32 times the letter a. It is never made again.
const pinnedText = "taskhub:encrypted:4fac70c5:" +
	"07fzXQb7pK9dL83TIeL4Zq1K78r0e3AqlXdtyqmbJft_C87W9unT_XKkBPjnE4Np6HvZghrO"

func TestStoredTextStaysReadable(t *testing.T) {
	if got, err := coderWith(t, "ba").decodeText(pinnedText); got != "4111 1111" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestKeysOfTheWrongSizeAreRefusedWithoutAQuote(t *testing.T) {
	for _, keys := range [][][]byte{nil, {[]byte("hunter2")}, {make([]byte, KeyBytes), make([]byte, 16)}} {
		if _, err := NewAES(keys); !errors.Is(err, limit.ErrInvalid) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%d keys: %v", len(keys), err)
		}
	}
}

func TestEqualTextsAreEncodedDifferently(t *testing.T) {
	c := coderWith(t, "a")
	if first, second := encoded(t, c, "same"), encoded(t, c, "same"); first == second {
		t.Error(first)
	}
}

func TestTextIsCompressedBeforeItIsEncrypted(t *testing.T) {
	if size := len(encoded(t, coderWith(t, "a"), strings.Repeat("text ", 2000))); size > 1000 {
		t.Errorf("it has %d bytes", size)
	}
}

func TestWriterTakesANewSubkeyInTime(t *testing.T) {
	c := coderWith(t, "a")
	before := encoded(t, c, "before")
	first := c.codec.(*aesCodec).writing.Load()
	first.uses.Store(usesOfSubkey)
	after := encoded(t, c, "after")
	if c.codec.(*aesCodec).writing.Load().salt == first.salt {
		t.Error("the salt is the same")
	}
	for _, text := range []string{before, after} {
		if _, err := coderWith(t, "a").decodeText(text); err != nil {
			t.Error(err)
		}
	}
}

func TestAlteredTextIsNeverDecoded(t *testing.T) {
	c := coderWith(t, "a")
	text := encoded(t, c, "twelve bytes")
	for i := strings.LastIndex(text, ":") + 1; i < len(text); i++ {
		other := "A"
		if text[i] == 'A' {
			other = "B"
		}
		for _, altered := range []string{text[:i], text[:i] + other + text[i+1:]} {
			_, err := c.decodeText(altered)
			if failure, isOurs := errors.AsType[*Error](err); !isOurs || failure.IsKeyMissing() {
				t.Fatalf("at %d: %v", i, err)
			}
		}
	}
}

// wrongCodec breaks its contract in each call.
type wrongCodec struct{}

func (wrongCodec) Encode(data []byte) (string, []byte, error) { return "no: ID", data, nil }

func (wrongCodec) Decode(string, []byte) ([]byte, error) { panic("hunter2") }

func TestCodecThatBreaksItsContractOnlyFails(t *testing.T) {
	c := coder{wrongCodec{}}
	_, encodeErr := c.encodeText("text")
	_, decodeErr := c.decodeText(pinnedText)
	for _, err := range []error{encodeErr, decodeErr} {
		if !errors.Is(err, ErrNoKey) || strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	}
}

func TestPlaceholderIsNeverStored(t *testing.T) {
	c := coderWith(t, "a").encoder()
	c.payload(new(history.EncryptedPayload("k")))
	if c.err == nil {
		t.Error("it was encoded")
	}
}

func TestWhatFitsInClearFitsWhenItIsEncoded(t *testing.T) {
	c := coderWith(t, "a")
	for _, own := range []storage.Traits{{PayloadBytes: 16 << 10}, {PayloadBytes: 90 << 10, PayloadUnits: 30 << 10}} {
		hub := &storage.Hub{Traits: traitsForClear(own), Encoding: new(wrapper)}
		if text := encoded(t, c, noise(hub.Traits.PayloadBytes)); !own.Holds(text) {
			t.Errorf("a payload has %d bytes", len(text))
		}
		messages := `{"event":{"payload":"1"}}`
		stateOf := func() string { return `{"outbox":[` + messages + `]}` }
		for HoldsState(hub, stateOf()) {
			if text := c.encoder().document(stateOf(), stateShape); !own.Holds(text) {
				t.Fatalf("a state has %d bytes", len(text))
			}
			messages += "," + messages
		}
	}
}

func TestBoardCarriesDigestsWhoseKeyIsMissing(t *testing.T) {
	const inClear = `{"schedules":{"byName":{"n":{"variants":[{"digest":"d1"}],"inForce":"d1"}}}}`
	stored := coderWith(t, "a").encoder().document(inClear, boardShape)
	if strings.Contains(stored, `"d1"`) {
		t.Fatal(stored)
	}
	read := (&conversion{coder: coderWith(t, "b"), direction: carrying}).document(stored, boardShape)
	written := (&conversion{coder: coderWith(t, "b"), direction: recarrying}).document(read, boardShape)
	if got := coderWith(t, "a").decoder(t.Context()).document(written, boardShape); got != inClear {
		t.Error(got)
	}
}

// A back end moves a long column, which is encoded already, to a compressed blob of its own.
func TestBlobOfAnEncodedColumnIsDecoded(t *testing.T) {
	c := coderWith(t, "a")
	blob := storage.Blob{Name: "i/1/history-2-Input.json.gz", Data: storage.CompressText(encoded(t, c, "text"))}
	if got, err := storage.Expand(c.decoder(t.Context()).blob(blob), 100); string(got) != "text" {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzTextsAndBlobsComeBackAsTheyWere(f *testing.F) {
	for _, text := range []string{"", "1", prefix, pinnedText, noise(5000), `{"outbox":[{"event":{"payload":"x"}`} {
		f.Add(text)
	}
	c := coderWith(f, "a")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = c.decodeText(text)
		c.decoder(context.Background()).document(text, stateShape)
		if got, err := c.decodeText(encoded(t, c, text)); got != text || err != nil {
			t.Errorf("the text is now %q: %v", got, err)
		}
		for _, name := range []string{"i/1/progress-2.json", "i/1/history-2-Payload.json.gz"} {
			stored := c.encoder().blob(storage.Blob{Name: name, Data: []byte(text)})
			if got := c.decoder(t.Context()).blob(storage.Blob{Name: name, Data: stored}); string(got) != text {
				t.Errorf("blob %s is now %q", name, got)
			}
		}
	})
}
