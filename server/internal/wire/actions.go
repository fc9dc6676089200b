package wire

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

var errUnknownAction = errors.New("it is of a kind that this server does not know; upgrade the server")

// readAction returns the step that an orchestration's action asks for. The step has no number yet.
func (t *Transcript) readAction(action *pb.OrchestratorAction, now time.Time) (history.Event, error) {
	switch action.GetOrchestratorActionType().(type) {
	case *pb.OrchestratorAction_ScheduleTask:
		a := action.GetScheduleTask()
		return history.Event{
			Kind:    history.TaskScheduled,
			Name:    a.GetName(),
			Version: a.GetVersion().GetValue(),
			Payload: Payload(a.GetInput()),
			Tags:    a.GetTags(),
			Trace:   Trace(a.GetParentTraceContext()),
		}, nil
	case *pb.OrchestratorAction_CreateSubOrchestration:
		a := action.GetCreateSubOrchestration()
		return history.Event{
			Kind:    history.ChildCreated,
			Name:    a.GetName(),
			Version: a.GetVersion().GetValue(),
			Payload: Payload(a.GetInput()),
			Target:  history.Address{InstanceID: t.childID(action)},
			Tags:    a.GetTags(),
			Trace:   Trace(a.GetParentTraceContext()),
		}, nil
	case *pb.OrchestratorAction_CreateTimer:
		fireAt := cmp.Or(Time(action.GetCreateTimer().GetFireAt()), now)
		return history.Event{Kind: history.TimerCreated, FireAt: ids.Deadline(fireAt)}, nil
	case *pb.OrchestratorAction_SendEvent:
		a := action.GetSendEvent()
		return history.Event{
			Kind:    history.EventSent,
			Name:    a.GetName(),
			Payload: Payload(a.GetData()),
			Target:  history.Address{InstanceID: a.GetInstance().GetInstanceId()},
		}, nil
	case *pb.OrchestratorAction_TerminateOrchestration:
		a := action.GetTerminateOrchestration()
		return history.Event{
			Kind:      history.TerminationSent,
			Payload:   history.TextPayload(a.GetReason().GetValue()),
			Recursive: a.GetRecurse(),
			Target:    history.Address{InstanceID: a.GetInstanceId()},
		}, nil
	case *pb.OrchestratorAction_SendEntityMessage:
		return readEntityMessage(action.GetSendEntityMessage(), now)
	default:
		return history.Event{}, errUnknownAction
	}
}

// childID returns the ID that an action gives a child, or else one made of the parent's ID and the action's.
// If that would not be a valid ID, it returns none, and the engine chooses.
func (t *Transcript) childID(action *pb.OrchestratorAction) string {
	if given := action.GetCreateSubOrchestration().GetInstanceId(); given != "" {
		return given
	}
	id := fmt.Sprintf("%s:%04x", t.Self.InstanceID, action.GetId())
	if limit.CheckID(id) != nil {
		return ""
	}
	return id
}

func readEntityMessage(action *pb.SendEntityMessageAction, now time.Time) (history.Event, error) {
	if a := action.GetEntityOperationSignaled(); a != nil {
		return readOperation(history.EntitySignaled, a, now), nil
	}
	if a := action.GetEntityOperationCalled(); a != nil {
		return readOperation(history.EntityCalled, a, now), nil
	}
	if a := action.GetEntityLockRequested(); a != nil {
		return history.Event{
			Kind:     history.LockRequested,
			Section:  a.GetCriticalSectionId(),
			Entities: sortedLockSet(a.GetLockSet()),
		}, nil
	}
	if a := action.GetEntityUnlockSent(); a != nil {
		return history.Event{
			Kind:    history.LockReleased,
			Section: a.GetCriticalSectionId(),
			Target:  entityAddress(a.GetTargetInstanceId().GetValue()),
		}, nil
	}
	return history.Event{}, errUnknownAction
}

// operation is what a signal and a call to an entity have in common.
type operation interface {
	GetOperation() string
	GetInput() *wrapperspb.StringValue
	GetRequestId() string
	GetTargetInstanceId() *wrapperspb.StringValue
	GetScheduledTime() *timestamppb.Timestamp
}

func readOperation(kind history.Kind, a operation, now time.Time) history.Event {
	return history.Event{
		Kind:      kind,
		Name:      a.GetOperation(),
		Payload:   Payload(a.GetInput()),
		RequestID: a.GetRequestId(),
		Target:    entityAddress(a.GetTargetInstanceId().GetValue()),
		FireAt:    futureTime(a.GetScheduledTime(), now),
	}
}

// sortedLockSet orders the entities to lock. The SDKs differ in their order, and only one order rules out deadlock.
func sortedLockSet(given []string) (entities []string) {
	for _, id := range given {
		entities = append(entities, EntityID(id))
	}
	slices.Sort(entities)
	return slices.Compact(entities)
}

func entityAddress(id string) history.Address { return history.Address{InstanceID: EntityID(id)} }

// futureTime reads the time for which something is scheduled. It returns the zero time if that has come.
func futureTime(t *timestamppb.Timestamp, now time.Time) time.Time {
	if at := Time(t); at.After(now) {
		return ids.Deadline(at)
	}
	return time.Time{}
}
