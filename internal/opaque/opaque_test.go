package opaque

import (
	"encoding/base64"
	"net/url"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/corpus"
)

type place struct {
	ID       string `json:"i"`
	Position int64  `json:"p"`
	IsNewest bool   `json:"n"`
}

// A text is no token and gives the zero value, or gives a value whose token fits a URL and gives that value again.
func FuzzOpaqueTokens(f *testing.F) {
	const prefix = "place_"
	corpus.Fuzz(f, func(t *testing.T, text string) {
		for _, token := range []string{text, prefix + base64.RawURLEncoding.EncodeToString([]byte(text))} {
			first, isToken := Parse[place](prefix, token)
			if !isToken && first != (place{}) {
				t.Fatalf("what is no token gives %+v", first)
			}
			written := Token(prefix, first)
			second, isToken := Parse[place](prefix, written)
			if !isToken || second != first || url.QueryEscape(written) != written {
				t.Fatalf("%+v has the token %q, which gives %+v", first, written, second)
			}
		}
	}, `{"i":"order-17","p":946684800000000,"n":true}`, Token(prefix, place{ID: "é"}))
}
