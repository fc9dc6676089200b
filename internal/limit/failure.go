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
	// deepText bounds each text of a failure that has reached failureDepth. Each ancestor of a failed
	// child stores the failure again, so without this bound a deep chain would cost the square of its depth.
	deepText = 512
)

// Failure returns a copy of f and its causes within the bounds, or nil for nil.
func Failure(f *history.Failure) *history.Failure {
	f = prune(f, failureDepth)
	if depthOf(f) < failureDepth {
		return f
	}
	for level := f; level != nil; level = level.Cause {
		level.Message = clipMiddle(level.Message, deepText)
		level.Stack = clip(level.Stack, deepText)
		if len(level.Properties) > deepText {
			level.Properties = ""
		}
	}
	return f
}

func depthOf(f *history.Failure) (depth int) {
	for ; f != nil; f = f.Cause {
		depth++
	}
	return depth
}

// prune returns a copy of f that has at most so many levels, each within the bounds of one level.
func prune(f *history.Failure, depth int) *history.Failure {
	if f == nil || depth == 0 {
		return nil
	}
	c := &history.Failure{
		Type:         clip(f.Type, codeText),
		Message:      clip(f.Message, failureText),
		Stack:        clip(f.Stack, failureText),
		NonRetriable: f.NonRetriable,
		RetryAfter:   f.RetryAfter,
		Cause:        prune(f.Cause, depth-1),
	}
	if len(f.Properties) <= failureText { // They are JSON, and so cannot be cut.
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

// clip cuts a text to about size bytes. A text that has been cut does not change if it is clipped again.
func clip(text string, size int) string {
	const mark = "… (cut short)"
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) > size+len(mark) {
		text = strings.ToValidUTF8(text[:size], "") + mark
	}
	return text
}

// clipMiddle cuts the middle out of an error's text. The start names the latest calls, and the end has the first cause.
func clipMiddle(text string, size int) string {
	const mark = " … "
	if len(text) <= size+len(mark) {
		return text
	}
	start := strings.ToValidUTF8(text[:size/4], "")
	end := strings.ToValidUTF8(text[len(text)-size*3/4:], "")
	return start + mark + end
}

// FailureSize returns the bytes of text in f, which may be nil, and its causes.
func FailureSize(f *history.Failure) (n int) {
	for ; f != nil; f = f.Cause {
		n += len(f.Message) + len(f.Stack) + len(f.Properties)
	}
	return n
}
