package wire

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/taskhub-go/durable/history"
)

// failedCall is a call whose latest attempt has failed.
type failedCall struct {
	actionID, firstStep int
	message             string
}

// maxFailed bounds the failed calls that a transcript remembers. It keeps the latest.
const maxFailed = 1000

// actionNumber finds how the SDKs name a failed call: "task #3 failed", or "(#3) failed".
var actionNumber = regexp.MustCompile(`#(\d+)\)? failed`)

// blame returns the failed calls that f names by number, or else the latest one whose text f quotes.
// It gives each call by its first step.
func (t *Transcript) blame(f *history.Failure) (firstSteps []int) {
	text := ""
	for ; f != nil; f = f.Cause {
		text += f.Message + "\n"
	}
	for _, match := range actionNumber.FindAllStringSubmatch(text, maxFailed) {
		id, _ := strconv.Atoi(match[1]) // A number that is too large matches no call.
		i := slices.IndexFunc(t.failed, func(call failedCall) bool { return call.actionID == id })
		if i < 0 {
			continue
		}
		// The text of a child's failure names that child's calls too, so it is cut out.
		before, after, quoted := strings.Cut(text, match[0]+": "+t.failed[i].message)
		if quoted {
			firstSteps = append(firstSteps, t.failed[i].firstStep)
			text = before + "\x00" + after
		}
	}
	for _, call := range slices.Backward(t.failed) {
		if len(firstSteps) == 0 && call.message != "" && strings.Contains(text, call.message) {
			firstSteps = append(firstSteps, call.firstStep)
		}
	}
	slices.Sort(firstSteps)
	return slices.Compact(firstSteps)
}
