// Package stored converts events, messages and heads to and from the JSON in which a store keeps them.
//
// The struct tags of those types define the form. This package uses a faster library than encoding/json, with the
// options that make the two agree.
package stored

import (
	"errors"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/taskhub-go/durable/history"
)

var (
	decoding = jsonv1.FormatDurationAsNano(true)
	encoding = jsonv2.JoinOptions(
		jsonv1.FormatDurationAsNano(true),
		jsontext.AllowInvalidUTF8(true), // Such bytes are replaced, as encoding/json does.
		jsonv2.Deterministic(true),
		jsonv2.WithMarshalers(jsonv2.MarshalToFunc(writePayload)),
	)
)

// Decode fills v from its JSON form.
func Decode[T any](text []byte, v *T) error { return jsonv2.Unmarshal(text, v, decoding) }

// Encode returns the JSON form of v, on one line.
func Encode[T any](v *T) ([]byte, error) { return jsonv2.Marshal(v, encoding) }

// writePayload writes text straight to the encoder. The payload's own method would copy a large text twice more.
func writePayload(enc *jsontext.Encoder, p *history.Payload) error {
	if p.Text() == "" {
		return errors.ErrUnsupported // The payload may be absent or a reference, which its own method writes.
	}
	return enc.WriteToken(jsontext.String(p.Text()))
}
