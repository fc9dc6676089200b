package dashboard

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// These bound the nodes that a payload shows: in an event, on an instance's page, and on its own page.
const (
	eventNodes   = 40
	pageNodes    = 500
	ownPageNodes = 3000
)

var errMoved = fmt.Errorf("that payload was %w; the instance has moved on since the link was made, so open it again",
	taskhub.ErrNotFound)

// namedPayload is a payload with its label, and the query of its own page.
type namedPayload struct {
	label string
	value history.Payload
	query url.Values
}

func instancePayloads(in tracking.Instance) []namedPayload {
	named := func(part, label string, value history.Payload) namedPayload {
		return namedPayload{label: label, value: value, query: url.Values{"id": {in.ID}, "part": {part}}}
	}
	input := named("input", "Input", in.Input)
	status := named("status", "Custom status", in.CustomStatus)
	output := named("output", "Output", in.Output)
	switch {
	case isEntity(in):
		input.label = "State"
	case in.Status == history.Terminated:
		output.label = "Reason"
	}
	return []namedPayload{input, status, output}
}

func eventPayload(in tracking.Instance, position int, e history.Event) namedPayload {
	query := url.Values{"id": {in.ID}, "event": {strconv.Itoa(position)}, "execution": {in.ExecutionID}}
	return namedPayload{label: "Payload", value: e.Payload, query: query}
}

// folded is a payload as a page shows it. A payload that is kept in a blob has a Root only on its own page.
type folded struct {
	Label, Size, Link, Download string
	Root                        *node
}

// address returns that of the payload's own page, with further parameters.
func (p namedPayload) address(further url.Values) string {
	query := maps.Clone(p.query)
	maps.Copy(query, further)
	return Address("payload", query)
}

func (p namedPayload) fold(at place, maxNodes int) folded {
	f := folded{Label: p.label, Link: p.address(nil), Download: p.address(url.Values{"download": {"1"}})}
	if p.value.Blob() == "" {
		linkTo := func(other place) string { return p.address(other.values()) }
		f.Size = size(len(p.value.Text()))
		f.Root = fold(p.value.Text(), at, maxNodes, linkTo)
	}
	return f
}

type payloadPage struct {
	folded
	Owner, Back string
	// Within says that only a part of the payload is shown.
	Within bool
}

func (d *Dashboard) showPayload(x *exchange) error {
	free, err := d.takeReadSlot(x)
	if err != nil {
		return err
	}
	defer free()
	payload, err := d.readPayload(x)
	if errors.Is(err, storage.ErrNoBlob) {
		return errMoved
	}
	if err != nil {
		return err
	}
	if x.query.Has("download") {
		fileName := strings.ReplaceAll(strings.ToLower(payload.label), " ", "-") + ".json"
		beginDownload(x.w, fileName)
		_, _ = io.WriteString(x.w, payload.value.Text()) // The reader may have gone.
		return nil
	}
	at := placeOf(x.query)
	p := payloadPage{folded: payload.fold(at, ownPageNodes), Within: !at.isStart()}
	if letter := x.query.Get("letter"); letter != "" {
		p.Owner = "Dead letter " + letter
		p.Back = link("dead-letters")
	} else {
		p.Owner = x.query.Get("id")
		p.Back = instanceLink(p.Owner)
	}
	x.frame.Title = payload.label
	return render(x, http.StatusOK, "payload", p)
}

// readPayload returns the payload that the address names, and fetches its blob if it has one.
func (d *Dashboard) readPayload(x *exchange) (namedPayload, error) {
	p, err := d.findPayload(x)
	if err != nil {
		return p, err
	}
	err = d.large.Resolve(x.ctx, &p.value)
	return p, err
}

// findPayload returns the body of a dead letter, an item of a stream, the payload of an event, or one of an
// instance's own payloads.
func (d *Dashboard) findPayload(x *exchange) (namedPayload, error) {
	if id := x.query.Get("letter"); id != "" {
		x.frame.Section = "dead-letters"
		letter, err := d.Hub.DeadLetter(x.ctx, id, nil)
		body := history.TextPayload(string(letter.Body))
		return namedPayload{label: "Message", value: body, query: url.Values{"letter": {id}}}, err
	}
	if x.query.Has("stream") {
		return d.findItemPayload(x)
	}
	head, err := d.readHead(x)
	if err != nil {
		return namedPayload{}, err
	}
	if position, err := strconv.Atoi(x.query.Get("event")); err == nil {
		return d.findEventPayload(x, head, position)
	}
	for _, p := range instancePayloads(head.Instance) {
		if p.query.Get("part") == x.query.Get("part") {
			return p, nil
		}
	}
	return namedPayload{}, limit.Refuse("the address names no payload; follow a link from the instance")
}

func (d *Dashboard) findEventPayload(x *exchange, head tracking.Head, position int) (namedPayload, error) {
	record, err := d.readRecord(x, head)
	if err != nil {
		return namedPayload{}, err
	}
	in := record.Head.Instance
	hasPosition := position >= 0 && position < len(record.History)
	if !hasPosition || in.ExecutionID != x.query.Get("execution") {
		return namedPayload{}, errMoved
	}
	return eventPayload(in, position, record.History[position]), nil
}
