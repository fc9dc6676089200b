package replay

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/jsonfile"
	"github.com/taskhub-go/durable/internal/limit"
)

// Event is an event as the command line prints it. It has all that a replay needs.
//
//json:label export/event
type Event struct {
	Position    int                `json:"position"`
	EventType   history.Kind       `json:"eventType"`
	Timestamp   time.Time          `json:"timestamp"`
	Step        *int               `json:"step,omitzero"`
	Name        string             `json:"name,omitzero"`
	Version     string             `json:"version,omitzero"`
	Attempt     int                `json:"attempt,omitzero"`
	FirstStep   int                `json:"firstStep,omitzero"`
	Incarnation string             `json:"incarnation,omitzero"`
	InstanceID  string             `json:"instanceId,omitzero"`
	ExecutionID string             `json:"executionId,omitzero"`
	Key         string             `json:"key,omitzero"`
	RequestID   string             `json:"requestId,omitzero"`
	Detached    bool               `json:"detached,omitzero"`
	Copied      bool               `json:"copied,omitzero"`
	Entities    []string           `json:"entities,omitzero"`
	FireAt      time.Time          `json:"fireAt,omitzero"`
	Status      history.Status     `json:"status,omitzero"`
	Payload     json.RawMessage    `json:"payload,omitzero"`
	Failure     *history.Failure   `json:"failure,omitzero"`
	Tags        map[string]string  `json:"tags,omitzero"`
	Queue       string             `json:"queue,omitzero"`
	Priority    *int               `json:"priority,omitzero"`
	Limit       *history.LimitKey  `json:"limit,omitzero"`
	Scheduled   *history.Scheduled `json:"scheduled,omitzero"`
	Typed       bool               `json:"typed,omitzero"`
	Strict      bool               `json:"strict,omitzero"`
	CalledOff   []int              `json:"calledOff,omitzero"`
	PassedOver  []int              `json:"passedOver,omitzero"`
}

// Exporter returns a function to call on each event of a history in turn. It numbers the events, and gives a reply the
// name of its step.
func Exporter() func(history.Event) Event {
	position := 0
	openSteps := map[int]string{}
	return func(e history.Event) Event {
		v := export(e, position)
		position++
		if e.Kind == history.ExecutionReset {
			v.Step = &e.Step
		}
		switch {
		case e.Kind.IsStep():
			v.Step = &e.Step
			openSteps[e.Step] = e.Name
		case e.Kind.Answers() != "":
			v.Step = &e.Step
			v.Name = openSteps[e.Step]
			delete(openSteps, e.Step)
		case hasReason(e) && e.Payload.Text() == "":
			v.Payload = nil
		case hasReason(e):
			v.Payload = Quote(e.Payload.Text())
		}
		return v
	}
}

func export(e history.Event, position int) Event {
	return Event{
		Position:    position,
		EventType:   e.Kind,
		Timestamp:   e.Time,
		Name:        e.Name,
		Version:     e.Version,
		Attempt:     e.Attempt,
		FirstStep:   e.FirstStep,
		Incarnation: e.Target.Incarnation,
		InstanceID:  e.Target.InstanceID,
		ExecutionID: e.Target.ExecutionID,
		Key:         e.Key,
		RequestID:   e.RequestID,
		Detached:    e.Detached,
		Copied:      e.Copied,
		Entities:    e.Entities,
		FireAt:      e.FireAt,
		Status:      e.Status,
		Payload:     Embed(e.Payload),
		Failure:     e.Failure,
		Tags:        e.Tags,
		Queue:       e.Queue,
		Priority:    e.Priority,
		Limit:       e.Limit,
		Scheduled:   e.Scheduled,
		Typed:       e.Typed,
		Strict:      e.Strict,
		CalledOff:   e.CalledOff,
		PassedOver:  e.PassedOver,
	}
}

// hasReason reports whether an event's payload is a reason, which is plain text and not JSON.
func hasReason(e history.Event) bool {
	switch e.Kind {
	case history.ExecutionTerminated,
		history.CancelRequested,
		history.ExecutionSuspended,
		history.ExecutionResumed,
		history.ExecutionRewound,
		history.ExecutionReset:
		return true
	default:
		return e.Status == history.Terminated
	}
}

// Embed returns a payload as JSON: itself if it is JSON, nil if it is absent, or else a string.
func Embed(p history.Payload) json.RawMessage {
	text := []byte(p.Text())
	if json.Valid(text) {
		return text
	}
	if p.IsZero() {
		return nil
	}
	return Quote(p.Text())
}

// Quote returns text as a JSON string.
func Quote(text string) json.RawMessage {
	var quoted bytes.Buffer
	enc := json.NewEncoder(&quoted)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(text) // A string always encodes.
	return bytes.TrimSpace(quoted.Bytes())
}

// stored undoes the export.
func (v Event) stored() history.Event {
	e := history.Event{
		Kind:    v.EventType,
		Time:    v.Timestamp.UTC(),
		Name:    v.Name,
		Version: v.Version,
		Attempt: v.Attempt,
		Target: history.Address{
			InstanceID:  v.InstanceID,
			Incarnation: v.Incarnation,
			ExecutionID: v.ExecutionID,
		},
		Key:        v.Key,
		RequestID:  v.RequestID,
		Detached:   v.Detached,
		Copied:     v.Copied,
		FirstStep:  v.FirstStep,
		Tags:       v.Tags,
		Scheduled:  v.Scheduled,
		Typed:      v.Typed,
		Strict:     v.Strict,
		CalledOff:  v.CalledOff,
		PassedOver: v.PassedOver,
		Entities:   v.Entities,
		FireAt:     v.FireAt,
		Status:     v.Status,
		Failure:    v.Failure,
	}
	if v.Step != nil {
		e.Step = *v.Step
	}
	text := string(v.Payload)
	if hasReason(e) {
		_ = json.Unmarshal(v.Payload, &text) // A reason that is no JSON string stays as it is.
	}
	if v.Payload != nil {
		e.Payload = history.TextPayload(text)
	}
	return e
}

// exportedRecord is a line of an export: one event, or an instance with its whole history.
//
//json:label export/record
type exportedRecord struct {
	Event
	History []Event `json:"history"`
}

// Read returns the histories in a file of exported events, which may hold several in a row, or of exported instances.
func Read(r io.Reader) (histories [][]history.Event, err error) {
	const remedy = "export a history with 'taskhub history ID --json', or several with 'taskhub export --history'"
	records, err := jsonfile.Records(r, 2*limit.HistoryBytes)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("it is empty; %s", remedy)
	}

	// An event either begins a history, at position 0, or must have this position.
	nextPosition := 0
	for _, record := range records {
		var v exportedRecord
		err := json.Unmarshal(record.JSON, &v)
		isInstance := v.History != nil
		isEvent := v.EventType != ""
		switch {
		case err != nil || (!isInstance && !isEvent):
			return nil, fmt.Errorf("line %d: this is no event; %s", record.Line, remedy)
		case isInstance:
			histories = append(histories, storedEvents(v.History))
			nextPosition = 0
		case v.Position == 0:
			histories = append(histories, []history.Event{v.stored()})
			nextPosition = 1
		case v.Position == nextPosition:
			last := len(histories) - 1
			histories[last] = append(histories[last], v.stored())
			nextPosition++
		default:
			const format = "line %d: event %d comes where event %d belongs; %s"
			return nil, fmt.Errorf(format, record.Line, v.Position, nextPosition, remedy)
		}
	}
	return histories, nil
}

func storedEvents(exported []Event) []history.Event {
	events := make([]history.Event, len(exported))
	for i, e := range exported {
		events[i] = e.stored()
	}
	return events
}
