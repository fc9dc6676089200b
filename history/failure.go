package history

import (
	"slices"
	"time"
)

// ErrorCode is an error that keeps its identity through storage. Declare one as
// a constant and wrap it; [errors.Is] then finds it in the [Failure] that comes
// out of an activity, a child or a client's wait.
type ErrorCode string

// Error returns the code's text.
func (c ErrorCode) Error() string { return string(c) }

// Failure is an error in its stored form.
//
//json:label stored/failure
type Failure struct {
	// Type is the error's first code, or else the name of its type.
	Type string `json:"type"`
	// Message is the whole text of the error, that of its causes included.
	Message string `json:"message"`
	// Codes lists every code that the error wrapped.
	Codes []ErrorCode `json:"codes,omitzero"`
	// Stack is where a panic happened.
	Stack string `json:"stack,omitzero"`
	// NonRetriable stops a retry policy.
	NonRetriable bool `json:"nonRetriable,omitzero"`
	// RetryAfter, unless zero, is the delay that a retry policy takes in place of its own.
	RetryAfter time.Duration `json:"retryAfter,omitzero"`
	// Properties is a JSON object that an SDK has added, or empty.
	Properties string `json:"properties,omitzero"`
	// Cause is the failure of an activity or child that led to this one.
	Cause *Failure `json:"cause,omitzero"`
}

// Error returns the failure's message.
func (f *Failure) Error() string { return f.Message }

// Is reports whether target is one of the failure's codes.
func (f *Failure) Is(target error) bool {
	code, ok := target.(ErrorCode)
	return ok && (f.Type == string(code) || slices.Contains(f.Codes, code))
}

// Unwrap returns the failure's cause, if it has one.
func (f *Failure) Unwrap() error {
	if f.Cause == nil {
		return nil
	}
	return f.Cause
}
