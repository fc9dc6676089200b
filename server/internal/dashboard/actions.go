package dashboard

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// action is something that a person can do. Its address shows a form, and only a POST of that form does it.
type action struct {
	Verb, Label, About string
	Irreversible       bool
	Fields             []field
	// notice is shown on the next page once the action is done.
	notice string
	// ifGone, if set, is the answer to a form whose subject does not exist, as when the form is sent twice.
	ifGone string
	// back is where the form leads back to, if that is not the page of the subject.
	back string
	// describe, if set, adds to a form what a person should know of its subject before they send it.
	describe func(d *Dashboard, x *exchange, p *formPage) error
	// isOffered reports whether an instance's page has a button for the action. It is nil unless the action's subject
	// is an instance or an entity.
	isOffered func(tracking.Instance) bool
	// isOfferedForSchedule is like isOffered, for an action whose subject is a schedule.
	isOfferedForSchedule func(view.Schedule) bool
	// do returns the address to go on to, or "" for the page of the subject.
	do func(ctx context.Context, hub *taskhub.Hub, f form) (next string, err error)
}

// alreadyDone is the error of an action that an earlier form has done. The browser is sent to the address next,
// which shows the notice.
type alreadyDone struct{ next, notice string }

func (e alreadyDone) Error() string { return e.notice }

var noPayloads = taskhub.StatusOptions{OmitPayloads: true}

type field struct {
	Name, Label, Hint string
	// Kind is text, lines, json or check.
	Kind     string
	Required bool
	Value    string
}

// raw stands for every type, since the dashboard passes payloads on as they are.
type raw = history.Payload

var reasonField = field{Name: "reason", Label: "Reason", Kind: "text", Hint: "Kept in the history."}

func isEntity(in tracking.Instance) bool   { return ids.IsEntity(in.ID) }
func isLive(in tracking.Instance) bool     { return in.Status.Live() && !isEntity(in) }
func isFinished(in tracking.Instance) bool { return in.Status.Finished() && !isEntity(in) }

// actions is in the order of the buttons.
var actions = []action{
	{
		Verb:  "start",
		Label: "Start an instance",
		Fields: []field{
			{Name: "name", Label: "Orchestration", Kind: "text", Required: true},
			{Name: "input", Label: "Input", Kind: "json", Hint: `JSON, so text goes in double quotes: "Ada".`},
			{Name: "new", Label: "Instance ID", Kind: "text", Hint: "Leave it empty for a generated one."},
			{Name: "tags", Label: "Tags", Kind: "lines", Hint: "One key=value on each line."},
		},
		notice:   "Started.",
		describe: describeStart,
		do:       start,
	},
	{
		Verb:  "raise",
		Label: "Raise event",
		About: "The instance keeps the event until it waits for it.",
		Fields: []field{
			{Name: "name", Label: "Event", Kind: "text", Required: true},
			{
				Name:     "input",
				Label:    "Value",
				Kind:     "json",
				Required: true,
				Hint: "JSON of the type that the code waits for, since any other is an error there. " +
					"For no value, write null.",
			},
		},
		notice:    "The event is on its way.",
		isOffered: isLive,
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			o := taskhub.RaiseOptions{Key: f.key(), Expect: f.shownRun}
			return "", taskhub.Raise(ctx, hub, f.id, task.Event[raw](f.text("name")), f.input, &o)
		},
	},
	{
		Verb:  "signal",
		Label: "Signal",
		About: "The entity runs the operation in its turn.",
		Fields: []field{
			{Name: "name", Label: "Operation", Kind: "text", Required: true},
			{Name: "input", Label: "Input", Kind: "json", Hint: "JSON."},
		},
		notice:    "The signal is on its way.",
		isOffered: isUsersEntity,
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			operation := task.Operation[raw, raw, raw](f.text("name"))
			o := taskhub.SignalOptions{Key: f.key()}
			return "", taskhub.Signal(ctx, hub, operation, task.EntityID[raw](f.id), f.input, &o)
		},
	},
	{
		Verb:      "suspend",
		Label:     "Suspend",
		About:     "Its code stops until you resume it. What it has started goes on, and what reaches it is kept.",
		Fields:    []field{reasonField},
		notice:    "Asked to suspend.",
		isOffered: func(in tracking.Instance) bool { return isLive(in) && in.Status != history.Suspended },
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return "", hub.Suspend(ctx, f.id, f.text("reason"), &taskhub.SuspendOptions{Expect: f.shownRun})
		},
	},
	{
		Verb:      "resume",
		Label:     "Resume",
		About:     "Its code goes on, with all that has reached it meanwhile.",
		Fields:    []field{reasonField},
		notice:    "Asked to resume.",
		isOffered: func(in tracking.Instance) bool { return in.Status == history.Suspended },
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return "", hub.Resume(ctx, f.id, f.text("reason"), &taskhub.ResumeOptions{Expect: f.shownRun})
		},
	},
	rewindAction,
	chooseReset,
	confirmReset,
	restartAction,
	{
		Verb:  "cancel",
		Label: "Cancel",
		About: "Its code is told to stop, and may undo its steps first. " +
			"That reaches its children and activities, and cannot be taken back.",
		Irreversible: true,
		Fields:       []field{reasonField},
		notice:       "Asked to cancel.",
		isOffered:    func(in tracking.Instance) bool { return isLive(in) && !in.CancelRequested },
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return "", hub.Cancel(ctx, f.id, f.text("reason"), &taskhub.CancelOptions{Expect: f.shownRun})
		},
	},
	{
		Verb:  "terminate",
		Label: "Terminate",
		About: "It ends at once. No more of its code runs, so nothing that it has done is undone. " +
			"This cannot be taken back. Its children go on, unless you tick the box.",
		Irreversible: true,
		Fields:       []field{reasonField, {Name: "recursive", Label: "Also terminate its children", Kind: "check"}},
		notice:       "Asked to terminate.",
		isOffered:    isLive,
		do:           terminate,
	},
	terminateEntityAction,
	terminateLimitRecordAction,
	deleteEntityAction,
	{
		Verb:         "purge",
		Label:        "Purge",
		About:        "Its status, history, payloads and dead letters are deleted for good.",
		Irreversible: true,
		Fields:       []field{{Name: "recursive", Label: "Also purge its finished children", Kind: "check"}},
		notice:       "The instance was purged.",
		ifGone:       "The instance is already gone, so nothing more was done.",
		isOffered:    isFinished,
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			o := taskhub.PurgeOptions{Recursive: f.Has("recursive"), Expect: f.shownRun}
			return link(""), hub.Purge(ctx, f.id, &o)
		},
	},
	{
		Verb:     "retry",
		Label:    "Retry",
		About:    "The message goes to its queue again.",
		notice:   "The message was sent again.",
		ifGone:   letterIsGone,
		back:     link("dead-letters"),
		describe: describeDeadLetter,
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return link("dead-letters"), hub.RetryDeadLetter(ctx, f.id, nil)
		},
	},
	{
		Verb:         "drop",
		Label:        "Drop",
		About:        "The message is deleted for good. Whatever waits for it goes on waiting.",
		Irreversible: true,
		notice:       "The dead letter was dropped.",
		ifGone:       letterIsGone,
		back:         link("dead-letters"),
		describe:     describeDeadLetter,
		do: func(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
			return link("dead-letters"), hub.DropDeadLetter(ctx, f.id, nil)
		},
	},
	runJobAction,
}

func terminate(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
	o := taskhub.TerminateOptions{Recursive: f.Has("recursive"), Expect: f.shownRun}
	return "", hub.Terminate(ctx, f.id, f.text("reason"), &o)
}

func describeStart(d *Dashboard, _ *exchange, p *formPage) error {
	p.Submit = "Start"
	if d.Worker != nil {
		p.Names = d.Worker.Orchestrations()
	}
	return nil
}

func start(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
	lines := strings.FieldsFunc(f.text("tags"), func(r rune) bool { return r == '\n' || r == '\r' })
	tags, err := words.ParseTags("the tag", lines)
	if err != nil {
		return "", err
	}
	o := taskhub.StartOptions{ID: cmp.Or(f.text("new"), f.key()), Key: f.key(), Tags: tags}
	_, err = taskhub.Start(ctx, hub, task.Orchestration[raw, raw](f.text("name")), f.input, &o)
	return instanceLink(o.ID), err
}

// findAction returns nil if no action has the verb.
func findAction(verb string) *action {
	all := slices.Concat(actions, scheduleActions, limitActions)
	if i := slices.IndexFunc(all, func(a action) bool { return a.Verb == verb }); i >= 0 {
		return &all[i]
	}
	return nil
}

type button struct {
	Label, Link  string
	Irreversible bool
}

// buttonsFor returns the buttons of an instance. Each link names the run that is shown, and so reaches no later run.
func buttonsFor(in tracking.Instance) (buttons []button) {
	// A live instance may continue as new and still be the one that is meant, so its links name no execution.
	execution := ""
	if in.Status.Finished() {
		execution = in.ExecutionID
	}
	for _, a := range actions {
		if a.isOffered != nil && a.isOffered(in) {
			to := link(actionPage, "do", a.Verb, "id", in.ID, "run", in.Incarnation, "execution", execution)
			buttons = append(buttons, button{Label: a.Label, Link: to, Irreversible: a.Irreversible})
		}
	}
	return buttons
}
