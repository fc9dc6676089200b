package sim

import (
	"fmt"
	"math"
	"strings"

	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// This file audits the part of guarantee 11 that is about values. The inputs and results of activities carry a sample,
// which their receivers check. The other values are compared with the model, in outputs and in the entities' lists.

// sample is a value that a careless encoding would change.
type sample struct {
	Large int64
	Ratio float64
	Text  string
}

func sampleFor(step int) sample {
	return sample{math.MaxInt64 - int64(step), float64(step) / 3, "<\x00\u2028\ufffd\U0001F600\\\""}
}

// notUTF8 is text that JSON cannot hold.
const notUTF8 = "caf\xe9"

// checkJob audits the input that an activity has received. Added is the field that only the new build knows.
func (s *sim) checkJob(id string, j job, added string) {
	switch {
	case j.Sample != sampleFor(j.Step.N) || j.Padding != strings.Repeat("~", j.Step.Pad):
		s.failf(id, "arrives as sent: activity %d of %s has received %+v", j.Step.N, j.Run, j.Sample)
	case added != j.Build.added(j.Step.N):
		s.failf(id, "arrives as sent: activity %d of %s has lost a field of its input", j.Step.N, j.Run)
	}
}

// checkedText returns the text of the result of a step, unless the result has changed on its way.
func checkedText(r newResult, step int) string {
	if r.Sample != sampleFor(step) || r.Added != r.Build.added(step) {
		return fmt.Sprintf("the result has changed to %+v", r)
	}
	return r.Text
}

// sendUnsendable tries each way of sending with a value that would change, and returns the first that was not refused.
func (p *player) sendUnsendable(ctx *task.Context, s step) (accepted string) {
	book, bad := Book.Key(entityKeys[0]), input{Run: p.run, Tell: notUTF8}
	_, activity := p.startWork(ctx, job{Step: s, Winner: notUTF8}).await()
	_, child := Play.Call(ctx, bad).Await()
	_, start := Play.Start(ctx, bad)
	_, operation := Write.Call(ctx, book, entry{Run: notUTF8}).Await()
	signal := Write.Signal(ctx, book, entry{Run: notUTF8})
	event := Stray.Send(ctx, ctx.InstanceID(), letter{Run: notUTF8})
	_, result := p.startWork(ctx, job{Step: s}).await()
	for i, err := range []error{activity, child, start, operation, signal, event, result} {
		if ctx.Err() == nil && !isRefusedText(err) {
			return fmt.Sprint("send ", i, " gave ", err)
		}
	}
	return ""
}

func isRefusedText(err error) bool {
	return err != nil && strings.Contains(err.Error(), "not valid UTF-8")
}

// checkUnsendable is a phase after the storm, in which a client tries to send values that would change.
func (s *sim) checkUnsendable() {
	hub := s.anyProcess().Hub
	_, start := taskhub.Start(s.ctx, hub, Play, input{Run: notUTF8}, nil)
	event := taskhub.Raise(s.ctx, hub, "last", Stray, letter{Run: notUTF8}, nil)
	signal := taskhub.Signal(s.ctx, hub, Write, Book.Key(entityKeys[0]), entry{Run: notUTF8}, nil)
	for i, err := range []error{start, event, signal} {
		if !isRefusedText(err) {
			s.failf("", "arrives as sent: call %d of a client gave %v for text that is not UTF-8", i, err)
		}
	}
}
