// Package history is the vocabulary that every part of a hub shares: events,
// the messages that carry them, payloads, failures and statuses.
//
// An execution's history is a list of episodes. Each opens with
// [OrchestratorStarted], lists the events that arrived and then the steps that
// the orchestration took in answer, and closes with [OrchestratorCompleted].
// Events after the last episode have arrived but have not been played yet,
// because the instance is stalled or suspended, or its start time has not come.
// An entity has no history.
//
// The JSON form of these types is a stored format. It only ever gains fields
// and kinds, so a store may keep events as JSON.
package history

import (
	"strings"
	"time"
)

// Kind says what an [Event] records. Where the Durable Task Framework has the kind, the name is the same.
type Kind string

// The kinds of event. Each comment lists the fields that the kind uses beside Time.
const (
	// OrchestratorStarted opens an episode, and its Time is the orchestration's clock: Repeated, Strict.
	OrchestratorStarted Kind = "OrchestratorStarted"
	// OrchestratorCompleted closes an episode: CalledOff, PassedOver, Payload (a note, if an SDK's worker ran it).
	OrchestratorCompleted Kind = "OrchestratorCompleted"

	// ExecutionStarted starts an execution: Name, Version, Payload (input), Target (itself), Parent, Tags,
	// FireAt (scheduled start), Key, Trace, Queue, Priority, Limit, Timeout, Grace, Scheduled, Origin.
	ExecutionStarted Kind = "ExecutionStarted"
	// ExecutionTerminated asks for an end without running code: Payload (the reason, as plain text), Recursive.
	ExecutionTerminated Kind = "ExecutionTerminated"
	// ExecutionCompleted ends an execution: Step, Status, Payload (output), Failure, Blame.
	ExecutionCompleted Kind = "ExecutionCompleted"

	// In these four, Payload is the reason, as plain text.

	ExecutionSuspended Kind = "ExecutionSuspended"
	ExecutionResumed   Kind = "ExecutionResumed"
	ExecutionRewound   Kind = "ExecutionRewound" // also Forced
	CancelRequested    Kind = "CancelRequested"  // also Failure, if the instance's time limit is the cause

	// ExecutionReset marks where a reset has cut the history: Step (the first that was removed), Payload (the reason,
	// as plain text), Key, Target (the original, in a copy).
	ExecutionReset Kind = "ExecutionReset"

	// TaskScheduled calls an activity: Step, Name, Version, Payload (input), Tags, Attempt, FirstStep, Timeout,
	// Heartbeat, Shielded, Key, Trace, Queue, Priority, Limit.
	TaskScheduled Kind = "TaskScheduled"
	TaskCompleted Kind = "TaskCompleted" // Step, Payload (result)
	TaskFailed    Kind = "TaskFailed"    // Step, Failure

	// ChildCreated calls or starts an orchestration: Step, Name, Version, Payload (input), Target, Tags, Attempt,
	// FirstStep, Shielded, Detached, Unnamed, FireAt, Trace, Priority, Limit, Timeout, Grace.
	ChildCreated   Kind = "SubOrchestrationInstanceCreated"
	ChildCompleted Kind = "SubOrchestrationInstanceCompleted" // Step, Payload (result)
	ChildFailed    Kind = "SubOrchestrationInstanceFailed"    // Step, Failure

	// TimerCreated sets a timer: Step, FireAt. The timer before a retry also has that retry's Name, Attempt and
	// FirstStep.
	TimerCreated Kind = "TimerCreated"
	TimerFired   Kind = "TimerFired" // Step, FireAt

	EventSent   Kind = "EventSent"   // Step, Name, Payload, Target
	EventRaised Kind = "EventRaised" // Name, Payload, Trace, OrStart

	RequestReceived Kind = "RequestReceived" // Name, Payload (input), RequestID, Trace
	RequestAnswered Kind = "RequestAnswered" // Step, Name, RequestID, and Payload (the reply) or Failure

	// EntitySignaled asks for an operation, and for no reply: Step, Name (operation), Payload (input), Target, FireAt,
	// Section, RequestID, Trace.
	EntitySignaled Kind = "EntityOperationSignaled"
	// EntityCalled calls an operation: Step, Name (operation), Payload (input), Target, Section, RequestID, Trace.
	EntityCalled    Kind = "EntityOperationCalled"
	EntityCompleted Kind = "EntityOperationCompleted" // Step, Payload (result)
	EntityFailed    Kind = "EntityOperationFailed"    // Step, Failure

	LockRequested Kind = "EntityLockRequested" // Step, Section, Entities
	LockGranted   Kind = "EntityLockGranted"   // Step
	LockReleased  Kind = "EntityUnlockSent"    // Step, Section; from an SDK, one for each Target

	// TerminationSent is an SDK's request to terminate another instance: Step, Target, Payload (the reason), Recursive.
	TerminationSent Kind = "TerminationSent"

	// PatchMarked records that the code took the new way at a patch: Name, Strict.
	PatchMarked Kind = "PatchMarked"
	// StepKept is what a rewind or a reset keeps of a step that it has removed, in case the code takes the step again:
	// Name, Digest, Key, Target, Unnamed, Detached, Copied. If the step's outcome stands, Status (Completed or Failed),
	// Payload and Failure hold it, and Step orders the outcomes.
	StepKept Kind = "StepKept"

	// The next five serve limits. They travel in messages, and enter only the history that the engine keeps for one
	// key of a limit. Each has Limit, and all but the last have Place.

	// PlaceRequested asks for a place: Target (who asks), Priority, and for an activity the fields of its
	// TaskScheduled.
	PlaceRequested Kind = "PlaceRequested"
	// PlaceGranted tells an instance that it has its place. An activity is sent to its queue instead.
	PlaceGranted Kind = "PlaceGranted"
	// PlaceBegun says that an activity has begun, and is still running: Began.
	PlaceBegun Kind = "PlaceBegun"
	// PlaceReleased gives up a place, or the wait for one: Began, if an activity has run.
	PlaceReleased Kind = "PlaceReleased"
	// PlacesWithdrawn lists activities of its sender that are called off: CalledOff, AtEnd (the execution has ended).
	PlacesWithdrawn Kind = "PlacesWithdrawn"

	// The rest travel in messages only and never enter a history.

	// Wake asks an instance to run if it can. That of a schedule has Grace, which is how long it may be put off.
	Wake Kind = "Wake"
	// TaskStalled reports on an activity that cannot run: Step, Payload (the reason, as plain text). A report without
	// a payload says that the activity is running again.
	TaskStalled Kind = "TaskStalled"
	// StreamWritten brings items that an activity has written to its instance's streams: Step, Payload (the items).
	// Its message has a [Batch].
	StreamWritten Kind = "StreamWritten"
	// TimeLimitReached has an instance look at its time limit: FireAt.
	TimeLimitReached Kind = "TimeLimitReached"
	// RunReported tells a schedule of one of its runs: Target (the run), Scheduled, Status. Without a status
	// the run's ID was taken or, with Forced, the doctor has found the run lost.
	RunReported Kind = "RunReported"
	// ChangeAnnounced asks a busy schedule to stand still for a moment, so that a client can commit a change to it.
	ChangeAnnounced Kind = "ChangeAnnounced"
	// InputOffered asks the worker that has a schedule whether it can read an input: Name, Version, Payload.
	InputOffered Kind = "InputOffered"
)

// IsStep reports whether the kind records something that the orchestration asked for.
func (k Kind) IsStep() bool {
	switch k {
	case TaskScheduled, ChildCreated, TimerCreated, EventSent, TerminationSent, RequestAnswered,
		EntitySignaled, EntityCalled, LockRequested, LockReleased:
		return true
	default:
		return false
	}
}

// Answers returns the kind of step that k is a reply to, or "" if k is no reply.
func (k Kind) Answers() Kind {
	switch k {
	case TaskCompleted, TaskFailed:
		return TaskScheduled
	case ChildCompleted, ChildFailed:
		return ChildCreated
	case TimerFired:
		return TimerCreated
	case EntityCompleted, EntityFailed:
		return EntityCalled
	case LockGranted:
		return LockRequested
	default:
		return ""
	}
}

// Event is one entry of a history. Its [Kind] says which fields are set.
//
//json:label stored/event
type Event struct {
	Kind Kind      `json:"kind,omitzero"`
	Time time.Time `json:"time,omitzero"`
	// Step numbers a step within its execution, and ties a reply to that step.
	// The orchestration's code chooses the numbers; zero is an ordinary one.
	Step    int      `json:"step,omitzero"`
	Name    string   `json:"name,omitzero"`
	Version string   `json:"version,omitzero"`
	Payload Payload  `json:"payload,omitzero"`
	Failure *Failure `json:"failure,omitzero"`
	Status  Status   `json:"status,omitzero"`

	FireAt time.Time         `json:"fireAt,omitzero"`
	Target Address           `json:"target,omitzero"`
	Parent *Parent           `json:"parent,omitzero"`
	Tags   map[string]string `json:"tags,omitzero"`

	// Attempt counts from 2 on a retry, and FirstStep is then the Step of the
	// first attempt. Both are zero on a first attempt.
	Attempt   int `json:"attempt,omitzero"`
	FirstStep int `json:"firstStep,omitzero"`

	// Timeout bounds one attempt of an activity, or an instance. Grace is how long such an instance has to clean up.
	Timeout time.Duration `json:"timeout,omitzero"`
	Grace   time.Duration `json:"grace,omitzero"`
	// Heartbeat is how long an attempt of an activity may be silent.
	Heartbeat time.Duration `json:"heartbeat,omitzero"`

	// Scheduled is set for a run that stands for a time of a schedule.
	Scheduled *Scheduled `json:"scheduled,omitzero"`
	// Origin is set for an instance that was made from another.
	Origin *Origin `json:"origin,omitzero"`

	// Queue names the queue of an activity, or that of an instance's activities, unless it is the default one.
	Queue string `json:"queue,omitzero"`
	// Priority is nil if neither the call nor its instance has one.
	Priority *int `json:"priority,omitzero"`
	// Limit is the key under which a call or an instance needs a place. Place is set in messages about that place.
	Limit *LimitKey `json:"limit,omitzero"`
	Place *Place    `json:"place,omitzero"`

	Recursive bool `json:"recursive,omitzero"`
	// Shielded marks a step that canceling its instance does not reach.
	Shielded bool `json:"shielded,omitzero"`
	// AtEnd marks a call that was made as its execution completed or continued as new. That end does not call it off.
	AtEnd bool `json:"atEnd,omitzero"`
	// Detached marks the start of an instance that is no child: nothing waits for it.
	Detached bool `json:"detached,omitzero"`

	// Unnamed marks a child whose ID the engine has made up.
	Unnamed bool `json:"unnamed,omitzero"`
	// Forced marks a rewind that is to go on even where it may repeat a step, and
	// a start that is to replace any finished instance.
	Forced bool `json:"forced,omitzero"`
	// RerunsPurgedChild marks a rewind that is to start afresh any child that has failed and was then purged.
	RerunsPurgedChild bool `json:"rerunsPurgedChild,omitzero"`
	// Repeated marks an episode that a rewind has run again, with its old time.
	Repeated bool `json:"repeated,omitzero"`
	// Copied marks a step that another instance has taken, of which this one is a copy.
	Copied bool `json:"copied,omitzero"`
	// AfterReset marks a message to a child from an execution that a reset has made.
	AfterReset bool `json:"afterReset,omitzero"`
	// OrStart marks an event that goes to a new run, if the instance ends without having read it.
	OrStart bool `json:"orStart,omitzero"`
	// TagsLeftOut marks the message of an activity whose instance has too many tags to send along.
	TagsLeftOut bool `json:"tagsLeftOut,omitzero"`

	// Section names a set of locks within its execution, and is set on any step but a
	// timer that is taken under them. Entities lists their IDs in order.
	Section  string   `json:"section,omitzero"`
	Entities []string `json:"entities,omitzero"`

	// Blame lists the calls, by their first steps, whose errors led to a failure.
	Blame []int `json:"blame,omitzero"`
	// Key carries an identity across a rewind or a reset: an activity's idempotency key, or
	// the execution from which an orchestration's generated IDs derive.
	Key string `json:"key,omitzero"`
	// Digest ties a step to the [StepKept] event that it has used up.
	Digest string `json:"digest,omitzero"`

	// RequestID names a request, or is an SDK's own name for a message to an entity. On a start it stands for the
	// caller's key.
	RequestID string `json:"requestId,omitzero"`
	// Action is an SDK's own number for a step, where that differs from Step.
	// Some SDKs give every attempt of a call the same number.
	Action *int `json:"action,omitzero"`
	// Trace is the span that asked for the work.
	Trace *Trace `json:"trace,omitzero"`

	// Typed says that Payload was made from a Go type. Its reader must then know every field in it.
	Typed bool `json:"typed,omitzero"`
	// Began is when an attempt that failed had begun to run.
	Began time.Time `json:"began,omitzero"`
	// BeginBy is the time after which an attempt must not begin.
	BeginBy time.Time `json:"beginBy,omitzero"`
	// Retried says whether another attempt had followed a failure that a rewind has kept.
	Retried *bool `json:"retried,omitzero"`

	// Strict marks an episode in which a value that would lose data is refused. An episode
	// without the mark is replayed as it ran, with no such checks. On a [PatchMarked] event
	// it says that only code which knows the patch may replay the episode.
	Strict bool `json:"strict,omitzero"`
	// CalledOff lists the open steps that the code gave up on in an episode.
	CalledOff []int `json:"calledOff,omitzero"`
	// PassedOver lists, by their places in the history, the raised events that the code could not
	// read in an episode, and went on without.
	PassedOver []int `json:"passedOver,omitzero"`
}

// Trace is a W3C trace context.
//
//json:label stored/trace
type Trace struct {
	Parent string `json:"parent"`
	State  string `json:"state,omitzero"`
}

// Address names an instance, and optionally narrows it to one run.
//
//json:label stored/address
type Address struct {
	InstanceID string `json:"instanceId,omitzero"`
	// Incarnation names the instance from its start until it is purged or its
	// ID is reused. It survives continue-as-new. Empty means whichever is live.
	Incarnation string `json:"incarnation,omitzero"`
	// ExecutionID names one history. Empty means whichever is current.
	ExecutionID string `json:"executionId,omitzero"`
}

// Parent is the step that started a child orchestration, and that gets its outcome.
//
//json:label stored/parent
type Parent struct {
	Address
	Name string `json:"name,omitzero"`
	Step int    `json:"step,omitzero"`
	// Ancestors holds the incarnations of the parent's own ancestors, from the root down and with
	// spaces between them. It has at most the first eight.
	Ancestors string `json:"ancestors,omitzero"`
	// Places names the ancestors that hold places under limits, which the child may borrow: for each key at most the
	// nearest eight. It has pairs of a key's digest and an incarnation, with a colon inside each and spaces between
	// them.
	Places string `json:"places,omitzero"`
	// RootKey is the digest of the key of the root's limit, if the root has one.
	RootKey string `json:"rootKey,omitzero"`
	// Unshielded says that a cancel of the parent is to reach the child, even from a later execution.
	Unshielded bool `json:"unshielded,omitzero"`
	// AtEnd and BeginBy are as in the step's [Event]. They say when the child is no longer to begin.
	AtEnd   bool      `json:"atEnd,omitzero"`
	BeginBy time.Time `json:"beginBy,omitzero"`
}

// Lineage returns the incarnations of the parent and of the ancestors that it records. It is empty for nil.
func (p *Parent) Lineage() []string {
	if p == nil {
		return nil
	}
	return strings.Fields(p.Ancestors + " " + p.Incarnation)
}

// Message carries an event through a queue.
//
//json:label stored/message
type Message struct {
	// ID is the same on every copy of a message, which is how a receiver knows a duplicate.
	ID string `json:"id,omitzero"`
	// To is the receiving instance; for an activity, the instance that scheduled it.
	To Address `json:"to,omitzero"`
	// From is the sending instance, or zero for a client.
	From  Address `json:"from,omitzero"`
	Event Event   `json:"event,omitzero"`
	// Due is the time before which the message must not take effect.
	Due time.Time `json:"due,omitzero"`
	// Keyed marks an ID derived from a caller's key: the caller may send it again.
	Keyed bool `json:"keyed,omitzero"`
	// Unordered marks a message that was moved here from a store which may repeat messages, and change their order.
	Unordered bool `json:"unordered,omitzero"`
	// After is the ID of a message that must reach the same entity first.
	After string `json:"after,omitzero"`
	// With is set for a client that raises an event or else starts a run. On the event it is the start to make if no
	// run is live. On a start it is the event, with the ID of that event's message as its RequestID.
	With *Event `json:"with,omitzero"`
	// Batch is set on an activity's items for streams, and on the outcome of an activity that has written any.
	Batch *Batch `json:"batch,omitzero"`
}

// Batch numbers the messages in which one delivery of an activity sends its items for streams.
//
//json:label stored/batch
type Batch struct {
	// Sent is the time on the activity's message, and WorkItem is the key of that message in its queue. Delivery counts
	// its deliveries.
	Sent     time.Time `json:"sent"`
	WorkItem string    `json:"workItem,omitzero"`
	Delivery int       `json:"delivery,omitzero"`
	// Number counts the batches that the same delivery has sent before this message.
	Number int `json:"number,omitzero"`
}
