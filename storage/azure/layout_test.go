package azure

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/largemessage"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// flatten returns the leaves of a JSON object by their paths, and fails if a "$type" is not first.
func flatten(t testing.TB, into map[string]string, path string, raw json.RawMessage) map[string]string {
	var object map[string]json.RawMessage
	if raw[0] != '{' {
		var text string
		into[path] = string(raw)
		if raw[0] == '"' && json.Unmarshal(raw, &text) == nil {
			into[path] = string(encode(text))
		}
		if path == "Tags" && text != "null" { // This column holds JSON, whose keys are in no order.
			delete(into, path)
			flatten(t, into, "Tags()", []byte(text))
		}
		return into
	}
	ok(t, json.Unmarshal(raw, &object))
	if object["$type"] != nil && !bytes.HasPrefix(raw, []byte(`{"$type"`)) {
		t.Errorf("$type is not first in %s", path)
	}
	for name, value := range object {
		flatten(t, into, strings.TrimPrefix(path+"."+name, "."), value)
	}
	return into
}

// leaves is flatten, less the paths that contain any of the texts.
func leaves(t testing.TB, raw json.RawMessage, except ...string) map[string]string {
	all := flatten(t, map[string]string{}, "", raw)
	maps.DeleteFunc(all, func(path, _ string) bool {
		return slices.ContainsFunc(except, func(text string) bool { return strings.Contains(path, text) })
	})
	return all
}

// notKept lists what the samples hold that an event of ours does not.
var notKept = map[string][]string{
	"ExecutionStarted-scheduled-tags-trace": {"ParentTraceContext", "Generation"},
	"TaskScheduled-tags-trace":              {"ParentTraceContext"},
	"TaskFailed-details-text":               {"Details"}, // We write only the newer form.
	"ExecutionRewound":                      {"ParentExecutionId", "Event.InstanceId", "ParentTraceContext"},
	"HistoryState":                          {"State"},
}

func TestMessagesMatchTheFrameworks(t *testing.T) {
	decoded := map[string]history.Message{}
	for _, c := range sample[cases[struct{ Name, Text, TextBase64 string }]](t, "messages").Cases {
		e := must(envelopeFormat{}.Decode([]byte(c.Text)))(t)
		except := append([]string{"Extra", "Episode"}, notKept[c.Name]...)
		same(t, c.Name, leaves(t, must(envelopeFormat{}.Encode(e))(t), except...), leaves(t, []byte(c.Text), except...))
		same(t, "text of "+c.Name+" in a queue", messageText([]byte(c.Text)), c.Text)
		decoded[c.Name] = e.Message
		if c.TextBase64 != "" {
			same(t, "message in base64", string(messageBody(c.TextBase64)), c.Text)
		}
	}

	order := history.Address{InstanceID: "order/42", ExecutionID: "b6d99f43f40af60b0fac22ff54f6902e"}
	parent := history.Address{InstanceID: "parent-1", ExecutionID: "47eb53952dbbe0e61ded1b988cbd401b"}
	same(t, "a child's start", decoded["ExecutionStarted-child"], history.Message{
		ID: "b976ad2f45b7907875762880f42ac9fd", To: order, From: parent,
		Event: history.Event{
			Kind:    history.ExecutionStarted,
			Time:    time.Date(2025, 3, 4, 5, 6, 9, 120e6, time.UTC),
			Name:    "ProcessOrder",
			Payload: history.TextPayload(`"Zürich <a&b> 😀"`),
			Target:  order,
			Tags:    map[string]string{"team": "sales", "région": "eu"},
			Parent:  &history.Parent{Address: parent, Name: "Parent", Step: 2},
		},
	})
	same(t, "a failure", decoded["TaskFailed"].Event.Failure, &history.Failure{
		Type: "System.InvalidOperationException", Message: "out of stock", Stack: "   at Shop.Reserve()",
		Cause: &history.Failure{Type: "System.IO.IOException", Message: "inner"},
	})
	older := &history.Failure{Type: "Exception", Message: "boom", Stack: "line 1\nline 2"}
	same(t, "an older failure", decoded["TaskFailed-details-text"].Event.Failure, older)
	timer := decoded["TimerFired"]
	same(t, "a timer", fmt.Sprint(timer.Event.Step, timer.Due), "4 2025-03-04 06:36:07 +0000 UTC")
	same(t, "a null result", decoded["TaskCompleted-null"].Event.Payload.IsZero(), true)
}

func TestOtherFormsOfMessageAreReadOrRefused(t *testing.T) {
	const form = `{"ActivityId":"CA61116D-E98B-B34A-DEAB-E428B3734B9F","Later":1,` +
		`"TaskMessage":{"OrchestrationInstance":{"InstanceId":"a"},"Event":%s}}`
	const raised = `{"__type":"EventRaisedEvent:#DurableTask.Core.History","EventType":15,"Name":"N",` +
		`"Timestamp":"2025-03-04T06:06:07.123456789+01:00"}`
	e := must(envelopeFormat{}.Decode(fmt.Appendf(nil, form, raised)))(t)
	same(t, "ID", e.ID, "ca61116de98bb34adeabe428b3734b9f")
	same(t, "kind", e.Event.Kind, history.EventRaised)
	same(t, "name", e.Event.Name, "N")
	same(t, "time", e.Event.Time.String(), "2025-03-04 05:06:07.123456789 +0000 UTC")

	for _, event := range []string{
		`null`,
		`{}`,
		`{"EventType":22}`,
		`{"EventType":"hunter2"}`,
		`{"EventType":15,"Timestamp":"hunter2"}`,
		`{"EventType":0,"Tags":["hunter2"]}`,
	} {
		_, err := envelopeFormat{}.Decode(fmt.Appendf(nil, form, event))
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("event %s: error = %v", event, err)
		}
	}
}

func TestHistoryRowsMatchTheFrameworks(t *testing.T) {
	for _, c := range sample[cases[struct {
		Name, InstanceID, ExecutionID string
		Sequence                      int
		Entity                        tableRow
	}]](t, "history-rows").Cases {
		e := must(eventOf(c.Entity, nil))(t)
		row := must(eventRow(storage.EscapeID(c.InstanceID), c.Sequence, c.ExecutionID, e, nil))(t)
		except := notKept[c.Name]
		if c.Name == "ExecutionRewound" {
			except = append(except, "InstanceId")
		}
		same(t, c.Name, leaves(t, encode(row), except...), leaves(t, encode(c.Entity), except...))
	}
}

type blobSample struct {
	Name string
	Data []byte `json:"gzipBase64"`
}

func TestStatusRowsMatchTheFrameworks(t *testing.T) {
	const base = "https://example.blob.core.windows.net/ordershub-largemessages/"
	file := sample[cases[struct {
		Name   string
		Entity tableRow
		ReadAs struct {
			InstanceID, Input, Output, CustomStatus string
			Status                                  history.Status
			Tags                                    map[string]string
		}
	}]](t, "status-rows")
	for _, c := range file.Cases {
		r := must(rowOf(c.Entity, base, nil))(t)
		in := r.Instance
		got := c.ReadAs
		got.InstanceID = in.ID
		got.Status = in.Status
		got.Tags = in.Tags
		got.Output = in.Output.Text()
		if in.Status == history.Failed {
			got.Output = in.Failure.Type + ": " + in.Failure.Message
		}
		if blob := in.Input.Blob(); blob != "" {
			got.Output = c.ReadAs.Output
			isInOwnFolder := strings.HasPrefix(blob, in.ID) || strings.HasPrefix(blob, storage.EscapeID(in.ID))
			same(t, "folder of the input of "+c.Name, isInOwnFolder, true)
		} else if !strings.HasPrefix(in.ID, "@") {
			got.Input = in.Input.Text()
		}
		if c.ReadAs.CustomStatus != "null" || !in.CustomStatus.IsZero() {
			got.CustomStatus = in.CustomStatus.Text()
		}
		same(t, c.Name, got, c.ReadAs)
		needsFailure := in.Status == history.Failed || in.Status == history.Terminated
		same(t, "whether "+c.Name+" has a failure", in.Failure != nil, needsFailure)

		except := append([]string{"Extra", "Seal", "Generation"}, map[string][]string{
			"pending-input-in-property-blob": {"Input"}, "terminated-while-pending": {"CustomStatus"},
		}[c.Name]...)
		row := must(statusRow(r, hubName, base, nil))(t)
		same(t, c.Name+" written again", leaves(t, encode(row), except...), leaves(t, encode(c.Entity), except...))
	}
}

func TestFiltersMatchTheFrameworks(t *testing.T) {
	for _, c := range sample[cases[struct {
		Filter    string
		Condition struct {
			InstanceIDPrefix               string
			RuntimeStatus                  []history.Status
			CreatedTimeFrom, CreatedTimeTo time.Time
		}
	}]](t, "filters").Cases {
		q := tracking.Query{
			IDPrefix: c.Condition.InstanceIDPrefix,
			Statuses: c.Condition.RuntimeStatus,
			Since:    c.Condition.CreatedTimeFrom,
			Until:    c.Condition.CreatedTimeTo,
		}
		same(t, "filter", filterFor(q), c.Filter)
	}
}

func TestWidestQueryIsAccepted(t *testing.T) {
	inBed(t, func(b *bed) {
		hub := b.client(nil)
		for _, id := range []string{"a\uD7FF", "a\uD7FFx", "a😀", "a\U0010FFFF", "a\U0010FFFFx", "a\uE000"} {
			b.start(hub, Waiter, id, "")
		}
		for prefix, n := range map[string]int{"a\uD7FF": 2, "a😀": 1, "a\U0010FFFF": 2, "a": 6} {
			q := tracking.Query{IDPrefix: prefix, Since: time.Time{}.Add(1), Until: time.Now().AddDate(9000, 0, 0)}
			same(b, "matches of "+prefix, len(b.list(hub, q)), n)
		}
		all := slices.Clone(statuses)
		all = slices.DeleteFunc(all, func(s history.Status) bool { return s == history.ContinuedAsNew })
		widest := tracking.Query{
			Statuses: slices.Repeat(all, 3),
			Stalled:  true,
			Name:     "'",
			IDPrefix: "'",
			Since:    time.Now(),
			Until:    time.Now(),
		}
		same(b, "matches", b.list(hub, widest), nil)
	})
}

func TestThresholdsMatchTheFrameworks(t *testing.T) {
	file := sample[struct {
		QueueMessage []struct {
			Fill, WrapperText string
			MessageUtf8Bytes  int
		}
		TableProperty []struct {
			Fill   string
			Repeat int
			InBlob bool
		}
	}](t, "thresholds")
	large := largemessage.New(&storage.Hub{Traits: traits, EnvelopeFormat: envelopeFormat{}})
	for _, c := range file.TableProperty {
		p := history.TextPayload(strings.Repeat(c.Fill, c.Repeat))
		large.Batch(history.Address{}).Offload(&p)
		same(t, fmt.Sprint("whether ", c.Repeat, c.Fill, " goes to a blob"), p.Blob() != "", c.InBlob)
	}
	for _, c := range file.QueueMessage {
		e := storage.Envelope{Sequence: 1, Message: history.Message{
			ID:    "m",
			To:    history.Address{InstanceID: "a"},
			Event: history.Event{Kind: history.EventRaised, Payload: history.TextPayload("")},
		}}
		room := c.MessageUtf8Bytes - len(must(envelopeFormat{}.Encode(e))(t))
		filling := strings.Repeat(c.Fill, room/len(c.Fill)) + strings.Repeat("x", room%len(c.Fill))
		e.Event.Payload = history.TextPayload(filling)
		body, blob, err := large.Wrap(e)
		ok(t, err)
		same(t, fmt.Sprint("whether ", c.MessageUtf8Bytes, " bytes go to a blob"), blob != nil, c.WrapperText != "")
		if blob == nil {
			continue
		}
		except := []string{"Extra", "CompressedBlobName", "SequenceNumber"}
		same(t, "wrapper", leaves(t, body, except...), leaves(t, []byte(c.WrapperText), except...))
		same(t, "blob in the wrapper", leaves(t, body)["CompressedBlobName"], `"`+blob.Name+`"`)
		theirs := must(envelopeFormat{}.Decode([]byte(c.WrapperText)))(t)
		same(t, "what their wrapper says", theirs.To.InstanceID+" "+string(theirs.Event.Kind), "order/42 EventRaised")
	}
}

type resourceSample struct {
	Manager, State             string
	Queues, Tables, Containers []string
	PartitionRows              []tableRow
	Blobs                      []struct{ Container, Name, Text string }
}

// ourContainers returns the containers that our hub has in the state of the sample. The framework makes the one for
// large messages when it first needs that, and our worker makes it for its own blob.
func (c resourceSample) ourContainers() []string {
	if c.State != "owned" && c.State != "after-shutdown" {
		return c.Containers
	}
	return slices.Sorted(slices.Values(slices.Concat(c.Containers, []string{"ordershub-largemessages"})))
}

func TestResourcesMatchTheFrameworks(t *testing.T) {
	inBed(t, func(b *bed) {
		hub := must(b.open(storeOf(b.account, nil), taskhub.Options{Partitions: 2}))(b)
		h := b.raw(nil)
		registerSamples(b.reg)
		same(b, "app lease", string(must(download(b.ctx(), h.container(appLease), "ordershub-appleaseinfo"))(b)), "{}")
		for _, c := range sample[cases[resourceSample]](b, "resources").Cases[:2] {
			if c.State == "owned" {
				must(hub.StartWorker(b.ctx(), b.reg, &taskhub.WorkerOptions{ID: "worker-1"}))(b)
				time.Sleep(time.Second)
			}
			same(b, "queues", b.account.Resources("queue"), c.Queues)
			same(b, "tables", b.account.Resources("table"), c.Tables)
			same(b, "containers", b.account.Resources("blob"), c.ourContainers())
			for i, row := range b.rows(h.partitions) {
				delete(row, "App") // These two columns are our additions.
				delete(row, "OwnerFormat")
				same(b, "columns", columnsOf(row), columnsOf(c.PartitionRows[i]))
				same(b, "values", leaves(b, encode(row), "At", "Since", "Renewal", "Extra", "odata", "Timestamp"),
					leaves(b, encode(c.PartitionRows[i]), "At", "Since", "Renewal"))
			}
		}

		ok(b, blobs{h}.Put(b.ctx(), storage.Blob{Name: "b"}))
		ok(b, hub.Delete(b.ctx(), nil))
		for _, service := range services {
			same(b, "what is left of a deleted hub in the service "+service, b.account.Resources(service), nil)
		}
	})
}

// columnsOf returns the names of the columns that the framework would know.
func columnsOf(row tableRow) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(row)), func(name string) bool {
		isOurs := name == extraColumn || name == commitColumn || name == sealColumn
		return isOurs || strings.HasPrefix(name, "odata") || strings.HasPrefix(name, "Timestamp")
	})
}

func TestARunLeavesWhatTheFrameworksDoes(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		want := sample[cases[hubSample]](b, "hubs").Cases[0]
		hub := b.client(nil)
		h := b.raw(nil)
		b.start(hub, Sequence, "seq-1", "Tokyo")
		lock := storage.Lock{For: time.Second}
		items := must(queues{h}.Receive(b.ctx(), storage.Control(2), lock, 9, storage.Filter{}))(b)
		varies := []string{
			"ExecutionId", "ActivityId", "SequenceNumber", "Timestamp", "Time", "OrchestrationInstance", "odata",
			extraColumn, commitColumn, sealColumn,
		}
		start := want.MessagesSent[0]
		wantStart := leaves(b, []byte(start.Text), varies...)
		same(b, "start message in "+start.Queue, leaves(b, items[0].Body, varies...), wantStart)

		same(b, "result", b.result(b.worker(), "seq-1"), greetings)
		rows := slices.Concat(b.rows(h.history), b.rows(h.instances))
		theirs := slices.Concat(want.HistoryTable, want.InstancesTable)
		same(b, "number of rows", len(rows), len(theirs))
		for i, row := range rows {
			if row.text("EventType") == "TaskScheduled" {
				delete(row, "Input") // The framework stores an input only if asked to.
			}
			same(b, "columns", columnsOf(row), columnsOf(theirs[i]))
			same(b, "values", leaves(b, encode(row), varies...), leaves(b, encode(theirs[i]), varies...))
			same(b, "execution", row.text("ExecutionId"), rows[0].text("ExecutionId"))
		}
	})
}
