package payload

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// problem says which part of a value would be lost or changed. It quotes no value and no key of a map.
type problem struct {
	// path leads from that part up to the whole value.
	path []string
	// text is the rest of a sentence that starts with the name of the part, as in "is not valid UTF-8".
	text string
}

// The steps of a path that are not the names of fields.
const (
	anElement = "[]"
	aKey      = "[key]"
)

// longestPath bounds the steps that a message shows.
const longestPath = 12

func newProblem(text string) *problem { return &problem{text: text} }

// in notes that the problem is inside a field, an element or a key. It returns nil for nil.
func (p *problem) in(step string) *problem {
	if p != nil && len(p.path) < longestPath {
		p.path = append(p.path, step)
	}
	return p
}

func (p *problem) Error() string {
	var path strings.Builder
	for _, step := range slices.Backward(p.path) {
		if path.Len() > 0 && step != anElement && step != aKey {
			path.WriteByte('.')
		}
		path.WriteString(step)
	}
	switch name := path.String(); name {
	case "":
		return "it " + p.text
	case anElement:
		return "an element " + p.text
	case aKey:
		return "a key " + p.text
	default:
		return "field " + name + " " + p.text
	}
}

// DecodeError says that a text does not fit a type. Its message may quote the text.
type DecodeError struct {
	Type  reflect.Type
	what  string
	cause error
}

func (e *DecodeError) Error() string {
	return fmt.Sprintf("%s does not fit the Go type %v: %v", e.what, e.Type, e.cause)
}

func (e *DecodeError) Unwrap() error { return e.cause }

// Problem says which part of the text does not fit, and why. It quotes no value, so it can be logged.
func (e *DecodeError) Problem() string { return withoutValues(e.cause).Error() }

// Reason describes an error of decoding without quoting any value of the payload, so that it can be logged.
func Reason(err error) string {
	e, ok := errors.AsType[*DecodeError](err)
	if !ok {
		return "the value does not fit its Go type"
	}
	return strings.TrimSpace(fmt.Sprintf("%s does not fit the Go type %v: %s", e.what, e.Type, e.Problem()))
}

// withoutValues turns the cause of a DecodeError into a problem. The errors of encoding/json may quote values.
func withoutValues(cause error) *problem {
	if found, ok := errors.AsType[*problem](cause); ok {
		return found
	}
	if _, ok := errors.AsType[*json.SyntaxError](cause); ok {
		return newProblem("is not valid JSON")
	}
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](cause)
	if !ok {
		return newProblem("was refused by the decoder of that type or of one of its fields")
	}
	kind, _, _ := strings.Cut(mismatch.Value, " ") // The value itself may follow, as in "number 2.5".
	found := newProblem(fmt.Sprintf("is a JSON %s that %v cannot hold", kind, mismatch.Type))
	if mismatch.Field != "" {
		return found.in(mismatch.Field)
	}
	return found
}
