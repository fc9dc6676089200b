package stored

import (
	"cmp"
	"encoding/json"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskhub-go/durable/history"
)

// writer appends JSON objects, and leaves out the members that are zero. It keeps its first error.
type writer struct {
	b   []byte
	err error
}

func (w *writer) open()  { w.b = append(w.b, '{') }
func (w *writer) close() { w.b = append(w.b, '}') }

// name begins a member. No value ends in an opening brace, so that brace shows that the member is the first.
func (w *writer) name(name string) {
	if w.b[len(w.b)-1] != '{' {
		w.b = append(w.b, ',')
	}
	w.b = append(w.b, '"')
	w.b = append(w.b, name...)
	w.b = append(w.b, '"', ':')
}

func (w *writer) quote(name, text string) {
	w.name(name)
	w.b, _ = jsontext.AppendQuote(w.b, text) // Invalid UTF-8 is replaced, as in encoding/json.
}

func (w *writer) text(name, text string) {
	if text != "" {
		w.quote(name, text)
	}
}

func (w *writer) number(name string, n int64) {
	if n != 0 {
		w.name(name)
		w.b = strconv.AppendInt(w.b, n, 10)
	}
}

func (w *writer) flag(name string, set bool) {
	if set {
		w.name(name)
		w.b = append(w.b, "true"...)
	}
}

func (w *writer) time(name string, t time.Time) {
	if t.IsZero() {
		return
	}
	w.name(name)
	w.b = append(w.b, '"')
	withTime, err := t.AppendText(w.b)
	if err != nil {
		w.err = cmp.Or(w.err, err)
		return
	}
	w.b = withTime
	w.b = append(w.b, '"')
}

// payload writes a text itself, since the payload's own method would copy a large text twice more.
func (w *writer) payload(name string, p history.Payload) {
	if p.Text() != "" {
		w.quote(name, p.Text())
		return
	}
	byTags(w, name, p, !p.IsZero())
}

// byTags leaves a member that is seldom present to encoding/json.
func byTags[T any](w *writer, name string, v T, present bool) {
	if !present {
		return
	}
	text, err := json.Marshal(v)
	w.err = cmp.Or(w.err, err)
	w.name(name)
	w.b = append(w.b, text...)
}
