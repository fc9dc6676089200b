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
	Position    int               `json:"position"`
	EventType   history.Kind      `json:"eventType"`
	Timestamp   time.Time         `json:"timestamp"`
	Step        *int              `json:"step,omitzero"`
	Name        string            `json:"name,omitzero"`
	Version     string            `json:"version,omitzero"`
	Attempt     int               `json:"attempt,omitzero"`
	FirstStep   int               `json:"firstStep,omitzero"`
	Incarnation string            `json:"incarnation,omitzero"`
	InstanceID  string            `json:"instanceId,omitzero"`
	ExecutionID string            `json:"executionId,omitzero"`
	Key         string            `json:"key,omitzero"`
	Detached    bool              `json:"detached,omitzero"`
	Entities    []string          `json:"entities,omitzero"`
	FireAt      time.Time         `json:"fireAt,omitzero"`
	Status      history.Status    `json:"status,omitzero"`
	Payload     json.RawMessage   `json:"payload,omitzero"`
	Failure     *history.Failure  `json:"failure,omitzero"`
	Tags        map[string]string `json:"tags,omitzero"`
	Typed       bool              `json:"typed,omitzero"`
	Strict      bool              `json:"strict,omitzero"`
	CalledOff   []int             `json:"calledOff,omitzero"`
	PassedOver  []int             `json:"passedOver,omitzero"`
}

// Exporter returns a function to call on each event in turn. It gives a reply the name of its step.
func Exporter() func(history.Event) Event {
	position, names := -1, map[int]string{}
	return func(e history.Event) Event {
		position++
		v := Event{
			Position: position, EventType: e.Kind, Timestamp: e.Time, Name: e.Name, Version: e.Version, Attempt: e.Attempt,
			InstanceID: e.Target.InstanceID, ExecutionID: e.Target.ExecutionID, Key: e.Key, Detached: e.Detached, Entities: e.Entities,
			FireAt: e.FireAt, Status: e.Status, Payload: Embed(e.Payload), Failure: e.Failure,
			FirstStep: e.FirstStep, Incarnation: e.Target.Incarnation, Tags: e.Tags,
			Typed: e.Typed, Strict: e.Strict, CalledOff: e.CalledOff, PassedOver: e.PassedOver,
		}
		switch {
		case e.Kind.IsStep():
			v.Step, names[e.Step] = &e.Step, e.Name
		case e.Kind.Answers() != "":
			v.Step, v.Name = &e.Step, names[e.Step]
			delete(names, e.Step)
		case hasReason(e) && e.Payload.Text() == "":
			v.Payload = nil
		case hasReason(e):
			v.Payload = Quote(e.Payload.Text())
		}
		return v
	}
}

// hasReason reports whether an event's payload is plain text.
func hasReason(e history.Event) bool {
	switch e.Kind {
	case history.ExecutionTerminated, history.CancelRequested, history.ExecutionSuspended, history.ExecutionResumed, history.ExecutionRewound:
		return true
	default:
		return e.Status == history.Terminated
	}
}

// Embed returns a payload as JSON: itself if it is JSON, or else a string.
func Embed(p history.Payload) json.RawMessage {
	if text := []byte(p.Text()); json.Valid(text) {
		return text
	} else if p.IsZero() {
		return nil
	}
	return Quote(p.Text())
}

// Quote returns text as a JSON string.
func Quote(text string) json.RawMessage {
	var quoted bytes.Buffer
	enc := json.NewEncoder(&quoted)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(text) // a string always encodes
	return bytes.TrimSpace(quoted.Bytes())
}

func (v Event) stored() history.Event {
	e := history.Event{
		Kind: v.EventType, Time: v.Timestamp.UTC(), Name: v.Name, Version: v.Version, Attempt: v.Attempt,
		Target: history.Address{InstanceID: v.InstanceID, Incarnation: v.Incarnation, ExecutionID: v.ExecutionID},
		Key:    v.Key, Detached: v.Detached, FirstStep: v.FirstStep, Tags: v.Tags,
		Typed: v.Typed, Strict: v.Strict, CalledOff: v.CalledOff, PassedOver: v.PassedOver,
		Entities: v.Entities, FireAt: v.FireAt, Status: v.Status, Failure: v.Failure,
	}
	if v.Step != nil {
		e.Step = *v.Step
	}
	text := string(v.Payload)
	if hasReason(e) {
		_ = json.Unmarshal(v.Payload, &text) // or it stays as it is
	}
	if v.Payload != nil {
		e.Payload = history.TextPayload(text)
	}
	return e
}

// Read returns the histories in a file of exported events, which may hold several in a row,
// or of exported instances.
//
//json:label export/record
func Read(r io.Reader) (histories [][]history.Event, err error) {
	const remedy = "export a history with 'taskhub history ID --json', or several with 'taskhub export --history'"
	records, err := jsonfile.Records(r, 2*limit.HistoryBytes)
	if err != nil {
		return nil, err
	} else if len(records) == 0 {
		return nil, fmt.Errorf("it is empty; %s", remedy)
	}
	next := 0
	for _, record := range records {
		var v struct {
			Event
			History []Event `json:"history"`
		}
		switch err := json.Unmarshal(record.JSON, &v); {
		case err == nil && v.History != nil:
			events := make([]history.Event, len(v.History))
			for i, e := range v.History {
				events[i] = e.stored()
			}
			histories, next = append(histories, events), 0
			continue
		case err != nil || v.EventType == "":
			return nil, fmt.Errorf("line %d: this is no event; %s", record.Line, remedy)
		case v.Position == 0:
			histories = append(histories, nil)
		case v.Position != next:
			return nil, fmt.Errorf("line %d: event %d comes where event %d belongs; %s", record.Line, v.Position, next, remedy)
		}
		histories[len(histories)-1], next = append(histories[len(histories)-1], v.stored()), v.Position+1
	}
	return histories, nil
}
