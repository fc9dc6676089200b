package azure

import (
	"bytes"
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"
)

var null = json.RawMessage("null")

func isNull(raw json.RawMessage) bool { return len(raw) == 0 || string(raw) == "null" }

// encode returns compact JSON that leaves <, > and & alone, as the framework does. It is for this package's own types,
// which always encode.
func encode[T any](v T) json.RawMessage {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	mustEncode(encoder.Encode(v))
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

func mustEncode(err error) {
	if err != nil {
		panic("azure: " + err.Error())
	}
}

// decodeOrZero returns the zero value for JSON that is missing or of another type.
func decodeOrZero[T string | bool | int | []byte](raw json.RawMessage) T {
	var v T
	if !isNull(raw) {
		_ = json.Unmarshal(raw, &v)
	}
	return v
}

// field is a field of a JSON object.
type field struct {
	name  string
	value json.RawMessage
}

// verbatim has an encoder write whatever encode has made, byte for byte. Two names that differ only in invalid UTF-8
// are the same once encoded.
var verbatim = []jsontext.Options{
	jsontext.PreserveRawStrings(true),
	jsontext.AllowInvalidUTF8(true),
	jsontext.AllowDuplicateNames(true),
}

// encodeObject returns a JSON object with the fields in their order, since the framework needs "$type" first.
func encodeObject(fields []field) json.RawMessage {
	var buf bytes.Buffer
	encoder := jsontext.NewEncoder(&buf, verbatim...)
	mustEncode(encoder.WriteToken(jsontext.BeginObject))
	for _, f := range fields {
		mustEncode(encoder.WriteValue(jsontext.Value(encode(f.name))))
		mustEncode(encoder.WriteValue(jsontext.Value(f.value)))
	}
	mustEncode(encoder.WriteToken(jsontext.EndObject))
	return bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
}

// unlessZero returns nil for the zero value. The framework's JSON and the SDK's options both use nil for "none".
func unlessZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// orZero is the inverse of unlessZero.
func orZero[T any](p *T) T {
	if p == nil {
		var zero T
		return zero
	}
	return *p
}
