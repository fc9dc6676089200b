package wire

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// Outcome reads a worker's answer to a turn whose clock was now. An action that a hub
// cannot carry out fails the instance: the worker would only ask for it again.
func (t *Transcript) Outcome(r *pb.OrchestratorResponse, now time.Time) executor.Outcome {
	out, err := t.outcome(r, now)
	if err != nil {
		end := &history.Event{Kind: history.ExecutionCompleted, Step: len(t.taken), Status: history.Failed, Failure: refusal(err)}
		return executor.Outcome{End: end, KeepsStatus: true}
	}
	return out
}

func (t *Transcript) outcome(r *pb.OrchestratorResponse, now time.Time) (out executor.Outcome, err error) {
	// Nothing shows whether an SDK's code has read the clock.
	out.CustomStatus, out.Volatile = Payload(r.GetCustomStatus()), true
	if err := limit.CheckSize("the custom status", len(out.CustomStatus.Text())); err != nil {
		return out, err
	}
	actions := slices.Clone(r.GetActions())
	slices.SortStableFunc(actions, func(a, b *pb.OrchestratorAction) int { return cmp.Compare(a.GetId(), b.GetId()) })
	section, used := t.section, map[int]bool{}
	for _, a := range actions {
		id := int(a.GetId())
		if end := a.GetCompleteOrchestration(); end != nil {
			if out.End, out.Carry, err = t.end(id, end, now); err != nil {
				return out, err
			}
			continue
		} else if t.taken[id] {
			continue
		}
		e, err := t.action(a, now)
		switch e.Step = id; {
		case e.Kind == history.LockReleased: // .NET gives all of a section's the same ID
			section = ""
		case used[id]:
			err = errors.New("another action has the same ID")
		case e.Kind != history.LockRequested && e.Kind != history.TimerCreated:
			e.Section = section
		}
		if err = cmp.Or(err, checkStep(e)); err != nil {
			return out, fmt.Errorf("action %d: %w", id, err)
		}
		out.Steps, used[id] = append(out.Steps, e), true
	}
	return out, nil
}

func (t *Transcript) action(a *pb.OrchestratorAction, now time.Time) (history.Event, error) {
	switch a.GetOrchestratorActionType().(type) {
	case *pb.OrchestratorAction_ScheduleTask:
		s := a.GetScheduleTask()
		return history.Event{
			Kind: history.TaskScheduled, Name: s.GetName(), Version: s.GetVersion().GetValue(), Payload: Payload(s.GetInput()),
			Tags: s.GetTags(), Trace: Trace(s.GetParentTraceContext()),
		}, nil
	case *pb.OrchestratorAction_CreateSubOrchestration:
		s := a.GetCreateSubOrchestration()
		id := s.GetInstanceId()
		if usual := fmt.Sprintf("%s:%04x", t.Self.InstanceID, a.GetId()); id == "" && limit.CheckID(usual) == nil {
			id = usual
		}
		return history.Event{
			Kind: history.ChildCreated, Name: s.GetName(), Version: s.GetVersion().GetValue(), Payload: Payload(s.GetInput()),
			Target: history.Address{InstanceID: id}, Tags: s.GetTags(), Trace: Trace(s.GetParentTraceContext()),
		}, nil
	case *pb.OrchestratorAction_CreateTimer:
		return history.Event{Kind: history.TimerCreated, FireAt: ids.Deadline(cmp.Or(Time(a.GetCreateTimer().GetFireAt()), now))}, nil
	case *pb.OrchestratorAction_SendEvent:
		s := a.GetSendEvent()
		return history.Event{
			Kind: history.EventSent, Name: s.GetName(), Payload: Payload(s.GetData()), Target: history.Address{InstanceID: s.GetInstance().GetInstanceId()},
		}, nil
	case *pb.OrchestratorAction_TerminateOrchestration:
		s := a.GetTerminateOrchestration()
		return history.Event{
			Kind: history.TerminationSent, Payload: history.TextPayload(s.GetReason().GetValue()), Recursive: s.GetRecurse(),
			Target: history.Address{InstanceID: s.GetInstanceId()},
		}, nil
	case *pb.OrchestratorAction_SendEntityMessage:
		return entityMessage(a.GetSendEntityMessage(), now)
	default:
		return history.Event{}, errUnknownAction
	}
}

var errUnknownAction = errors.New("it is of a kind that this server does not know; upgrade the server")

func entityMessage(a *pb.SendEntityMessageAction, now time.Time) (history.Event, error) {
	if s := a.GetEntityOperationSignaled(); s != nil {
		return history.Event{
			Kind: history.EntitySignaled, Name: s.GetOperation(), Payload: Payload(s.GetInput()), RequestID: s.GetRequestId(),
			Target: entity(s.GetTargetInstanceId().GetValue()), FireAt: due(s.GetScheduledTime(), now),
		}, nil
	}
	if s := a.GetEntityOperationCalled(); s != nil {
		return history.Event{
			Kind: history.EntityCalled, Name: s.GetOperation(), Payload: Payload(s.GetInput()), RequestID: s.GetRequestId(),
			Target: entity(s.GetTargetInstanceId().GetValue()), FireAt: due(s.GetScheduledTime(), now),
		}, nil
	}
	if s := a.GetEntityLockRequested(); s != nil {
		e := history.Event{Kind: history.LockRequested, Section: s.GetCriticalSectionId()}
		for _, id := range s.GetLockSet() {
			e.Entities = append(e.Entities, EntityID(id))
		}
		slices.Sort(e.Entities) // SDKs differ in their order, and only one order rules out deadlock
		e.Entities = slices.Compact(e.Entities)
		return e, nil
	}
	if s := a.GetEntityUnlockSent(); s != nil {
		return history.Event{Kind: history.LockReleased, Section: s.GetCriticalSectionId(), Target: entity(s.GetTargetInstanceId().GetValue())}, nil
	}
	return history.Event{}, errUnknownAction
}

func entity(id string) history.Address { return history.Address{InstanceID: EntityID(id)} }

// due is zero for a time that has come.
func due(t *timestamppb.Timestamp, now time.Time) time.Time {
	if at := Time(t); at.After(now) {
		return ids.Deadline(at)
	}
	return time.Time{}
}

// checkStep holds an SDK's step to the limits that Go code has.
func checkStep(e history.Event) error {
	target := e.Target.InstanceID
	errs := []error{
		limit.CheckSize("its input", len(e.Payload.Text())), limit.CheckTags(e.Tags), limit.CheckVersion(e.Version),
		limit.CheckOptional("request ID", e.RequestID), limit.CheckOptional("section ID", e.Section),
	}
	switch e.Kind {
	case history.TaskScheduled:
		errs = append(errs, limit.CheckName("activity name", e.Name))
	case history.ChildCreated:
		if errs = append(errs, limit.CheckName("orchestration name", e.Name)); target != "" {
			errs = append(errs, limit.CheckID(target))
		}
	case history.EventSent:
		if ids.IsEntity(target) {
			return fmt.Errorf("it sends an event to the entity %.60q; in .NET, connect with UseDurableTaskScheduler, which has the entity messages that this server reads", target)
		}
		errs = append(errs, limit.CheckName("event name", e.Name), limit.CheckID(target))
	case history.TerminationSent:
		errs = append(errs, limit.CheckID(target))
	case history.EntitySignaled, history.EntityCalled:
		errs = append(errs, limit.CheckOptional("operation name", e.Name), limit.CheckEntity(target))
	case history.LockRequested:
		if n := len(e.Entities); n == 0 || n > limit.LockSet {
			return fmt.Errorf("it locks %d entities; lock 1 to %d", n, limit.LockSet)
		}
		for _, id := range e.Entities {
			errs = append(errs, limit.CheckEntity(id))
		}
		errs = append(errs, limit.CheckName("section ID", e.Section))
	case history.LockReleased:
		errs = append(errs, limit.CheckOptional("entity ID", target))
	}
	return cmp.Or(errs...)
}

func (t *Transcript) end(id int, a *pb.CompleteOrchestrationAction, now time.Time) (end *history.Event, carry []history.Event, err error) {
	end = &history.Event{Kind: history.ExecutionCompleted, Step: id, Payload: Payload(a.GetResult())}
	switch text := end.Payload.Text(); a.GetOrchestrationStatus() {
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_COMPLETED:
		end.Status = history.Completed
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_FAILED:
		end.Status = history.Failed
		end.Failure = Failure(cmp.Or(a.GetFailureDetails(), &pb.TaskFailureDetails{
			ErrorType: "error", ErrorMessage: cmp.Or(text, "the orchestration failed"), StackTrace: a.GetDetails(),
		}))
		end.Blame = t.blame(end.Failure)
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_TERMINATED:
		end.Status, end.Failure = history.Terminated, executor.Termination(text)
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_CANCELED:
		end.Status, end.Failure = history.Canceled, executor.Cancellation(text)
	case pb.OrchestrationStatus_ORCHESTRATION_STATUS_CONTINUED_AS_NEW:
		end.Status, end.Version = history.ContinuedAsNew, cmp.Or(a.GetNewVersion().GetValue(), t.version)
		for _, e := range a.GetCarryoverEvents() {
			if raised := e.GetEventRaised(); raised != nil {
				carry = append(carry, history.Event{Kind: history.EventRaised, Time: now, Name: raised.GetName(), Payload: Payload(raised.GetInput())})
				err = cmp.Or(err, limit.CheckName("event name", raised.GetName()), limit.CheckSize("an event", len(raised.GetInput().GetValue())))
			}
		}
	default:
		err = fmt.Errorf("an orchestration cannot end as %v", a.GetOrchestrationStatus())
	}
	return end, carry, cmp.Or(err, limit.CheckVersion(end.Version), limit.CheckSize("the output", len(end.Payload.Text())))
}

// stepNumber finds how the SDKs name a failed step: "task #3 failed", or "(#3) failed".
var stepNumber = regexp.MustCompile(`#(\d+)\)? failed`)

// blame returns the failed steps that f names by number, or else the latest whose text it quotes.
func (t *Transcript) blame(f *history.Failure) (steps []int) {
	text := ""
	for ; f != nil; f = f.Cause {
		text += f.Message + "\n"
	}
	for _, match := range stepNumber.FindAllStringSubmatch(text, maxFailed) {
		n, _ := strconv.Atoi(match[1]) // one that is too large matches no step
		// The text of a child's failure names that child's steps too.
		if i := slices.IndexFunc(t.failed, func(e history.Event) bool { return e.Step == n }); i >= 0 {
			if before, after, quoted := strings.Cut(text, match[0]+": "+t.failed[i].Failure.Message); quoted {
				steps, text = append(steps, n), before+"\x00"+after
			}
		}
	}
	for _, e := range slices.Backward(t.failed) {
		if len(steps) == 0 && e.Failure.Message != "" && strings.Contains(text, e.Failure.Message) {
			steps = append(steps, e.Step)
		}
	}
	slices.Sort(steps)
	return slices.Compact(steps)
}
