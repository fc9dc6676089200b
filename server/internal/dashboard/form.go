package dashboard

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	// actionPage shows the form of an action, and takes that form when it is sent.
	actionPage   = "action"
	maxFormBytes = 1 << 20
	// nonceTimeChars is the length of the time with which a nonce starts, as every generated ID does.
	nonceTimeChars = 12
)

// form is a form that has been sent.
type form struct {
	url.Values
	// id names the action's subject.
	id string
	// prefilledName is the name that the form's address has filled in.
	prefilledName string
	// input is the value of the form's JSON field.
	input history.Payload
	// shownRun is the run that was shown on the page with the button.
	shownRun taskhub.Expected
	// address is the query of the form's address.
	address url.Values
}

// text returns a field without the spaces around it. A prefilled name keeps its spaces, which are part of it.
func (f form) text(name string) string {
	value := f.Get(name)
	if value == f.prefilledName {
		return value
	}
	return strings.TrimSpace(value)
}

// key returns an idempotency key, which is the same for a form that is sent twice, and differs if the form was
// changed. The key also serves as a new instance's ID, so it sorts as a generated ID does.
func (f form) key() string {
	return fmt.Sprintf("%.*s%.20s", nonceTimeChars, f.Get("nonce"), ids.Derive(f.id, f.Encode()))
}

type formPage struct {
	action
	Subject, Target, Back, Nonce, Problem string
	// Names are suggested for the field "name".
	Names []string
	// Submit is the label of the button.
	Submit string
	Facts  []fact
	// Hidden has the values that the form sends without showing them, by name.
	Hidden map[string]string
	// Plan is set for a rewind, and on the form that confirms a reset. Reset is set only on the latter.
	Plan  *planView
	Reset *resetView
}

// fact is something that a form says of its subject. It has a text, or names an instance.
type fact struct{ Label, Text, InstanceID string }

// shownRunOf returns the run that the address of a form names.
func shownRunOf(address url.Values) taskhub.Expected {
	return taskhub.Expected{Incarnation: address.Get("run"), ExecutionID: address.Get("execution")}
}

// actionOf returns the action that an address names, if the dashboard allows actions.
func (d *Dashboard) actionOf(x *exchange) (*action, error) {
	if d.isReadOnly() {
		return nil, d.ReadOnlyErr
	}
	a := findAction(x.query.Get("do"))
	if a == nil {
		return nil, limit.Refuse("the address names no action; use a button on a page")
	}
	return a, nil
}

func (d *Dashboard) showForm(x *exchange) error {
	a, err := d.actionOf(x)
	if err != nil {
		return err
	}
	// An address can fill in a name, but can tick no box.
	return d.renderForm(x, a, url.Values{"name": x.query["name"]}, nil)
}

// renderForm shows an action's form with some values filled in. The problem may be nil.
func (d *Dashboard) renderForm(x *exchange, a *action, values url.Values, problem error) error {
	id := x.query.Get("id")
	p := formPage{
		action:  *a,
		Subject: id,
		Target:  Address(actionPage, x.query),
		Back:    cmp.Or(a.back, link("")),
		Submit:  a.Label,
		Hidden:  map[string]string{},
		Nonce:   cmp.Or(values.Get("nonce"), ids.NewOrdered()),
	}
	p.Fields = slices.Clone(a.Fields)
	for i := range p.Fields {
		p.Fields[i].Value = values.Get(p.Fields[i].Name)
	}
	if a.isOffered != nil {
		p.Back = instanceLink(id)
	}
	if a.isOfferedForSchedule != nil {
		p.Back = scheduleLink(id)
	}
	if a.describe != nil {
		// A form that was refused is shown even if it cannot be described, since it holds what was typed.
		if err := a.describe(d, x, &p); err != nil && problem == nil {
			return err
		}
	}
	status := http.StatusOK
	if problem != nil {
		status = d.StatusOf(problem)
		p.Problem = problem.Error()
	}
	x.frame.Title = a.Label
	return render(x, status, "form", p)
}

// submitForm does an action, and redirects. If the action fails, it shows the form again with what was typed.
func (d *Dashboard) submitForm(x *exchange) error {
	a, err := d.actionOf(x)
	if err != nil {
		return err
	}
	f, err := readForm(x, a)
	if err != nil {
		return d.renderForm(x, a, f.Values, err)
	}
	next, err := a.do(x.ctx, d.Hub, f)
	d.reads.forget()
	if repeated, isRepeated := errors.AsType[alreadyDone](err); isRepeated {
		x.redirectWithNotice(repeated.next, repeated.notice)
		return nil
	}
	if a.ifGone != "" && errors.Is(err, taskhub.ErrNotFound) {
		err = limit.Refuse(a.ifGone)
	}
	if err != nil {
		return d.renderForm(x, a, f.Values, err)
	}
	x.redirectWithNotice(cmp.Or(next, instanceLink(f.id)), a.notice)
	return nil
}

// readForm returns the form even with an error, so that it can be shown again.
func readForm(x *exchange, a *action) (form, error) {
	x.Body = http.MaxBytesReader(x.w, x.Body, maxFormBytes)
	err := x.ParseForm()
	f := form{
		Values:        x.PostForm,
		id:            x.query.Get("id"),
		prefilledName: x.query.Get("name"),
		address:       x.query,
		shownRun:      shownRunOf(x.query),
	}
	if _, isTooLarge := errors.AsType[*http.MaxBytesError](err); isTooLarge {
		return f, limit.Refuse("the form is over 1 MiB as it is sent; " +
			"use the command line or the HTTP API for so large a value")
	}
	if err != nil {
		return f, limit.Refuse("the form did not arrive whole; send it again")
	}
	if len(f.Get("nonce")) < nonceTimeChars {
		f.Set("nonce", ids.NewOrdered())
	}
	for _, field := range a.Fields {
		switch text := f.text(field.Name); {
		case text == "" && field.Required:
			return f, limit.Refuse(field.Label + " is empty; fill it in")
		case !utf8.ValidString(text):
			return f, limit.Refuse(field.Label + " is not UTF-8; type it again")
		case text != "" && field.Kind == "json":
			f.input, err = parseJSON(field.Label, f.Get(field.Name))
			if err != nil {
				return f, err
			}
		}
	}
	return f, nil
}

// parseJSON returns the text of a field as compact JSON.
func parseJSON(label, text string) (history.Payload, error) {
	text = strings.TrimPrefix(text, "\uFEFF")
	err := json.Unmarshal([]byte(text), new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		lines := strings.Split(text[:syntax.Offset], "\n")
		column := max(1, utf8.RuneCountInString(lines[len(lines)-1]))
		return history.Payload{}, limit.Refuse(fmt.Sprintf("%s is not JSON, at line %d, column %d; "+
			"put text and keys in straight double quotes, and close every bracket", label, len(lines), column))
	}
	var compact bytes.Buffer
	err = json.Compact(&compact, []byte(text))
	return history.TextPayload(compact.String()), err
}
