package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/tracking"
)

// shownPayload is how much of a payload a person is shown.
const shownPayload = 2000

// shownWaits is how many of an instance's waits a person is shown.
const shownWaits = 10

// shown returns as much of a payload as a person is shown.
func shown(whole string) string {
	text := words.Brief(whole, shownPayload)
	if text != whole {
		text += fmt.Sprintf(" (%d bytes; --json shows all)", len(whole))
	}
	return words.Printable(text)
}

func statusText(in tracking.Instance) string {
	if in.CancelRequested && in.Status.Live() {
		return string(in.Status) + " (canceling)"
	}
	return string(in.Status)
}

func describeInstance(in tracking.Instance, waits []tracking.Wait) string {
	v := view.Of(in)
	var tags []string
	for _, key := range slices.Sorted(maps.Keys(in.Tags)) {
		tags = append(tags, key+"="+words.Printable(in.Tags[key]))
	}
	show := func(p history.Payload) string { return shown(p.Text()) }
	output, failure, stack := [2]string{"Output", show(in.Output)}, "", ""
	if in.Status == history.Terminated {
		output[0] = "Reason"
	} else if in.Failure != nil {
		failure = words.Brief(in.Failure.Message, shownPayload)
		for f := in.Failure; f != nil && stack == ""; f = f.Cause {
			stack = f.Stack
		}
	}
	input := "Input"
	if ids.IsEntity(in.ID) {
		input = "State"
	}
	var waiting []string
	for _, w := range waits[:min(len(waits), shownWaits)] {
		waiting = append(waiting, w.String())
	}
	if len(waits) > shownWaits {
		waiting = append(waiting, fmt.Sprintf("and %d more; --json shows all", len(waits)-shownWaits))
	}
	return fields(
		[2]string{"ID", in.ID}, [2]string{"Name", in.Name}, [2]string{"Version", in.Version}, [2]string{"Status", statusText(in)},
		[2]string{"Stalled", in.Stalled}, [2]string{"Waiting for", strings.Join(waiting, "\n")}, [2]string{"Unread events", describeUnread(in.Unread)},
		[2]string{"Parent", v.ParentInstanceID}, [2]string{"Tags", strings.Join(tags, ", ")},
		[2]string{"Created", words.Clock(in.CreatedAt)}, [2]string{"Starts", words.Clock(in.StartAt)},
		[2]string{"Updated", words.Clock(in.UpdatedAt)}, [2]string{"Finished", words.Clock(in.FinishedAt)},
		[2]string{input, show(in.Input)}, [2]string{"Custom status", show(in.CustomStatus)}, output,
		[2]string{"Error", failure}, [2]string{"Stack", stack},
	)
}

// describeUnread lists the events that an instance has not taken.
func describeUnread(counts map[string]int) string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		if n := counts[name]; n > 1 {
			name += fmt.Sprintf(" (%d)", n)
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func eventCells(v replay.Event) []string {
	step, details := "", []string{string(v.Status)}
	if v.Step != nil {
		step = fmt.Sprint(*v.Step)
	}
	if v.Attempt > 1 {
		details = append(details, fmt.Sprintf("attempt %d", v.Attempt))
	}
	if v.Version != "" {
		details = append(details, "version "+v.Version)
	}
	if v.EventType == history.ChildCreated {
		details = append(details, "as "+v.InstanceID)
	} else if v.EventType.IsStep() && v.InstanceID != "" {
		details = append(details, "to "+v.InstanceID)
	}
	details = append(details, words.Brief(strings.Join(v.Entities, ", "), 100))
	if !v.FireAt.IsZero() {
		details = append(details, "at "+words.Clock(v.FireAt))
	}
	if v.Failure != nil {
		details = append(details, words.Brief(v.Failure.Message, 100))
	} else {
		details = append(details, words.Brief(string(v.Payload), 60))
	}
	details = slices.DeleteFunc(details, func(s string) bool { return s == "" })
	return []string{
		fmt.Sprint(v.Position), v.Timestamp.Format("2006-01-02 15:04:05.000Z"), string(v.EventType), step, v.Name, strings.Join(details, "  "),
	}
}
