package azure

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
)

// envelopeFormat is the framework's format for queue messages. Like a [member], it moves each part of an envelope into
// the framework's field for it, and keeps the remainder in Extra.
type envelopeFormat struct{}

//json:label azure/envelope
type envelopeJSON struct {
	Type                     string `json:"$type"`
	ActivityID               string `json:"ActivityId"`
	TaskMessage              *taskMessageJSON
	CompressedBlobName       *string
	SequenceNumber           int64
	Sender                   *instanceJSON
	SerializableTraceContext *string
	// Extra is what the fields above cannot hold. Only our messages have it.
	Extra *storage.Envelope `json:",omitzero"`
}

//json:label azure/task-message
type taskMessageJSON struct {
	Type                          string `json:"$type"`
	Event                         json.RawMessage
	SequenceNumber                int64
	OrchestrationInstance         instanceJSON
	OrchestrationExecutionContext *contextJSON
}

//json:label azure/context
type contextJSON struct {
	Type              string `json:"$type"`
	OrchestrationTags json.RawMessage
}

// lastSequence is the last sequence number that this process has given out.
var lastSequence atomic.Int64

// nextSequence returns rising numbers. They follow the clock, so that they also order what several processes on one
// machine have sent.
func nextSequence() int64 {
	for {
		last := lastSequence.Load()
		next := max(last+1, time.Now().UnixMicro())
		swapped := lastSequence.CompareAndSwap(last, next)
		if swapped {
			return next
		}
	}
}

const noGUID = "00000000-0000-0000-0000-000000000000"

// hexID matches the message IDs that a GUID can hold.
var hexID = regexp.MustCompile(`^[0-9a-f]{32}$`)

func (envelopeFormat) Encode(e storage.Envelope) ([]byte, error) {
	j := envelopeJSON{
		Type:           "DurableTask.AzureStorage.MessageData",
		ActivityID:     noGUID,
		SequenceNumber: e.Sequence,
		Extra:          &e,
	}
	if j.SequenceNumber == 0 {
		j.SequenceNumber = nextSequence()
	}
	// A time out of JSON's range is the one part of an envelope that encode would panic on.
	if _, err := json.Marshal([]time.Time{e.Due, e.Event.Time, e.Event.FireAt}); err != nil {
		return nil, err
	}
	if e.Blob != "" {
		j.CompressedBlobName = new(e.Blob)
		e.Blob = ""
		return encode(j), nil
	}
	j.ActivityID = takeActivityID(&e)
	j.Sender = takeSender(&e.From)
	j.TaskMessage = takeTaskMessage(&e)
	return encode(j), nil
}

// takeActivityID returns the message's ID as a GUID. An ID of another form stays in e, and the GUID is its hash.
func takeActivityID(e *storage.Envelope) string {
	if !hexID.MatchString(e.ID) {
		return ids.GUID(ids.Derive(e.ID))
	}
	guid := ids.GUID(e.ID)
	e.ID = ""
	return guid
}

// takeSender differs from takeInstance as the framework does: a sender has no class, and its execution is never null.
func takeSender(from *history.Address) *instanceJSON {
	j := &instanceJSON{InstanceID: from.InstanceID, ExecutionID: new(from.ExecutionID)}
	from.InstanceID = ""
	from.ExecutionID = ""
	return j
}

func takeTaskMessage(e *storage.Envelope) *taskMessageJSON {
	j := &taskMessageJSON{Type: inMessage.class("TaskMessage")}
	j.OrchestrationInstance = takeInstance(&e.To, inMessage)
	if e.Event.Kind == history.TaskScheduled || e.Event.Parent != nil {
		tags, _ := tagsJSON(e.Event.Tags, inMessage) // These are only a copy of the event's.
		j.OrchestrationExecutionContext = &contextJSON{
			Type:              inMessage.class("OrchestrationExecutionContext"),
			OrchestrationTags: tags,
		}
	}
	j.Event = takeEvent(&e.Event)
	return j
}

func takeEvent(e *history.Event) json.RawMessage {
	kind := takeKind(e)
	class := inMessage.class("History." + strings.TrimSuffix(string(kind), "Event") + "Event")
	fields := []field{
		{"$type", encode(class)},
		{"EventType", encode(slices.Index(kinds, kind))},
	}
	for _, m := range eventMembers(kind, e) {
		fields = append(fields, field{m.name, m.take(inMessage)})
	}
	fields = append(fields, field{"IsPlayed", encode(false)})
	return encodeObject(fields)
}

func (envelopeFormat) Decode(body []byte) (storage.Envelope, error) {
	var j envelopeJSON
	if err := json.Unmarshal(body, &j); err != nil {
		return storage.Envelope{}, err
	}
	e := orZero(j.Extra)
	e.Sequence = j.SequenceNumber
	e.Blob = orZero(j.CompressedBlobName)
	if e.Blob != "" {
		if e.ID == "" {
			e.Message = messageInBlob(e.Blob)
		}
		return e, nil
	}
	if j.TaskMessage == nil {
		return storage.Envelope{}, errors.New("it has neither a TaskMessage nor a blob")
	}

	e.ID = cmp.Or(e.ID, strings.ToLower(strings.ReplaceAll(j.ActivityID, "-", "")))
	j.TaskMessage.OrchestrationInstance.fill(&e.To)
	orZero(j.Sender).fill(&e.From)
	if err := fillEvent(&e.Event, j.TaskMessage.Event); err != nil {
		return storage.Envelope{}, err
	}
	hasID := strings.Trim(e.ID, "0") != ""
	if !hasID || e.To.InstanceID == "" {
		return storage.Envelope{}, errors.New("it lacks an ActivityId or an InstanceId")
	}
	// The framework's timers can become visible a second early.
	if j.Extra == nil && e.Event.Kind == history.TimerFired {
		e.Due = e.Event.FireAt
	}
	return e, nil
}

var errNoEventType = errors.New("its event has no known EventType")

// fillEvent takes the kind from EventType and not from "$type", which only some of the framework's serializers write.
func fillEvent(e *history.Event, raw json.RawMessage) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(raw, &fields); err != nil {
		return errNoEventType
	}
	code := -1 // Decoding null leaves this value.
	err := json.Unmarshal(fields["EventType"], &code)
	if err != nil || code < 0 || code >= len(kinds) {
		return errNoEventType
	}

	e.Kind = cmp.Or(e.Kind, kinds[code])
	for _, m := range eventMembers(kinds[code], e) {
		value := fields[m.name]
		if isNull(value) {
			continue
		}
		if err := m.fill(value); err != nil {
			return fmt.Errorf("field %s of its event is invalid", m.name) // The cause could quote a payload.
		}
	}
	return nil
}

// messageBlob matches the name of the blob of a large message of the framework's.
var messageBlob = regexp.MustCompile(`(?s)^(.+)/message-([0-9a-f]{32})-(\w+)\.json\.gz$`)

// messageInBlob identifies a large message of the framework's, whose wrapper has only the blob's name.
func messageInBlob(name string) history.Message {
	match := messageBlob.FindStringSubmatch(name)
	if match == nil {
		return history.Message{ID: ids.Derive(name)}
	}
	return history.Message{
		To:    history.Address{InstanceID: match[1]},
		ID:    match[2],
		Event: history.Event{Kind: history.Kind(match[3])},
	}
}
