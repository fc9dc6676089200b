package limit

import (
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
)

// A failure is stored in line with its event, so each of its parts is bounded.
const (
	failureText  = 128 << 10
	failureCodes = 64
	failureDepth = 8
	codeText     = 1 << 10
	// deepText bounds each text of a failure that has all its levels. Each ancestor of a failed
	// child stores the failure again, so without it a deep chain would cost the square of its depth.
	deepText = 512
)

// Failure returns a copy of f and its causes within the bounds, or nil for nil.
func Failure(f *history.Failure) *history.Failure {
	f = prune(f, failureDepth)
	depth := 0
	for level := f; level != nil; level = level.Cause {
		depth++
	}
	for level := f; level != nil && depth == failureDepth; level = level.Cause {
		level.Message, level.Stack = clipMiddle(level.Message, deepText), clip(level.Stack, deepText)
		if len(level.Properties) > deepText {
			level.Properties = ""
		}
	}
	return f
}

func prune(f *history.Failure, depth int) *history.Failure {
	if f == nil || depth == 0 {
		return nil
	}
	c := &history.Failure{
		Type:         clip(f.Type, codeText),
		Message:      clip(f.Message, failureText),
		Stack:        clip(f.Stack, failureText),
		NonRetriable: f.NonRetriable,
		Cause:        prune(f.Cause, depth-1),
	}
	if len(f.Properties) <= failureText {
		c.Properties = f.Properties
	}
	for _, code := range f.Codes {
		code = history.ErrorCode(clip(string(code), codeText))
		if len(c.Codes) < failureCodes && !slices.Contains(c.Codes, code) {
			c.Codes = append(c.Codes, code)
		}
	}
	return c
}

// clip gives the same text again if it is applied twice.
func clip(text string, size int) string {
	const mark = "… (cut short)"
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) > size+len(mark) {
		text = strings.ToValidUTF8(text[:size], "") + mark
	}
	return text
}

// clipMiddle keeps the start of a text, which says where it has come through, and the end, which has its first cause.
func clipMiddle(text string, size int) string {
	const mark = " … "
	if len(text) <= size+len(mark) {
		return text
	}
	return strings.ToValidUTF8(text[:size/4], "") + mark + strings.ToValidUTF8(text[len(text)-size*3/4:], "")
}

// FailureSize returns the bytes of text in f, which may be nil, and its causes.
func FailureSize(f *history.Failure) (n int) {
	for ; f != nil; f = f.Cause {
		n += len(f.Message) + len(f.Stack) + len(f.Properties)
	}
	return n
}
