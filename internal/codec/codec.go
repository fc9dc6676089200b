package codec

import (
	"context"
	"errors"
	"fmt"
)

// Codec is as taskhub.Codec, whose comments are the contract.
type Codec interface {
	Encode(data []byte) (keyID string, encoded []byte, err error)
	Decode(keyID string, encoded []byte) ([]byte, error)
}

// ErrNoKey matches every [*Error]. A codec returns it for a key that it does not have.
var ErrNoKey = errors.New("the key is missing")

const remedy = "give the key in Options.Codec, or to the command in TASKHUB_ENCRYPTION_KEY"

// Error says that a value cannot be decoded or encoded here. The value itself is unharmed.
type Error struct {
	// Writing says that a value could not be encoded. Otherwise one could not be decoded.
	Writing bool
	// KeyID is that of the value, if it is known.
	KeyID string
	// Cause is the codec's own error, or ErrNoKey. It is not unwrapped, since the engine must not act on what it wraps.
	Cause error
}

func (e *Error) Error() string {
	switch {
	case e.KeyID == "" && e.IsKeyMissing():
		return "the hub is encrypted, and this process has no key; " + remedy
	case e.Writing:
		return fmt.Sprintf("the codec cannot encode: %v", e.Cause)
	case e.IsKeyMissing():
		return fmt.Sprintf("data is encrypted with key %s, which this process does not have; %s", e.KeyID, remedy)
	default:
		return fmt.Sprintf("the codec cannot decode data that has key %s: %v", e.KeyID, e.Cause)
	}
}

// Is reports whether target is ErrNoKey.
func (e *Error) Is(target error) bool { return target == ErrNoKey }

// IsKeyMissing tells a key that the process lacks from a codec that has failed, and may soon work again.
func (e *Error) IsKeyMissing() bool { return errors.Is(e.Cause, ErrNoKey) }

// errNoCodec refuses a write.
var errNoCodec = &Error{Writing: true, Cause: ErrNoKey}

type placeholdersKey struct{}

// WithPlaceholders returns a context in which a read gives a placeholder for each value that it cannot decode.
// What is read in this way is for a person, and must never be written back or reach users' code.
func WithPlaceholders(ctx context.Context) context.Context {
	if ctx.Value(placeholdersKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, placeholdersKey{}, true)
}

// WithoutPlaceholders returns a context on which [WithPlaceholders] has no effect.
func WithoutPlaceholders(ctx context.Context) context.Context {
	return context.WithValue(ctx, placeholdersKey{}, false)
}

func wantsPlaceholders(ctx context.Context) bool {
	wanted, _ := ctx.Value(placeholdersKey{}).(bool)
	return wanted
}
