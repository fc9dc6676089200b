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

// envelopeFormat is the framework's format for queue messages.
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

// lastSequence makes the numbers of this process rise. They follow the clock, so
// that they also order what several processes on one machine have sent.
var lastSequence atomic.Int64

func nextSequence() int64 {
	for {
		last := lastSequence.Load()
		if next := max(last+1, time.Now().UnixMicro()); lastSequence.CompareAndSwap(last, next) {
			return next
		}
	}
}

const noGUID = "00000000-0000-0000-0000-000000000000"

var hexID = regexp.MustCompile(`^[0-9a-f]{32}$`)

func (envelopeFormat) Encode(e storage.Envelope) ([]byte, error) {
	j := envelopeJSON{Type: "DurableTask.AzureStorage.MessageData", ActivityID: noGUID, SequenceNumber: e.Sequence, Extra: &e}
	if j.SequenceNumber == 0 {
		j.SequenceNumber = nextSequence()
	}
	if _, err := json.Marshal([]time.Time{e.Due, e.Event.Time, e.Event.FireAt}); err != nil {
		return nil, err
	}
	if e.Blob != "" {
		j.CompressedBlobName, e.Blob = new(e.Blob), ""
		return encode(j), nil
	}

	id := ids.Derive(e.ID)
	if hexID.MatchString(e.ID) {
		id, e.ID = e.ID, ""
	}
	j.ActivityID = ids.GUID(id)
	j.Sender = &instanceJSON{InstanceID: e.From.InstanceID, ExecutionID: new(e.From.ExecutionID)}
	e.From.InstanceID, e.From.ExecutionID = "", ""
	j.TaskMessage = &taskMessageJSON{Type: class(true, "TaskMessage"), OrchestrationInstance: takeInstance(&e.To, true)}
	if e.Event.Kind == history.TaskScheduled || e.Event.Parent != nil {
		tags, _ := tagsJSON(e.Event.Tags, true)
		j.TaskMessage.OrchestrationExecutionContext = &contextJSON{class(true, "OrchestrationExecutionContext"), tags}
	}
	j.TaskMessage.Event = takeEvent(&e.Event)
	return encode(j), nil
}

func takeEvent(e *history.Event) json.RawMessage {
	kind := takeKind(e)
	var f fields
	f.add("$type", encode(class(true, "History."+strings.TrimSuffix(string(kind), "Event")+"Event")))
	f.add("EventType", encode(slices.Index(kinds, kind)))
	for _, m := range members(kind, e) {
		f.add(m.name, m.take(true))
	}
	f.add("IsPlayed", encode(false))
	return f.close()
}

func (envelopeFormat) Decode(body []byte) (storage.Envelope, error) {
	var j envelopeJSON
	if err := json.Unmarshal(body, &j); err != nil {
		return storage.Envelope{}, err
	}
	e := orZero(j.Extra)
	e.Sequence, e.Blob = j.SequenceNumber, orZero(j.CompressedBlobName)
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
	if strings.Trim(e.ID, "0") == "" || e.To.InstanceID == "" {
		return storage.Envelope{}, errors.New("it lacks an ActivityId or an InstanceId")
	}
	if j.Extra == nil && e.Event.Kind == history.TimerFired {
		e.Due = e.Event.FireAt // the framework's timers can come up a second early
	}
	return e, nil
}

// fillEvent goes by EventType, which every one of the framework's serialisers writes.
func fillEvent(e *history.Event, raw json.RawMessage) error {
	var given map[string]json.RawMessage
	code := -1
	if json.Unmarshal(raw, &given) != nil || json.Unmarshal(given["EventType"], &code) != nil || code < 0 || code >= len(kinds) {
		return errors.New("its event has no known EventType")
	}
	e.Kind = cmp.Or(e.Kind, kinds[code])
	for _, m := range members(kinds[code], e) {
		if value := given[m.name]; !isNull(value) && m.fill(value) != nil {
			return fmt.Errorf("field %s of its event is invalid", m.name) // the cause could quote a payload
		}
	}
	return nil
}

var messageBlob = regexp.MustCompile(`(?s)^(.+)/message-([0-9a-f]{32})-(\w+)\.json\.gz$`)

// messageInBlob identifies a large message of the framework's, whose wrapper has only the blob's name.
func messageInBlob(name string) history.Message {
	match := messageBlob.FindStringSubmatch(name)
	if match == nil {
		return history.Message{ID: ids.Derive(name)}
	}
	return history.Message{ID: match[2], To: history.Address{InstanceID: match[1]}, Event: history.Event{Kind: history.Kind(match[3])}}
}
