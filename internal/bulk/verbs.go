// Package bulk changes many instances at once, for the command line, the bulk route and the dashboard. It decides
// which instances a verb takes, and makes the hub's ordinary call for each.
//
// Each call names the run that was selected, so a change that is cut off leaves every instance either changed or as
// it was, and can be repeated. The package stores nothing but the short claims of claim.go.
package bulk

import (
	"context"
	"slices"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// Verb is something that can be done to many instances.
type Verb struct {
	// Name, Doing and Done are its words, such as "rewind", "Rewinding" and "rewound".
	Name, Doing, Done string
	// Subject says what it takes, such as "live instance".
	Subject string
	// Statuses are those of the instances that it takes.
	Statuses []history.Status
}

// These are the verbs.
var (
	Suspend   = &Verb{"suspend", "Suspending", "suspended", "live instance", limit.LiveStatuses}
	Resume    = &Verb{"resume", "Resuming", "resumed", "suspended instance", []history.Status{history.Suspended}}
	Rewind    = &Verb{"rewind", "Rewinding", "rewound", "top-level instance", []history.Status{history.Failed}}
	Restart   = &Verb{"restart", "Restarting", "restarted", "top-level instance", limit.FinishedStatuses}
	Cancel    = &Verb{"cancel", "Canceling", "canceled", "live instance", limit.LiveStatuses}
	Terminate = &Verb{"terminate", "Terminating", "terminated", "live instance", limit.LiveStatuses}
	Purge     = &Verb{"purge", "Purging", "purged", "finished instance", limit.FinishedStatuses}
)

// Verbs lists the verbs in the order of the dashboard's buttons, where the gravest come last.
var Verbs = []*Verb{Suspend, Resume, Rewind, Restart, Cancel, Terminate, Purge}

// FindVerb returns nil if no verb has the name.
func FindVerb(name string) *Verb {
	i := slices.IndexFunc(Verbs, func(v *Verb) bool { return v.Name == name })
	if i < 0 {
		return nil
	}
	return Verbs[i]
}

// Change is a verb with its options.
type Change struct {
	Verb *Verb
	// Reason is for every verb but a restart and a purge.
	Reason string
	// Recursive is for a terminate and a purge, and Force for a rewind.
	Recursive, Force bool
	// Replace has a restart reuse each ID. Otherwise the old instance stays, and the new one gets [RestartID].
	Replace bool
	// Version is that of the instances that a restart starts.
	Version task.Version
	// OnLeftRunning, unless nil, is as in [taskhub.TerminateAllOptions].
	OnLeftRunning func(id string)
}

// Run names an instance as it was when it was selected.
type Run struct{ ID, Incarnation, ExecutionID string }

// RunOf returns the present run of an instance.
func RunOf(in tracking.Instance) Run { return Run{in.ID, in.Incarnation, in.ExecutionID} }

// isInEffect reports whether an instance is already as the change would leave it.
func (c Change) isInEffect(in tracking.Instance) bool {
	switch c.Verb {
	case Suspend:
		return in.Status == history.Suspended
	case Resume:
		return in.Status.Live() && in.Status != history.Suspended
	case Cancel:
		return in.CancelRequested
	case Terminate:
		return in.Status == history.Terminated
	case Purge:
		return in.Status == ""
	default:
		return false
	}
}

// expected returns what the hub's call must find. A live instance may continue as new, and is still the one meant.
func (c Change) expected(r Run) taskhub.Expected {
	takesLiveInstances := slices.ContainsFunc(c.Verb.Statuses, history.Status.Live)
	if takesLiveInstances {
		return taskhub.Expected{Incarnation: r.Incarnation}
	}
	return taskhub.Expected{Incarnation: r.Incarnation, ExecutionID: r.ExecutionID}
}

// call makes the hub's call for one run.
func (c Change) call(ctx context.Context, hub *taskhub.Hub, r Run) error {
	seen := c.expected(r)
	switch c.Verb {
	case Suspend:
		return hub.Suspend(ctx, r.ID, c.Reason, &taskhub.SuspendOptions{Expect: seen})
	case Resume:
		return hub.Resume(ctx, r.ID, c.Reason, &taskhub.ResumeOptions{Expect: seen})
	case Rewind:
		return c.whileClaimed(ctx, hub, r, c.rewind)
	case Restart:
		return c.whileClaimed(ctx, hub, r, c.restart)
	case Cancel:
		return hub.Cancel(ctx, r.ID, c.Reason, &taskhub.CancelOptions{Expect: seen})
	case Terminate:
		o := taskhub.TerminateOptions{Recursive: c.Recursive, OnLeftRunning: c.OnLeftRunning, Expect: seen}
		return hub.Terminate(ctx, r.ID, c.Reason, &o)
	default:
		return hub.Purge(ctx, r.ID, &taskhub.PurgeOptions{Recursive: c.Recursive, Expect: seen})
	}
}
