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

// name begins a member. No value ends in an opening brace.
func (w *writer) name(name string) {
	if w.b[len(w.b)-1] != '{' {
		w.b = append(w.b, ',')
	}
	w.b = append(append(append(w.b, '"'), name...), '"', ':')
}

func (w *writer) quote(name, text string) {
	w.name(name)
	w.b, _ = jsontext.AppendQuote(w.b, text) // it replaces invalid UTF-8, as encoding/json does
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
	if !t.IsZero() {
		w.name(name)
		b, err := t.AppendText(append(w.b, '"'))
		w.b, w.err = append(b, '"'), cmp.Or(w.err, err) //nolint:gocritic // b is w.b, extended
	}
}

func (w *writer) payload(name string, p history.Payload) {
	if p.Blob() != "" {
		rare(w, name, p, true)
	} else if !p.IsZero() {
		w.quote(name, p.Text())
	}
}

// rare leaves a member to reflection.
func rare[T any](w *writer, name string, v T, present bool) {
	if present {
		text, err := json.Marshal(v)
		w.name(name)
		w.b, w.err = append(w.b, text...), cmp.Or(w.err, err)
	}
}
