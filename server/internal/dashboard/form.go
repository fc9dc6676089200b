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

// The page that asks about an action, and then does it.
const actionPage = "action"

const formBytes = 1 << 20

// form is one that has been sent.
type form struct {
	url.Values
	id    string // of its subject
	given string // the name that its address has filled in
	input history.Payload
	// shown is the run that the page with the button has shown.
	shown taskhub.Expected
}

// text drops the spaces around what a person has typed.
func (f form) text(name string) string {
	if value := f.Get(name); value == f.given {
		return value
	}
	return strings.TrimSpace(f.Get(name))
}

// key is the same for a form that is sent twice, and differs if it was changed. It sorts as a generated ID does.
func (f form) key() string {
	return fmt.Sprintf("%.12s%.20s", f.Get("nonce"), ids.Derive(f.id, f.Encode()))
}

type formPage struct {
	action
	Subject, Target, Back, Nonce, Problem string
	Names                                 []string
}

func (d *Dashboard) actionOf(v *visit) (*action, error) {
	a := findAction(v.query.Get("do"))
	if d.Refusal == nil && a == nil {
		return nil, limit.Refuse("the address names no action; use a button on a page")
	}
	return a, d.Refusal
}

func (d *Dashboard) ask(v *visit) error {
	a, err := d.actionOf(v)
	if err != nil {
		return err
	}
	// An address can fill in a name, but can tick no box.
	return d.showForm(v, *a, url.Values{"name": v.query["name"]}, nil)
}

func (d *Dashboard) showForm(v *visit, a action, values url.Values, problem error) error {
	id := v.query.Get("id")
	p := formPage{action: a, Subject: id, Target: Address(actionPage, v.query), Back: link("")}
	p.Nonce, p.Fields = cmp.Or(values.Get("nonce"), ids.NewOrdered()), slices.Clone(a.Fields)
	for i := range p.Fields {
		p.Fields[i].Value = values.Get(p.Fields[i].Name)
	}
	if a.fits != nil {
		p.Back = link("instance", "id", id)
	} else if a.Verb == "start" && d.Worker != nil {
		p.Names = d.Worker.Orchestrations()
	}
	status := http.StatusOK
	v.frame.Title = a.Label
	if problem != nil {
		status, p.Problem = d.Status(problem), problem.Error()
	}
	return render(v, status, "form", p)
}

func (d *Dashboard) act(v *visit) error {
	a, err := d.actionOf(v)
	if err != nil {
		return err
	}
	f, err := readForm(v, a)
	next := ""
	if err == nil {
		next, err = a.do(v.ctx, d.Hub, f)
		d.vitals.forget()
	}
	if err != nil {
		return d.showForm(v, *a, f.Values, err)
	}
	next = cmp.Or(next, link("instance", "id", f.id))
	if strings.Contains(next, "?") {
		Redirect(v.w, next+"&done="+a.Verb)
	} else {
		Redirect(v.w, next+"?done="+a.Verb)
	}
	return nil
}

func readForm(v *visit, a *action) (f form, err error) {
	v.Body = http.MaxBytesReader(v.w, v.Body, formBytes)
	err = v.ParseForm()
	f = form{Values: v.PostForm, id: v.query.Get("id"), given: v.query.Get("name")}
	f.shown = taskhub.Expected{Incarnation: v.query.Get("run"), ExecutionID: v.query.Get("execution")}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return f, limit.Refuse("the form is over 1 MiB as it is sent; use the command line or the HTTP API for so large a value")
	} else if err != nil {
		return f, limit.Refuse("the form did not arrive whole; send it again")
	}
	if len(f.Get("nonce")) < 12 {
		f.Set("nonce", ids.NewOrdered())
	}
	for _, field := range a.Fields {
		switch text := f.text(field.Name); {
		case text == "" && field.Required:
			return f, limit.Refuse(fmt.Sprintf("%s is empty; fill it in", field.Label))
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

func parseJSON(label, text string) (history.Payload, error) {
	text = strings.TrimPrefix(text, "\uFEFF")
	if bad, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		lines := strings.Split(text[:bad.Offset], "\n")
		return history.Payload{}, limit.Refuse(fmt.Sprintf("%s is not JSON, at line %d, column %d; put text and keys in straight double quotes, and close every bracket",
			label, len(lines), max(1, utf8.RuneCountInString(lines[len(lines)-1]))))
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, []byte(text))
	return history.TextPayload(compact.String()), err
}
