package cli

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/corpus"
	"github.com/taskhub-go/durable/taskhub"
)

// Keys are refused without a quote, or give a codec that reads what it writes.
func FuzzEncryptionKeys(f *testing.F) {
	first, second := strings.Repeat("A", 43)+"=", strings.Repeat("b+/", 14)+"E="
	corpus.Fuzz(f, func(t *testing.T, text string) {
		a := &app{keys: keysValue{text: text, isSet: true}}
		codec, err := a.codec()
		if err != nil {
			if !errors.Is(err, taskhub.ErrInvalid) || quotesPartOf(err.Error(), text) {
				t.Fatalf("the error is %v", err)
			}
			return
		}
		keyID, encoded, err := codec.Encode([]byte("value"))
		if err != nil {
			t.Fatal(err)
		}
		decoded, err := codec.Decode(keyID, encoded)
		if err != nil || string(decoded) != "value" {
			t.Fatalf("the value is now %q: %v", decoded, err)
		}
	}, first, first+", "+second, second+","+second)
}

// quotesPartOf reports whether a message holds 16 characters in a row of what may be a key.
func quotesPartOf(message, keys string) bool {
	return slices.ContainsFunc(partOfAKey.FindAllString(message, -1), func(part string) bool {
		return strings.Contains(keys, part)
	})
}

var partOfAKey = regexp.MustCompile(`[\w+/]{16}`)

// An address with a secret never becomes the name of a file, and an error that quotes the address hides the secret.
func FuzzStoreAddressWithASecret(f *testing.F) {
	const secret = "SECRET"
	corpus.Fuzz(f, func(t *testing.T, text string) {
		if strings.Contains(text, secret) {
			return
		}
		escaped := url.QueryEscape(text + secret)
		for _, address := range []string{
			"postgres://admin:" + escaped + "@db/shop",
			"host=db password=" + escaped + " " + text,
			"AccountName=shop;AccountKey=" + escaped + ";" + text,
			"https://shop.invalid/?sig=" + escaped + "&" + text,
		} {
			a := &app{store: address}
			if a.onSQLite() {
				t.Fatalf("%q is taken for a file", address)
			}
			if shown := redact(address); strings.Contains(shown, secret) {
				t.Fatalf("%q is shown as %q", address, shown)
			}
		}
	}, "plain", "password='a", "sig=a;b", "postgres://a:b@c")
}
