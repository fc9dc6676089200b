package history

import "time"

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
