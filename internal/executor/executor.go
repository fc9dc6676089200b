// Package executor is the seam between the engine and whatever runs users'
// code. History goes in and steps come out; an executor stores and sends nothing.
package executor

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/stream"
)

// The codes of failures that the engine itself records.
const (
	Panic        history.ErrorCode = "Panic"
	Terminated   history.ErrorCode = "Terminated"
	Canceled     history.ErrorCode = "Canceled"
	Timeout      history.ErrorCode = "Timeout"
	ChildExists  history.ErrorCode = "ChildExists"
	HistoryLimit history.ErrorCode = "HistoryLimit"
	LockBroken   history.ErrorCode = "LockBroken"
)

// NotBegun is the type of the failure of an attempt that never ran. It is not among the failure's codes, so an error
// that wraps the failure does not pass for it.
const NotBegun history.ErrorCode = "NotBegun"

// Failure returns a failure that has this code and text.
func Failure(code history.ErrorCode, text string) *history.Failure {
	return &history.Failure{Type: string(code), Codes: []history.ErrorCode{code}, Message: text}
}

// IsEngineFailure reports whether f, which may be nil, is the engine's own failure of
// this code, and not one that wraps it.
func IsEngineFailure(f *history.Failure, code history.ErrorCode) bool {
	return f != nil && f.Cause == nil && f.Type == string(code)
}

// Termination returns the failure of an instance that was terminated.
func Termination(reason string) *history.Failure { return decision(Terminated, "terminated", reason) }

// Cancellation returns the failure of an instance that was canceled.
func Cancellation(reason string) *history.Failure { return decision(Canceled, "canceled", reason) }

func decision(code history.ErrorCode, text, reason string) *history.Failure {
	f := Failure(code, text)
	if reason != "" {
		f.Message += fmt.Sprintf(": %.1000s", reason)
	}
	f.NonRetriable = true // or a parent's retry policy would undo the operator's decision
	return f
}

// TimedOut returns the failure of an instance that its time limit has stopped, given the failure that has ended it.
func TimedOut(end *history.Failure) *history.Failure {
	f := *end
	f.Type = string(Timeout)
	if !slices.Contains(f.Codes, Timeout) {
		f.Codes = append([]history.ErrorCode{Timeout}, f.Codes...)
	}
	return &f
}

// YieldLimit is how long users' code may take over one episode or one batch of operations.
const YieldLimit = time.Minute

// UnavailableError says for a person why [Execution.Run] or an [Entity] cannot run
// the code just now. The instance stalls, and is tried again.
type UnavailableError string

func (e UnavailableError) Error() string { return string(e) }

// ErrKillsWorkers is the error of code that keeps killing workers. Only an operator has that code tried again.
var ErrKillsWorkers = errors.New("its code was running each time that several workers in a row died")

// Executor finds the code of orchestrations and entities.
type Executor interface {
	// Orchestration finds exactly that version. The empty one is a version like any other.
	Orchestration(name, version string) (Orchestration, bool)
	// DefaultVersion is the version for an execution that has asked for none.
	DefaultVersion(name string) string
	// Entity takes a name in lower case.
	Entity(name string) (Entity, bool)
	// Orchestrates reports whether it has any code that needs a partition. That can change.
	Orchestrates() bool
}

// Orchestration makes an execution that has played no history yet.
type Orchestration func(log *zap.Logger) Execution

// Execution is one run of an orchestration's code. Its methods are called one
// at a time. After an error, or an outcome that ends it, only Close is called.
type Execution interface {
	// Replay plays one committed episode. The payloads of its steps may be left
	// out. An error says, for a person, how the code departs from the history.
	Replay(episode []history.Event) error
	// Run plays the new events of an episode. The first is OrchestratorStarted.
	Run(ctx context.Context, events []history.Event) (Outcome, error)
	// Close frees the execution without its code noticing.
	Close()
}

// Rehearser is an [Execution] that can show what its code asks for during a replay.
type Rehearser interface {
	// Rehearse is Replay, and also returns the recorded steps as the code has taken them,
	// with the inputs that it gives them today. After an error it returns those that matched,
	// and as extra those that the code took in place of the next.
	// The error is an [UnknownPatchesError] if the code has not asked about a patch that the episode took.
	Rehearse(episode []history.Event) (matched, extra []history.Event, _ error)
	// FillResults has the code read a result that has no value as one with every part set, and not as zero.
	FillResults()
}

// UnknownPatchesError names the patches that a recorded episode took, and that the code has not asked about.
type UnknownPatchesError []string

func (e UnknownPatchesError) Error() string {
	return "the history has taken patch " + strconv.Quote(e[0]) +
		", but the code calls neither Patched nor RetirePatch for it there"
}

// Breakable is an [Execution] whose code can break the rules in a way that may leave a call blocked for good.
type Breakable interface {
	// Broken returns a channel that is closed once the code has done so.
	Broken() <-chan struct{}
}

// Stateless is an [Execution] whose code keeps nothing between its turns, and so replays the whole history at each.
type Stateless interface {
	// ReplaysEachTurn does nothing, and only marks the type.
	ReplaysEachTurn()
}

// EarlyStopper is an [Execution] that can leave the rest of an episode unplayed, at no cost for each of those events.
type EarlyStopper interface {
	// StopAtContinueAsNew says that the next episode is the first, and has only raised events after the start. If the
	// code continues as new in it, the outcome counts the later events as Unplayed, and leaves them out of Carry.
	StopAtContinueAsNew()
}

// ErrOwnGoroutine is the error of an execution whose code has used its context on another goroutine.
const ErrOwnGoroutine UnavailableError = "the orchestration used its context or a future on a goroutine of its own; " +
	"use task.Go in place of the go statement, and deploy that"

// Outcome is an execution's answer to the events of one episode.
type Outcome struct {
	// Steps are the new steps, numbered by the executor, and its PatchMarked events.
	// The engine stamps them, and completes the address of a child.
	Steps []history.Event
	// End, if set, is the ExecutionCompleted event.
	End *history.Event
	// StepsAtLastWait is how many steps the code had taken when it last waited, or 0 if the executor cannot tell.
	StepsAtLastWait int
	// Carry holds the unread events that go on to the next execution or, after any other end, to the next run.
	Carry        []history.Event
	CustomStatus history.Payload
	// Unplayed counts the events at the end of the episode that an [EarlyStopper] has not looked at.
	Unplayed int
	// Awaits is nil if the executor cannot tell.
	Awaits *Awaits
	// CalledOff lists the steps that the code has given up on, and PassedOver the places of the
	// raised events that it could not read and has gone on without.
	CalledOff, PassedOver []int
	// Unread counts, by name, the raised events that the code has not taken.
	Unread map[string]int
	// Taken lists the requests that the code has taken, by their IDs.
	Taken []string
	// Refused says, by their IDs, why the code cannot read requests.
	Refused map[string]string
	// TakesNoRequests says that the code has no way to take a request.
	TakesNoRequests bool
	// Items holds what the code has sent to streams.
	Items stream.Writes
	// KeepsStatus says that this execution has set no custom status, so that the stored one stays.
	KeepsStatus bool
	// Note is stored as the payload of the episode's OrchestratorCompleted event.
	Note history.Payload
}

// Awaits is what a history does not show: which events and requests, and which of its open
// timers, the code is blocked on. Its JSON form is stored.
//
//json:label stored/awaits
type Awaits struct {
	Events   []string `json:"events,omitzero"`
	Requests []string `json:"requests,omitzero"`
	Timers   []int    `json:"timers,omitzero"`
	// Timeouts has those of the timers that bound a wait for an event or a request.
	Timeouts []WaitTimeout `json:"timeouts,omitzero"`
}

// WaitTimeout ties a timer to the event or the request whose wait it bounds. Its JSON form is stored.
//
//json:label stored/wait-timeout
type WaitTimeout struct {
	Timer     int    `json:"timer"`
	Name      string `json:"name"`
	IsRequest bool   `json:"isRequest,omitzero"`
}

// UnreadName returns the name under which a status counts an event or a request that the code has not taken.
func UnreadName(e *history.Event) string {
	if e.Kind == history.RequestReceived {
		return "request " + e.Name
	}
	return e.Name
}

// IsFromTimeLimit reports whether a cancel or a terminate is that of the instance's time limit, and not a client's.
func IsFromTimeLimit(e history.Event) bool { return e.Failure != nil }

// FirstStep returns the step that began the call that a step belongs to.
func FirstStep(e history.Event) int {
	if e.Attempt > 1 {
		return e.FirstStep
	}
	return e.Step
}

// Episodes yields the episodes of a history that holds no unplayed event.
func Episodes(events []history.Event) iter.Seq[[]history.Event] {
	return func(yield func([]history.Event) bool) {
		for from, to := 0, 1; from < len(events); to++ {
			if to == len(events) || events[to].Kind == history.OrchestratorStarted {
				if !yield(events[from:to]) {
					return
				}
				from = to
			}
		}
	}
}

// Lacking names, for a person, a version of an orchestration that code does not have.
func Lacking(code Executor, name, version string) string {
	switch {
	case version != "":
		return fmt.Sprintf("version %s of orchestration %s", version, name)
	case code.DefaultVersion(name) != "":
		return "orchestration " + name + " without a version"
	default:
		return "orchestration " + name
	}
}
