package azure

import (
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/testkit/corpus"
	"github.com/taskhub-go/durable/tracking"
)

const fuzzBase = "https://a.blob.core.windows.net/hub-largemessages/"

// everyKind returns an event of each kind, with text in every field that holds any.
func everyKind(text string) (events []history.Event) {
	at := time.Unix(int64(len(text))*1e7, 1000).UTC()
	to := history.Address{InstanceID: "i" + text, Incarnation: text, ExecutionID: text}
	for _, kind := range append(slices.Clone(kinds), history.EntityCalled, history.LockRequested, history.Wake) {
		events = append(events, history.Event{
			Kind:    kind,
			Time:    at,
			Step:    len(text),
			Name:    text,
			Version: text,
			Payload: history.TextPayload(text),
			Status:  history.Completed,
			FireAt:  at,
			Failure: &history.Failure{
				Type:    text,
				Message: text,
				Stack:   text,
				Codes:   []history.ErrorCode{history.ErrorCode(text)},
				Cause:   &history.Failure{Message: text},
			},
			Target:   to,
			Parent:   &history.Parent{Address: to, Name: text, Step: 1},
			Tags:     map[string]string{text: text},
			Entities: []string{text},
			Key:      text,
		})
	}
	return events
}

func instanceWith(text string, status history.Status) tracking.Instance {
	e := everyKind(text)[0]
	return tracking.Instance{
		ID:           e.Target.InstanceID,
		Name:         text,
		Version:      text,
		Status:       status,
		Stalled:      text,
		Incarnation:  text,
		ExecutionID:  text,
		Input:        e.Payload,
		Output:       e.Payload,
		CustomStatus: e.Payload,
		Failure:      e.Failure,
		Tags:         e.Tags,
		Parent:       e.Parent,
		CreatedAt:    e.Time,
		UpdatedAt:    e.Time,
	}
}

func (s *spill) read(name string) ([]byte, error) {
	for _, b := range s.blobs {
		if b.Name == name {
			return storage.Expand(b.Data, maxColumn)
		}
	}
	return nil, storage.ErrNoBlob
}

// Whatever text a user gives comes back the same from a message, a history row and a status row.
func FuzzTextSurvivesEveryFormat(f *testing.F) {
	corpus.Fuzz(f, func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return // No hub accepts such text.
		}
		events := everyKind(text)
		e := events[len(text)%len(events)]
		blobs := new(spill)

		message := history.Message{ID: "m" + text, To: e.Target, From: e.Target, Event: e, After: text}
		envelope := storage.Envelope{Message: message, Sequence: 1}
		inQueue := messageText(must(envelopeFormat{}.Encode(envelope))(t))
		same(t, "message", must(envelopeFormat{}.Decode(messageBody(inQueue)))(t), envelope)

		inHistory := must(eventRow("k", 0, "x", e, blobs))(t)
		same(t, "event", must(eventOf(inHistory, blobs.read))(t), e)

		row := tracking.Row{Instance: instanceWith(text, limit.Statuses[len(text)%len(limit.Statuses)])}
		inInstances := must(statusRow(row, "hub", fuzzBase, blobs))(t)
		same(t, "status", must(rowOf(inInstances, fuzzBase, blobs.read))(t), row)
	}, "", "null", "order-17", `{"a": [1, "<b>"]}`, fuzzBase+"a/b", "2030-01-31T09:00:00Z and some more text")
}

// A message that is accepted can be released: it encodes again, and then reads the same.
func FuzzEnvelope(f *testing.F) {
	essentials := func(e storage.Envelope) []string {
		return []string{e.ID, e.To.InstanceID, e.Blob, string(e.Event.Kind), e.Event.Payload.Text()}
	}
	samples := []string{`{"CompressedBlobName":"a/message-0123456789abcdef0123456789abcdef-EventRaised.json.gz"}`}
	for _, e := range everyKind("text") {
		envelope := storage.Envelope{Message: history.Message{ID: "m", To: e.Target, Event: e}, Sequence: 1}
		samples = append(samples, string(must(envelopeFormat{}.Encode(envelope))(f)))
	}
	corpus.Fuzz(f, func(t *testing.T, text string) {
		first, err := envelopeFormat{}.Decode(messageBody(text))
		if err != nil {
			return
		}
		if first.ID == "" {
			t.Fatal("a message has no ID")
		}
		body, err := envelopeFormat{}.Encode(first)
		if err != nil {
			return // Such a message is released as it came.
		}
		second := must(envelopeFormat{}.Decode(body))(t)
		same(t, "identity", essentials(second), essentials(first))
	}, samples...)
}

// A damaged row is corrupt. Any other error would be retried for ever.
func FuzzRows(f *testing.F) {
	blobs := new(spill)
	head := tracking.Head{Instance: instanceWith("text", history.Running)}
	sentinel := must(state{Token: "t", Events: 1}.replacement("k", head, blobs))(f)
	status := must(statusRow(tracking.Row{Instance: instanceWith("text", history.Failed)}, "hub", fuzzBase, blobs))(f)
	samples := []string{string(encode(sentinel.Row)), string(encode(status))}
	for _, e := range everyKind("text") {
		samples = append(samples, string(encode(must(eventRow("k", 0, "x", e, blobs))(f))))
	}
	corpus.Fuzz(f, func(t *testing.T, text string) {
		var row tableRow
		if json.Unmarshal([]byte(text), &row) != nil || row == nil {
			return // The SDK hands over only valid JSON.
		}
		_, asEvent := eventOf(row, blobs.read)
		_, asStatus := rowOf(row, fuzzBase, blobs.read)
		s, _, asState := stateOf(row)
		_, asRecord := s.record(row, []tableRow{row}, blobs.read)
		for _, err := range []error{asEvent, asStatus, asState, asRecord} {
			if err != nil && !errors.Is(err, tracking.ErrCorrupt) && !errors.Is(err, storage.ErrNoBlob) {
				t.Fatal(err)
			}
		}
		same(t, "whether what is left of it is a stub", stubOf(row).Stub, true)
		same(t, "the revision of what is left of it", string(stubOf(row).Revision), row.etag())
	}, samples...)
}

// The filter of a prefix takes in every key that starts with it, in the service's order.
func FuzzPrefixRange(f *testing.F) {
	corpus.Fuzz(f, func(t *testing.T, text string) {
		sortsBefore := func(a, b string) bool {
			return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b))) < 0
		}
		for i := range text {
			if i == 0 || len(text) > 4*limit.NameChars || !utf8.ValidString(text) {
				continue
			}
			prefix := storage.EscapeID(text[:i])
			key := storage.EscapeID(text)
			end := successor(prefix)
			if sortsBefore(key, prefix) || (end != "" && !sortsBefore(key, end)) {
				t.Fatalf("%q is outside the range of %q", key, prefix)
			}
		}
	}, "order-17", "a/b^c", "\U0010FFFFz")
}

// An account is either refused in words that hold no secret, or has three plain endpoints.
func FuzzAccounts(f *testing.F) {
	const secret = "c2VjcmV0"
	corpus.Fuzz(f, func(t *testing.T, text string) {
		parseURL := func(s string) (account, error) { return parseAccountURL(s, nil) }
		for _, parse := range []func(string) (account, error){parseConnectionString, parseURL} {
			a, err := parse(text)
			if err != nil {
				refused(t, err, limit.ErrInvalid)
				keepsSecret(t, err.Error(), secret)
				continue
			}
			for _, endpoint := range a.endpoints() {
				u, err := url.Parse(*endpoint)
				if err != nil || u.Host == "" || u.User != nil || strings.ContainsAny(*endpoint, "?#") {
					t.Fatalf("endpoint %q is not plain: %v", *endpoint, err)
				}
			}
		}
	},
		"DefaultEndpointsProtocol=https;AccountName=shop;AccountKey="+secret+";EndpointSuffix=core.windows.net",
		"BlobEndpoint=https://b.example/x;QueueEndpoint=https://q.example;TableEndpoint=http://t.example:1;"+
			"SharedAccessSignature=sv=1&sig="+secret,
		"UseDevelopmentStorage=true;DevelopmentStorageProxyUri=http://azurite:1",
		"https://shop.blob.core.windows.net/?sv=1&sig="+secret)
}
