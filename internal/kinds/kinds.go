// Package kinds says how the engine treats each kind of event. A new kind gets one row in its table.
//
// Which kinds are steps, and which step a reply answers, is public and is in package history.
package kinds

import "github.com/taskhub-go/durable/history"

// Rules is the row of one kind. A kind that this release does not know has the zero Rules.
type Rules struct {
	// Reply and FailedReply are the kinds that answer a step. Both are empty if nothing answers it.
	Reply, FailedReply history.Kind
	// Traced says that a step passes its trace on to the work that it asks for.
	Traced bool

	// Control says that a message tells a live instance what to do, and needs none of its code to take effect.
	Control bool
	// StaysUnread says that an event waits until the code takes it, also across a continue-as-new or a rewind.
	StaysUnread bool
	// ForEntity says that a message joins an entity's inbox.
	ForEntity bool
	// Operation says that a message runs an entity's code.
	Operation bool

	// ForLimit says that a message is for the record of a limit's key.
	ForLimit bool

	// Overtakes says that a message may pass those that wait in its queue. Events and requests may not, since they
	// must take effect in the order of their sending.
	Overtakes bool
	// OftenObsolete says that such messages outlive their purpose as a matter of course, so a discard is no news.
	OftenObsolete bool
	// Rebuildable says that a delayed message can be made again from the record of its receiver.
	Rebuildable bool
}

var table = map[history.Kind]Rules{
	history.OrchestratorStarted:   {},
	history.OrchestratorCompleted: {},

	history.ExecutionStarted:    {Overtakes: true},
	history.ExecutionCompleted:  {},
	history.ExecutionTerminated: {Control: true},
	history.ExecutionSuspended:  {Control: true},
	history.ExecutionResumed:    {Control: true},
	history.ExecutionRewound:    {},
	history.ExecutionReset:      {OftenObsolete: true},
	history.CancelRequested:     {Control: true},

	history.TaskScheduled: {Reply: history.TaskCompleted, FailedReply: history.TaskFailed, Traced: true},
	history.TaskCompleted: {Overtakes: true},
	history.TaskFailed:    {Overtakes: true},
	history.TaskStalled:   {Overtakes: true, OftenObsolete: true},

	history.ChildCreated:   {Reply: history.ChildCompleted, FailedReply: history.ChildFailed, Traced: true},
	history.ChildCompleted: {Overtakes: true},
	history.ChildFailed:    {Overtakes: true},

	history.TimerCreated: {Reply: history.TimerFired, FailedReply: history.TimerFired},
	history.TimerFired:   {Overtakes: true, OftenObsolete: true, Rebuildable: true},

	history.EventSent:       {},
	history.EventRaised:     {StaysUnread: true},
	history.TerminationSent: {},

	history.RequestReceived: {StaysUnread: true},
	history.RequestAnswered: {},
	// Batches have numbers, by which their instance puts them in order.
	history.StreamWritten:    {Overtakes: true, OftenObsolete: true},
	history.TimeLimitReached: {OftenObsolete: true, Rebuildable: true},

	history.EntitySignaled: {Traced: true, ForEntity: true, Operation: true},
	history.EntityCalled: {
		Reply: history.EntityCompleted, FailedReply: history.EntityFailed,
		Traced: true, ForEntity: true, Operation: true,
	},
	history.EntityCompleted: {Overtakes: true},
	history.EntityFailed:    {Overtakes: true},

	history.LockRequested: {Reply: history.LockGranted, FailedReply: history.LockGranted, ForEntity: true},
	history.LockGranted:   {Overtakes: true},
	history.LockReleased:  {ForEntity: true},

	// Calls get their places in the order of their requests, and a withdrawal must follow its request.
	history.PlaceRequested:  {ForLimit: true},
	history.PlacesWithdrawn: {ForLimit: true},
	history.PlaceReleased:   {ForLimit: true},
	history.PlaceBegun:      {ForLimit: true, Overtakes: true},
	history.PlaceGranted:    {Overtakes: true, OftenObsolete: true},

	history.RunReported:     {OftenObsolete: true},
	history.InputOffered:    {Overtakes: true},
	history.ChangeAnnounced: {Overtakes: true, OftenObsolete: true},

	history.PatchMarked: {},
	history.StepKept:    {},
	history.Wake:        {Overtakes: true, OftenObsolete: true, Rebuildable: true},
}

// Of returns the rules of a kind.
func Of(kind history.Kind) Rules { return table[kind] }

// GetsReply reports whether the orchestration that takes a step gets an outcome for it.
func GetsReply(step history.Event) bool { return Of(step.Kind).Reply != "" && !step.Detached }
