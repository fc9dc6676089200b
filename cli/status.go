package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// shownWaits is how many of an instance's waits a person is shown.
const shownWaits = 10

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status ID",
		Short:   "Show an instance, and what it is waiting for",
		Example: a.examples("status order-001", "status order-001 --json"),
		Args:    argsFromUse,
		RunE:    a.onHub(a.showStatus),
	}
}

func (a *app) showStatus(ctx context.Context, hub *taskhub.Hub, args []string) error {
	in, err := hub.Status(ctx, args[0], nil)
	if err != nil {
		return err
	}
	v := view.Of(in)
	if in.Status.Live() {
		v.WaitingFor, err = hub.Explain(ctx, in.ID, nil)
		// If the history cannot be read, the status is still shown, since it says what is wrong.
		if err != nil && !errors.Is(err, tracking.ErrCorrupt) {
			return err
		}
	}
	v.Streams, err = hub.Streams(ctx, in.ID, nil)
	if err != nil && !errors.Is(err, tracking.ErrCorrupt) {
		return err
	}
	return printResult(a, v, describeInstance(in, v))
}

func describeInstance(in tracking.Instance, v view.Instance) string {
	inputName := "Input"
	if ids.IsEntity(in.ID) {
		inputName = "State"
	}
	outputName := "Output"
	var message, stack string
	if in.Status == history.Terminated {
		outputName = "Reason"
	} else if in.Failure != nil {
		message = words.Shorten(in.Failure.Message, shownPayload)
		stack = outermostStack(in.Failure)
	}
	return formatFields([]field{
		{"ID", in.ID},
		{"Name", in.Name},
		{"Version", in.Version},
		{"Status", statusText(in)},
		{"Stalled", in.Stalled},
		{"Waiting for", describeWaits(v.WaitingFor)},
		{"Unread events", describeUnread(in.Unread)},
		{"Unanswered", describeRequests(in.Requests)},
		{"Streams", describeStreams(v.Streams)},
		{"Parent", v.ParentInstanceID},
		{"Origin", describeOrigin(in.Origin)},
		{"Scheduled for", describeScheduled(in.Scheduled)},
		{"Queue", in.Queue},
		{"Priority", describePriority(in.Priority)},
		{"Limit", describeLimitKey(in.Limit)},
		{"Time limit", describeTimeLimit(in)},
		{"Tags", describeTags(in.Tags)},
		{"Created", words.FormatTime(in.CreatedAt)},
		{"Starts", words.FormatTime(in.StartAt)},
		{"Updated", words.FormatTime(in.UpdatedAt)},
		{"Finished", words.FormatTime(in.FinishedAt)},
		{inputName, shortenPayload(in.Input.Text())},
		{"Custom status", shortenPayload(in.CustomStatus.Text())},
		{outputName, shortenPayload(in.Output.Text())},
		{"Error", message},
		{"Stack", stack},
	})
}

func describeOrigin(o *history.Origin) string {
	switch {
	case o == nil:
		return ""
	case o.Copied:
		return "a copy of " + o.InstanceID + ", made by a reset"
	default:
		return "a restart of " + o.InstanceID
	}
}

func describeScheduled(s *history.Scheduled) string {
	switch {
	case s == nil:
		return ""
	case s.Schedule == "":
		return words.FormatTime(s.At)
	default:
		return words.FormatTime(s.At) + ", by schedule " + s.Schedule
	}
}

func describePriority(priority int) string {
	if priority == 0 {
		return ""
	}
	return strconv.Itoa(priority)
}

func describeRequests(n int) string {
	if n == 0 {
		return ""
	}
	return words.Plural(n, "request")
}

func describeStreams(streams []tracking.Stream) string {
	var parts []string
	for _, s := range streams {
		parts = append(parts, fmt.Sprintf("%s (%s)", s.Name, words.Plural(int(s.Length), "item")))
	}
	return words.Shorten(strings.Join(parts, ", "), shownPayload)
}

func describeTimeLimit(in tracking.Instance) string {
	limit := in.TimeLimit
	switch {
	case limit == nil:
		return ""
	case in.Status.Finished():
		return words.Age(limit.Timeout)
	case limit.TerminateAt.IsZero():
		return fmt.Sprintf("%s, until %s", words.Age(limit.Timeout), words.FormatTime(limit.CancelAt))
	default:
		return fmt.Sprintf("%s, which has passed; it is terminated at %s",
			words.Age(limit.Timeout), words.FormatTime(limit.TerminateAt))
	}
}

func describeLimitKey(key *history.LimitKey) string {
	if key == nil {
		return ""
	}
	return fmt.Sprintf("%s, key %q", key.Name, key.Key)
}

func statusText(in tracking.Instance) string {
	if in.CancelRequested && in.Status.Live() {
		return string(in.Status) + " (canceling)"
	}
	return string(in.Status)
}

// outermostStack returns the first stack in a chain of causes.
func outermostStack(failure *history.Failure) string {
	for f := failure; f != nil; f = f.Cause {
		if f.Stack != "" {
			return f.Stack
		}
	}
	return ""
}

func describeWaits(waits []tracking.Wait) string {
	var lines []string
	for _, w := range waits[:min(len(waits), shownWaits)] {
		lines = append(lines, w.String())
	}
	if len(waits) > shownWaits {
		lines = append(lines, fmt.Sprintf("and %d more; --json shows all", len(waits)-shownWaits))
	}
	return strings.Join(lines, "\n")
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

func describeTags(tags map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		pairs = append(pairs, key+"="+words.Printable(tags[key]))
	}
	return strings.Join(pairs, ", ")
}
