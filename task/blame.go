package task

import (
	"slices"
	"strings"
)

// callError is the error of a call. It tells a rewind which step to go back to.
type callError struct {
	what      string
	firstStep int
	failure   *Failure
}

func (e *callError) Error() string { return e.what + ": " + e.failure.Message }
func (e *callError) Unwrap() error { return e.failure }

// blame returns the first steps of the calls that have made an execution fail. Those are the calls whose errors err
// wraps or, if it wraps none, the failed calls whose errors the failure quotes.
func blame(err error, failure *Failure, failedCalls []*callError) []int {
	steps := wrappedCalls(err)
	if len(steps) == 0 {
		steps = quotedCalls(failure.Message, failedCalls)
	}
	slices.Sort(steps)
	return slices.Compact(steps)
}

func wrappedCalls(err error) (firstSteps []int) {
	walk(err, func(err error) {
		if e, ok := err.(*callError); ok { //nolint:errorlint // walk does the unwrapping
			firstSteps = append(firstSteps, e.firstStep)
		}
	})
	return firstSteps
}

// quotedCalls returns one call for each error that the text quotes: the latest that has failed with those words.
func quotedCalls(text string, failedCalls []*callError) (firstSteps []int) {
	candidates := slices.Clone(failedCalls)
	slices.Reverse(candidates)
	// The longest go first, since one error's text may be part of another's.
	slices.SortStableFunc(candidates, func(a, b *callError) int { return len(b.Error()) - len(a.Error()) })
	for _, e := range candidates {
		before, after, isQuoted := strings.Cut(text, e.Error())
		if isQuoted {
			firstSteps = append(firstSteps, e.firstStep)
			text = before + "\x00" + after // Each quote counts for one call only.
		}
	}
	return firstSteps
}
