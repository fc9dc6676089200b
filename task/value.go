package task

import (
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/payload"
)

// A value that cannot be stored fails the call that sends it. A stored value that this code
// cannot read is no failure: other code has written it, and a deploy may bring code that can.

// storedValue is a payload, with whether it was made from a Go type.
type storedValue struct {
	payload history.Payload
	typed   bool
}

func valueOf(e history.Event) storedValue { return storedValue{e.Payload, e.Typed} }

// errNoValue says that a value is absent where its type has no way to show that.
var errNoValue = errors.New("it has no value")

// errNoKnownField says that an object and its Go type have no field in common.
var errNoKnownField = errors.New("it has none of the fields of its Go type")

// encode returns the stored form of v. Strict is false only in an episode that first ran without the checks.
func encode[T any](strict bool, what string, v T) (storedValue, error) {
	write := payload.Encode[T]
	if !strict {
		write = payload.EncodeLoosely[T]
	}
	p, err := write(what, v)
	return storedValue{p, !payload.IsRaw[T]()}, err
}

// decodeInput reads the input of an orchestration or an activity, which is zero if none was given.
// What people and other languages send may have more fields than T. What a Go type has written may not.
func decodeInput[T any](what string, v storedValue) (T, error) {
	if v.typed {
		return payload.DecodeWhole[T](what, v.payload)
	}
	return payload.Decode[T](what, v.payload)
}

// decodeValue is decodeInput for an event, a result or an operation's input, where no value must not pass for zero.
func decodeValue[T any](what string, v storedValue) (T, error) {
	if payload.Lacks[T](v.payload) {
		var zero T
		return zero, fmt.Errorf("%s does not fit the Go type %T: %w", what, zero, errNoValue)
	}
	return decodeInput[T](what, v)
}

// cannotRead words an error of decoding for a status or a log, and so quotes no payload.
func cannotRead(what string, err error) string {
	if errors.Is(err, errNoValue) {
		return what + " has no value, and its Go type needs one"
	}
	if errors.Is(err, errNoKnownField) {
		return what + " has none of the fields of its Go type"
	}
	return what + " cannot be read: " + payload.Reason(err)
}

// stallOnValue stops the execution at a value that it cannot read. It does not return.
func (x *execution) stallOnValue(what string, err error) {
	x.stall(executor.UnavailableError(cannotRead(what, err) + "; deploy code that can read it"))
}

// checkTypes panics if a function's input or result would lose data in storage.
func checkTypes[In, Out any](kind, name string) {
	if err := errors.Join(payload.Check[In](), payload.Check[Out]()); err != nil {
		must(fmt.Errorf("%s %q: %w", kind, name, err))
	}
}
