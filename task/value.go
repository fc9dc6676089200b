package task

import (
	"errors"
	"fmt"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/payload"
)

// A value that cannot be stored fails the call that sends it. A stored value that cannot be read stalls its reader
// instead, because other code has written the value, and a deploy may bring code that can read it.

// storedValue is a payload, with whether it was made from a Go type.
type storedValue struct {
	payload history.Payload
	typed   bool
}

func valueOf(e history.Event) storedValue { return storedValue{e.Payload, e.Typed} }

func (v storedValue) storeIn(e *history.Event) {
	e.Payload = v.payload
	e.Typed = v.typed
}

// errNoValue says that a value is absent where its type has no way to show that.
var errNoValue = errors.New("it has no value")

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
// A value from a person or another language may have more fields than T. A value from a Go type may not.
func decodeInput[T any](what string, v storedValue) (T, error) {
	if v.typed {
		return payload.DecodeWhole[T](what, v.payload)
	}
	return payload.Decode[T](what, v.payload)
}

// decodeValue is decodeInput for an event, a result or an operation's input. For those, a missing value is an error,
// unless T has a way to show that it is missing.
func decodeValue[T any](what string, v storedValue) (T, error) {
	if payload.LacksValue[T](v.payload) {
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
	return what + " cannot be read: " + payload.Reason(err)
}

// stallOnValue stops the execution at a value that it cannot read. It does not return.
func (x *execution) stallOnValue(problem string) {
	x.stall(executor.UnavailableError(problem + "; deploy code that can read it"))
}
