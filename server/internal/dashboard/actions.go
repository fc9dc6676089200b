package dashboard

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// action is something that a person can do. Its address shows a form, and only a POST does it.
type action struct {
	Verb, Label, About string
	// Grave marks one that cannot be undone.
	Grave  bool
	Fields []field
	notice string
	// fits reports whether an instance's page offers it. It is nil unless the subject is an instance.
	fits func(tracking.Instance) bool
	// do returns the page to go on to, or "" for that of the instance.
	do func(ctx context.Context, hub *taskhub.Hub, f form) (next string, err error)
}

type field struct {
	Name, Label, Hint string
	// Kind is text, lines, json or check.
	Kind     string
	Required bool
	Value    string
}

type raw = history.Payload

var reason = field{Name: "reason", Label: "Reason", Kind: "text", Hint: "Kept in the history."}

func isLive(in tracking.Instance) bool     { return in.Status.Live() && !ids.IsEntity(in.ID) }
func isFinished(in tracking.Instance) bool { return in.Status.Finished() && !ids.IsEntity(in.ID) }

var actions = []action{
	{
		Verb: "start", Label: "Start an instance", notice: "Started.", do: start,
		Fields: []field{
			{Name: "name", Label: "Orchestration", Kind: "text", Required: true},
			{Name: "input", Label: "Input", Kind: "json", Hint: `JSON, so text goes in double quotes: "Ada".`},
			{Name: "new", Label: "Instance ID", Kind: "text", Hint: "Leave it empty for a generated one."},
			{Name: "tags", Label: "Tags", Kind: "lines", Hint: "One key=value on each line."},
		},
	},
	{
		Verb: "raise", Label: "Raise event", About: "The instance keeps the event until it waits for it.", notice: "The event is on its way.", fits: isLive,
		Fields: []field{
			{Name: "name", Label: "Event", Kind: "text", Required: true},
			{Name: "input", Label: "Value", Kind: "json", Required: true, Hint: "JSON of the type that the code waits for, since any other is an error there. For no value, write null."},
		},
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return "", taskhub.Raise(ctx, hub, f.id, task.Event[raw](f.text("name")), f.input, &taskhub.RaiseOptions{Key: f.key(), Expect: f.shown})
		},
	},
	{
		Verb: "signal", Label: "Signal", About: "The entity runs the operation in its turn.", notice: "The signal is on its way.",
		fits:   func(in tracking.Instance) bool { return ids.IsEntity(in.ID) },
		Fields: []field{{Name: "name", Label: "Operation", Kind: "text", Required: true}, {Name: "input", Label: "Input", Kind: "json", Hint: "JSON."}},
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return "", taskhub.Signal(ctx, hub, task.Operation[raw, raw, raw](f.text("name")), task.EntityID[raw](f.id), f.input, &taskhub.SignalOptions{Key: f.key()})
		},
	},
	{
		Verb: "suspend", Label: "Suspend", Fields: []field{reason}, notice: "Asked to suspend.",
		About: "Its code stops until you resume it. What it has started goes on, and what reaches it is kept.",
		fits:  func(in tracking.Instance) bool { return isLive(in) && in.Status != history.Suspended },
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return "", hub.Suspend(ctx, f.id, f.text("reason"), &taskhub.SuspendOptions{Expect: f.shown})
		},
	},
	{
		Verb: "resume", Label: "Resume", Fields: []field{reason}, notice: "Asked to resume.", About: "Its code goes on, with all that has reached it meanwhile.",
		fits: func(in tracking.Instance) bool { return in.Status == history.Suspended },
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return "", hub.Resume(ctx, f.id, f.text("reason"), &taskhub.ResumeOptions{Expect: f.shown})
		},
	},
	{
		Verb: "rewind", Label: "Rewind", notice: "Rewound.",
		About:  "It repeats the calls that it failed for, and goes on. Their failed attempts leave the history. No step that succeeded runs again, and what a compensating step undid stays undone.",
		Fields: []field{reason, {Name: "force", Label: "Force it, even where a step may be repeated", Kind: "check"}},
		fits: func(in tracking.Instance) bool {
			return in.Status == history.Failed || strings.Contains(in.Stalled, outcome.RewindStopped)
		},
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return "", hub.Rewind(ctx, f.id, f.text("reason"), &taskhub.RewindOptions{Force: f.Has("force"), Expect: f.shown})
		},
	},
	{
		Verb: "restart", Label: "Restart", Grave: true, notice: "Restarted.", fits: isFinished,
		About:  "It runs from the top as a new instance, with the same input and tags. Every step runs again, payments too.",
		Fields: []field{{Name: "replace", Label: "Reuse this ID, and delete this run's history", Kind: "check"}},
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			if f.Has("replace") {
				return "", hub.Restart(ctx, f.id, &taskhub.RestartOptions{Expect: f.shown})
			}
			err := hub.Restart(ctx, f.id, &taskhub.RestartOptions{ID: f.key(), Key: f.key(), Expect: f.shown})
			return link("instance", "id", f.key()), err
		},
	},
	{
		Verb: "cancel", Label: "Cancel", Grave: true, Fields: []field{reason}, notice: "Asked to cancel.",
		About: "Its code is told to stop, and may undo its steps first. That reaches its children and activities, and cannot be taken back.",
		fits:  func(in tracking.Instance) bool { return isLive(in) && !in.CancelRequested },
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return "", hub.Cancel(ctx, f.id, f.text("reason"), &taskhub.CancelOptions{Expect: f.shown})
		},
	},
	{
		Verb: "terminate", Label: "Terminate", Grave: true, notice: "Asked to terminate.", fits: isLive,
		About: "It ends at once. No more of its code runs, so nothing that it has done is undone. This cannot be taken back. " +
			"Its children go on, unless you tick the box.",
		Fields: []field{reason, {Name: "recursive", Label: "Also terminate its children", Kind: "check"}},
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return "", hub.Terminate(ctx, f.id, f.text("reason"), &taskhub.TerminateOptions{Recursive: f.Has("recursive"), Expect: f.shown})
		},
	},
	{
		Verb: "purge", Label: "Purge", Grave: true, notice: "The instance was purged.", fits: isFinished,
		About:  "Its status, history, payloads and dead letters are deleted for good.",
		Fields: []field{{Name: "recursive", Label: "Also purge its finished children", Kind: "check"}},
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return link(""), hub.Purge(ctx, f.id, &taskhub.PurgeOptions{Recursive: f.Has("recursive"), Expect: f.shown})
		},
	},
	{
		Verb: "retry", Label: "Retry", About: "The message goes to its queue again.", notice: "The message was sent again.",
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return link("dead-letters"), hub.RetryDeadLetter(ctx, f.id, nil)
		},
	},
	{
		Verb: "drop", Label: "Drop", Grave: true, About: "The message is deleted for good. Whatever waits for it goes on waiting.", notice: "The dead letter was dropped.",
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return link("dead-letters"), hub.DropDeadLetter(ctx, f.id, nil)
		},
	},
	{
		Verb: "run", Label: "Run now", About: "A worker begins the job after any run in progress.", notice: "The job is queued for a worker.",
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return link("hub"), hub.RunJob(ctx, taskhub.JobName(f.id), nil)
		},
	},
}

func start(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
	lines := strings.FieldsFunc(f.text("tags"), func(r rune) bool { return r == '\n' || r == '\r' })
	tags, err := words.ParseTags("the tag", lines)
	if err != nil {
		return "", err
	}
	o := taskhub.StartOptions{ID: cmp.Or(f.text("new"), f.key()), Key: f.key(), Tags: tags}
	_, err = taskhub.Start(ctx, hub, task.Orchestration[raw, raw](f.text("name")), f.input, &o)
	return link("instance", "id", o.ID), err
}

func findAction(verb string) *action {
	if i := slices.IndexFunc(actions, func(a action) bool { return a.Verb == verb }); i >= 0 {
		return &actions[i]
	}
	return nil
}

type button struct {
	Label, Link string
	Grave       bool
}

// buttonsFor ties each to the run that is shown, so that none reaches a later one.
func buttonsFor(in tracking.Instance) (buttons []button) {
	for _, a := range actions {
		if a.fits != nil && a.fits(in) {
			execution := ""
			if in.Status.Finished() { // a live one may continue as new, and is still the one that is meant
				execution = in.ExecutionID
			}
			buttons = append(buttons, button{a.Label, link(actionPage, "do", a.Verb, "id", in.ID, "run", in.Incarnation, "execution", execution), a.Grave})
		}
	}
	return buttons
}
