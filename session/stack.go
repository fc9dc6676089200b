package session

import (
	"context"
	"runtime/pprof"
	"strconv"
	"strings"
)

const (
	maxStackFrames = 16
	// taskPackage begins the names of the functions through which the engine calls users' code.
	taskPackage = "github.com/taskhub-go/durable/task."
)

// labelGoroutine lets stackOf find the calling goroutine. The coroutines that it starts inherit the label.
func labelGoroutine(label string) {
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("taskhub", label)))
}

// stackOf says where users' code is in the goroutine that has this label and is no parked coroutine.
func stackOf(label string) string {
	// This form of the profile has labels. It has no arguments, which could be payloads.
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1)
	for goroutine := range strings.SplitSeq(profile.String(), "\n\n") {
		_, frames, hasLabel := strings.Cut(goroutine, ":"+strconv.Quote(label)+"}\n")
		usersFrames, _, isUnderTask := strings.Cut(frames, "\t"+taskPackage)
		isParked := strings.Contains(usersFrames, "\titer.Pull")
		if !hasLabel || !isUnderTask || isParked {
			continue
		}
		if stack := formatFrames(usersFrames); stack != "" {
			return stack
		}
	}
	return " a place that could not be found"
}

// formatFrames takes lines of a profile, such as "#	0x4a5b	main.Pay+0x1b	/app/pay.go:12".
func formatFrames(frames string) string {
	var stack []string
	for line := range strings.Lines(frames) {
		fields := strings.Fields(line)
		if len(fields) > 3 && len(stack) < maxStackFrames {
			function, _, _ := strings.Cut(fields[2], "+0x")
			stack = append(stack, "\n  "+function+" at "+strings.Join(fields[3:], " "))
		}
	}
	return strings.Join(stack, "")
}
