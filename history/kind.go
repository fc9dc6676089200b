package history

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
