package wire

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/taskhub-go/durable/history"
)

// A rewind repeats the calls that an orchestration has failed for. An SDK does not say which calls those are,
// so they are found in the text of the orchestration's failure.

// failedCall is a call whose latest attempt has failed.
type failedCall struct {
	actionID, firstStep int
	message             string
}

// maxFailedCalls bounds the failed calls that a transcript remembers. It keeps the latest.
const maxFailedCalls = 1000

func (t *Transcript) noteFailedCall(reply history.Event) {
	firstStep := t.numbers.noteFailure(reply.Step)
	call := failedCall{actionID: t.numbers.actionIDOf(reply.Step), firstStep: firstStep, message: reply.Failure.Message}
	excess := max(0, len(t.failedCalls)-maxFailedCalls)
	t.failedCalls = append(t.failedCalls[excess:], call)
}

func (t *Transcript) noteRetriedCall(retry history.Event) {
	isRetried := func(call failedCall) bool { return call.firstStep == retry.FirstStep }
	t.failedCalls = slices.DeleteFunc(t.failedCalls, isRetried)
}

// blame returns the failed calls that f names by number, or else the latest one whose message f quotes.
// It gives each call by its first step.
func (t *Transcript) blame(f *history.Failure) (firstSteps []int) {
	text := ""
	for cause := f; cause != nil; cause = cause.Cause {
		text += cause.Message + "\n"
	}
	if named := t.callsNamedIn(text); len(named) > 0 {
		return named
	}
	for _, call := range slices.Backward(t.failedCalls) {
		if call.message != "" && strings.Contains(text, call.message) {
			return []int{call.firstStep}
		}
	}
	return nil
}

// actionNumber finds how the SDKs name a failed call: "task #3 failed", or "(#3) failed".
var actionNumber = regexp.MustCompile(`#(\d+)\)? failed`)

// callsNamedIn returns the first steps of the failed calls that a text gives with both number and message.
func (t *Transcript) callsNamedIn(text string) (firstSteps []int) {
	for _, match := range actionNumber.FindAllStringSubmatch(text, maxFailedCalls) {
		id, _ := strconv.Atoi(match[1]) // A number that is too large matches no call.
		i := slices.IndexFunc(t.failedCalls, func(call failedCall) bool { return call.actionID == id })
		if i < 0 {
			continue
		}
		call := t.failedCalls[i]
		before, after, quoted := strings.Cut(text, match[0]+": "+call.message)
		if quoted {
			firstSteps = append(firstSteps, call.firstStep)
			// The message of a failed child names the child's own calls too, so it is cut out.
			text = before + "\x00" + after
		}
	}
	slices.Sort(firstSteps)
	return slices.Compact(firstSteps)
}
