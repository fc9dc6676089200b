// Package payload converts between Go values and their stored form, which is JSON.
//
// The text is always what encoding/json writes. That package drops or changes some values without an error. This one
// guarantees that a value either arrives as it was sent, or is refused with an error that names the part at fault.
// It has three checks, which all follow a type's shape (shape.go):
//
//   - A type is checked once (checktype.go). taskhub-vet applies the same check to source code (type.go).
//   - A value that is sent is checked if its type leaves any doubt (checkvalue.go). A part that has its own methods for
//     JSON is encoded, decoded and compared with the original (marshalers.go and same.go).
//   - A text that is read is checked beside the type that it was read into (checktext.go).
//
// A [Snapshot] gives the same result without a text, for the values that are plain enough (snapshot.go).
//
// The functions whose names end in Loosely skip the checks, for the replay of episodes that ran without them.
package payload

import (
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
func Check[T any]() error {
	s := shapeOf(reflect.TypeFor[T]())
	return refuseType(s, s.typeProblem)
}

// CheckDeclared is [Check] for a type in source code. No value is at hand there, so it also refuses a struct with a
// field for which [Encode] refuses every value but zero, if isWanted accepts that struct.
func CheckDeclared(t Type, isWanted func(Type) bool) error {
	s := newShapes{}.build(t)
	if found := checkType(s, map[*shape]bool{}); found != nil {
		return refuseType(s, found)
	}
	return refuseType(s, checkDroppedFields(s, isWanted, map[*shape]bool{}))
}

// refuseType returns nil if no problem was found.
func refuseType(s *shape, found *problem) error {
	if found == nil {
		return nil
	}
	return limit.Refuse(fmt.Sprintf("the Go type %v cannot be stored: %v", s.declared, found))
}

// Encode returns the stored form of v, which for a payload is itself. It fails unless the value can be read back
// as it is. What names the value in an error.
func Encode[T any](what string, v T) (history.Payload, error) {
	s := shapeOf(reflect.TypeFor[T]())
	if s.typeProblem != nil {
		return history.Payload{}, cannotStore(what, s, s.typeProblem)
	}
	p, err := EncodeLoosely(what, v)
	if err != nil {
		return history.Payload{}, err
	}
	if found := checkEncoded(s, v, p.Text()); found != nil {
		return history.Payload{}, cannotStore(what, s, found)
	}
	return p, nil
}

func cannotStore(what string, s *shape, found *problem) error {
	return limit.Refuse(fmt.Sprintf("%s cannot be stored as the Go type %v: %v", what, s.typ, found))
}

// EncodeLoosely is [Encode] without its checks, for the replay of episodes that ran without them.
func EncodeLoosely[T any](what string, v T) (history.Payload, error) {
	if p, ok := any(&v).(*history.Payload); ok {
		if p.Blob() != "" {
			return history.Payload{}, limit.Refuse(what + " is a reference to a blob; pass its text")
		}
		return *p, limit.CheckSize(what, len(p.Text()))
	}
	var buf strings.Builder // A Builder yields its text without a copy.
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	// The encoder gets a pointer, so that it finds a MarshalJSON with a pointer receiver.
	if err := enc.Encode(&v); err != nil {
		return history.Payload{}, limit.Refuse(
			fmt.Sprintf("%s cannot be encoded as JSON: %v; use a type that encoding/json accepts", what, err))
	}
	text := strings.TrimSuffix(buf.String(), "\n")
	if err := limit.CheckSize(what, len(text)); err != nil {
		return history.Payload{}, err
	}
	return history.TextPayload(text), nil
}

// Decode returns the value that p holds, or the zero value if p is absent, empty or null. It ignores the members
// that T has no field for, and fails rather than change any other.
func Decode[T any](what string, p history.Payload) (T, error) {
	return decode[T](what, p, ignoreUnknown)
}

// DecodeWhole is [Decode], but also fails if T has no field for a member whose value is not zero.
func DecodeWhole[T any](what string, p history.Payload) (T, error) {
	return decode[T](what, p, refuseUnlessZero)
}

// DecodeState is [DecodeWhole] for a value that is written back. It also refuses an unknown member whose value is zero,
// since that member would be dropped, and code that reads it into a pointer would then get nil.
func DecodeState[T any](what string, p history.Payload) (T, error) {
	return decode[T](what, p, refuseUnlessNull)
}

func decode[T any](what string, p history.Payload, unknown unknownMembers) (T, error) {
	v, err := DecodeLoosely[T](what, p)
	if err != nil {
		return v, err
	}
	s := shapeOf(reflect.TypeFor[T]())
	if found := checkText(s, p.Text(), unknown); found != nil {
		var zero T
		return zero, &DecodeError{Type: s.typ, what: what, cause: found}
	}
	return v, nil
}

// DecodeLoosely is [Decode] without its checks, for the replay of episodes that ran without them.
func DecodeLoosely[T any](what string, p history.Payload) (T, error) {
	var v, zero T
	if target, ok := any(&v).(*history.Payload); ok {
		*target = p
		return v, nil
	}
	if p.Text() == "" {
		return zero, nil
	}
	if err := json.Unmarshal([]byte(p.Text()), &v); err != nil {
		return zero, &DecodeError{Type: reflect.TypeOf(zero), what: what, cause: err}
	}
	return v, nil
}

// IsRaw reports whether T passes stored text on as it is.
func IsRaw[T any]() bool {
	t := reflect.TypeFor[T]()
	return t == payloadType || t == rawMessageType
}

// LacksValue reports whether p holds no value, and T has no way to show that.
func LacksValue[T any](p history.Payload) bool {
	text := strings.TrimSpace(p.Text())
	hasValue := (text != "" && text != "null") || p.Blob() != ""
	if hasValue {
		return false
	}
	t := reflect.TypeFor[T]()
	if t.Size() == 0 || canBeNil(t) {
		return false
	}
	// A type whose zero value is written as null, such as history.Payload, shows absence by that value.
	zero, err := marshal(reflect.New(t).Elem())
	return err != nil || string(zero) != "null"
}

// MissesEveryField reports whether p is an object with members, and T a struct that has a field for none of them.
func MissesEveryField[T any](p history.Payload) bool {
	s := shapeOf(reflect.TypeFor[T]())
	if s.typ.Kind() == reflect.Pointer {
		s = s.elem
	}
	if len(s.stored) == 0 || s.unmarshals {
		return false
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal([]byte(p.Text()), &members); err != nil {
		return false
	}
	for name := range members {
		if s.fieldNamed([]byte(name)) >= 0 {
			return false
		}
	}
	return len(members) > 0
}

// HasState reports whether an instance is an entity that has state. The instance must have been read with its
// payloads. The answer is false for an entity of the Durable Task Framework's, whose input holds more than its state.
func HasState(in tracking.Instance) bool {
	return ids.IsEntity(in.ID) && in.Status.Live() && !in.Input.IsZero() && in.Incarnation != ""
}
