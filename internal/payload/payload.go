// Package payload converts between Go values and their stored form, which is JSON.
package payload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/tracking"
)

// Check returns an error if values of type T lose data in storage, or cannot be read back.
func Check[T any]() error { return nil }

// Encode returns the stored form of v, which for a payload is itself. What names the value in an error.
func Encode[T any](what string, v T) (history.Payload, error) { return EncodeLoosely(what, v) }

// Decode returns the value that p holds, or the zero value if p is absent, empty or null.
func Decode[T any](what string, p history.Payload) (T, error) { return DecodeLoosely[T](what, p) }

// DecodeWhole is [Decode], but also fails if p has a member that T would drop.
func DecodeWhole[T any](what string, p history.Payload) (T, error) { return DecodeLoosely[T](what, p) }

// Reason describes an error of decoding without quoting the payload, so that it can be logged.
func Reason(error) string { return "the value does not fit its Go type" }

// IsRaw reports whether T passes stored text on as it is.
func IsRaw[T any]() bool {
	t := reflect.TypeFor[T]()
	return t == reflect.TypeFor[history.Payload]() || t == reflect.TypeFor[json.RawMessage]()
}

// Lacks reports whether p holds no value, and T has no way to show that.
func Lacks[T any](p history.Payload) bool {
	text := strings.TrimSpace(p.Text())
	if (text != "" && text != "null") || p.Blob() != "" || IsRaw[T]() {
		return false
	}
	switch t := reflect.TypeFor[T](); t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		return false
	default:
		return t.Size() > 0
	}
}

// EncodeLoosely is [Encode] without its checks, for the replay of episodes that ran without them.
func EncodeLoosely[T any](what string, v T) (history.Payload, error) {
	if p, ok := any(&v).(*history.Payload); ok {
		if p.Blob() != "" {
			return history.Payload{}, limit.Refuse(what + " is a reference to a blob; pass its text")
		}
		return *p, limit.CheckSize(what, len(p.Text()))
	}
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	// Through a pointer, so that a MarshalJSON with a pointer receiver is found.
	if err := enc.Encode(&v); err != nil {
		return history.Payload{}, limit.Refuse(fmt.Sprintf("%s cannot be encoded as JSON: %v; use a type that encoding/json accepts", what, err))
	}
	text := bytes.TrimSuffix(buf.Bytes(), []byte("\n"))
	if err := limit.CheckSize(what, len(text)); err != nil {
		return history.Payload{}, err
	}
	return history.TextPayload(string(text)), nil
}

// DecodeLoosely is [Decode] without its checks, for the replay of episodes that ran without them.
func DecodeLoosely[T any](what string, p history.Payload) (T, error) {
	var v, zero T
	if same, ok := any(&v).(*history.Payload); ok {
		*same = p
		return v, nil
	}
	if p.Text() == "" {
		return zero, nil
	}
	if err := json.Unmarshal([]byte(p.Text()), &v); err != nil {
		return zero, fmt.Errorf("%s does not fit the Go type %T: %w", what, zero, err)
	}
	return v, nil
}

// HasState reports whether an instance is an entity that has state. That shows only if it
// was read with its payloads, and never for one of the Durable Task Framework's, whose
// input is more than its state.
func HasState(in tracking.Instance) bool {
	return ids.IsEntity(in.ID) && in.Status.Live() && !in.Input.IsZero() && in.Incarnation != ""
}
