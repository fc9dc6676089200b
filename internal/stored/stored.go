// Package stored converts events, messages and heads to and from the JSON in which a store keeps them.
//
// The struct tags of those types define the form. A library that goes by the tags spends most of its time on finding
// that most fields are zero, which slows a busy hub measurably; see docs/performance.md. So the encoders here list the
// fields. A new field needs a line here, and a test fails until it has one.
package stored

import (
	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

var decoding = jsonv1.FormatDurationAsNano(true)

// Decode fills v from its JSON form.
func Decode[T any](text []byte, v *T) error { return jsonv2.Unmarshal(text, v, decoding) }

// AppendEvent appends the JSON form of e to b.
func AppendEvent(b []byte, e *history.Event) ([]byte, error) {
	w := writer{b: b}
	w.event(e)
	return w.b, w.err
}

// AppendMessage appends the JSON form of m to b.
func AppendMessage(b []byte, m *history.Message) ([]byte, error) {
	w := writer{b: b}
	w.open()
	w.text("id", m.ID)
	w.address("to", m.To)
	w.address("from", m.From)
	w.name("event")
	w.event(&m.Event)
	w.time("due", m.Due)
	w.flag("keyed", m.Keyed)
	w.flag("unordered", m.Unordered)
	w.text("after", m.After)
	if m.With != nil {
		w.name("with")
		w.event(m.With)
	}
	byTags(&w, "batch", m.Batch, m.Batch != nil)
	w.close()
	return w.b, w.err
}

// AppendHead appends the JSON form of h to b.
func AppendHead(b []byte, h *tracking.Head) ([]byte, error) {
	w := writer{b: b}
	w.open()
	w.name("instance")
	w.instance(&h.Instance)
	w.number("length", int64(h.Length))
	w.payload("state", h.State)
	w.close()
	return w.b, w.err
}

func (w *writer) event(e *history.Event) {
	w.open()
	w.text("kind", string(e.Kind))
	w.time("time", e.Time)
	w.number("step", int64(e.Step))
	w.text("name", e.Name)
	w.text("version", e.Version)
	w.payload("payload", e.Payload)
	byTags(w, "failure", e.Failure, e.Failure != nil)
	w.text("status", string(e.Status))
	w.time("fireAt", e.FireAt)
	w.address("target", e.Target)
	byTags(w, "parent", e.Parent, e.Parent != nil)
	byTags(w, "tags", e.Tags, e.Tags != nil)
	w.number("attempt", int64(e.Attempt))
	w.number("firstStep", int64(e.FirstStep))
	w.number("timeout", int64(e.Timeout))
	w.number("grace", int64(e.Grace))
	w.number("heartbeat", int64(e.Heartbeat))
	byTags(w, "scheduled", e.Scheduled, e.Scheduled != nil)
	byTags(w, "origin", e.Origin, e.Origin != nil)
	w.text("queue", e.Queue)
	byTags(w, "priority", e.Priority, e.Priority != nil)
	byTags(w, "limit", e.Limit, e.Limit != nil)
	byTags(w, "place", e.Place, e.Place != nil)
	w.flag("recursive", e.Recursive)
	w.flag("shielded", e.Shielded)
	w.flag("atEnd", e.AtEnd)
	w.flag("detached", e.Detached)
	w.flag("unnamed", e.Unnamed)
	w.flag("forced", e.Forced)
	w.flag("rerunsPurgedChild", e.RerunsPurgedChild)
	w.flag("repeated", e.Repeated)
	w.flag("copied", e.Copied)
	w.flag("afterReset", e.AfterReset)
	w.flag("orStart", e.OrStart)
	w.flag("tagsLeftOut", e.TagsLeftOut)
	w.text("section", e.Section)
	byTags(w, "entities", e.Entities, e.Entities != nil)
	byTags(w, "blame", e.Blame, e.Blame != nil)
	w.text("key", e.Key)
	w.text("digest", e.Digest)
	w.text("requestId", e.RequestID)
	byTags(w, "action", e.Action, e.Action != nil)
	byTags(w, "trace", e.Trace, e.Trace != nil)
	w.flag("typed", e.Typed)
	w.time("began", e.Began)
	w.time("beginBy", e.BeginBy)
	byTags(w, "retried", e.Retried, e.Retried != nil)
	w.flag("strict", e.Strict)
	byTags(w, "calledOff", e.CalledOff, e.CalledOff != nil)
	byTags(w, "passedOver", e.PassedOver, e.PassedOver != nil)
	w.close()
}

func (w *writer) instance(in *tracking.Instance) {
	w.open()
	w.text("id", in.ID)
	w.text("name", in.Name)
	w.text("version", in.Version)
	w.text("status", string(in.Status))
	w.text("stalled", in.Stalled)
	w.flag("cancelRequested", in.CancelRequested)
	w.text("lockedBy", in.LockedBy)
	w.number("backlog", int64(in.Backlog))
	byTags(w, "unread", in.Unread, in.Unread != nil)
	w.number("requests", int64(in.Requests))
	w.text("incarnation", in.Incarnation)
	w.text("executionId", in.ExecutionID)
	w.payload("input", in.Input)
	w.payload("output", in.Output)
	w.payload("customStatus", in.CustomStatus)
	byTags(w, "failure", in.Failure, in.Failure != nil)
	byTags(w, "tags", in.Tags, in.Tags != nil)
	byTags(w, "parent", in.Parent, in.Parent != nil)
	w.number("priority", int64(in.Priority))
	byTags(w, "limit", in.Limit, in.Limit != nil)
	byTags(w, "timeLimit", in.TimeLimit, in.TimeLimit != nil)
	w.text("queue", in.Queue)
	byTags(w, "scheduled", in.Scheduled, in.Scheduled != nil)
	byTags(w, "origin", in.Origin, in.Origin != nil)
	w.time("createdAt", in.CreatedAt)
	w.time("startAt", in.StartAt)
	w.time("updatedAt", in.UpdatedAt)
	w.time("finishedAt", in.FinishedAt)
	w.close()
}

func (w *writer) address(name string, a history.Address) {
	if a == (history.Address{}) {
		return
	}
	w.name(name)
	w.open()
	w.text("instanceId", a.InstanceID)
	w.text("incarnation", a.Incarnation)
	w.text("executionId", a.ExecutionID)
	w.close()
}
