package dashboard

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// The most values that a payload shows: in an event, beside others, and on its own page.
const eventNodes, pageNodes, ownNodes = 40, 500, 3000

// part is a payload with the query of its own page.
type part struct {
	label   string
	payload history.Payload
	query   url.Values
}

func partsOf(in tracking.Instance) []part {
	of := func(name, label string, p history.Payload) part {
		return part{label, p, url.Values{"id": {in.ID}, "part": {name}}}
	}
	parts := []part{of("input", "Input", in.Input), of("status", "Custom status", in.CustomStatus), of("output", "Output", in.Output)}
	if ids.IsEntity(in.ID) {
		parts[0].label = "State"
	} else if in.Status == history.Terminated {
		parts[2].label = "Reason"
	}
	return parts
}

func eventPart(in tracking.Instance, position int, e history.Event) part {
	return part{"Payload", e.Payload, url.Values{"id": {in.ID}, "event": {strconv.Itoa(position)}, "execution": {in.ExecutionID}}}
}

// folded is a payload as a page shows it. One that is kept in a blob has no Root until it is asked for.
type folded struct {
	Label, Size, Link, Download string
	Root                        *node
}

func (p part) fold(nodes int) folded { return p.foldAt(spot{}, nodes) }

func (p part) foldAt(at spot, nodes int) folded {
	with := func(more url.Values) string {
		maps.Copy(more, p.query)
		return Address("payload", more)
	}
	f := folded{Label: p.label, Link: with(url.Values{}), Download: with(url.Values{"download": {"1"}})}
	if p.payload.Blob() == "" {
		f.Size = size(len(p.payload.Text()))
		f.Root = fold(p.payload.Text(), at, nodes, func(s spot) string { return with(s.values()) })
	}
	return f
}

type payloadPage struct {
	folded
	Owner, Back string
	// Within says that only a part of it is shown.
	Within bool
}

func (d *Dashboard) payload(v *visit) error {
	end, err := d.takeTurn(v)
	if err != nil {
		return err
	}
	defer end()
	p, err := d.findPart(v)
	if err == nil {
		err = d.large.Resolve(v.ctx, &p.payload)
	}
	if errors.Is(err, storage.ErrNoBlob) {
		return errMoved
	} else if err != nil {
		return err
	}
	if v.query.Has("download") {
		beginFile(v.w, strings.ReplaceAll(strings.ToLower(p.label), " ", "-")+".json")
		_, _ = io.WriteString(v.w, p.payload.Text()) // the reader may have gone
		return nil
	}
	at := spotOf(v.query)
	page := payloadPage{p.foldAt(at, ownNodes), v.query.Get("id"), link("instance", "id", v.query.Get("id")), at.values().Encode() != ""}
	if letter := v.query.Get("letter"); letter != "" {
		page.Owner, page.Back = "Dead letter "+letter, link("dead-letters")
	}
	v.frame.Title = p.label
	return render(v, http.StatusOK, "payload", page)
}

var errMoved = fmt.Errorf("that payload was %w; the instance has moved on since the link was made, so open it again", taskhub.ErrNotFound)

func (d *Dashboard) findPart(v *visit) (part, error) {
	if id := v.query.Get("letter"); id != "" {
		v.frame.Section = "dead-letters"
		letter, err := d.Hub.DeadLetter(v.ctx, id, nil)
		return part{"Message", history.TextPayload(string(letter.Body)), url.Values{"letter": {id}}}, err
	}
	head, err := d.head(v)
	if err != nil {
		return part{}, err
	}
	if position, err := strconv.Atoi(v.query.Get("event")); err == nil {
		record, err := d.load(v, head)
		if err != nil {
			return part{}, err
		} else if position < 0 || position >= len(record.History) || record.Head.Instance.ExecutionID != v.query.Get("execution") {
			return part{}, errMoved
		}
		return eventPart(record.Head.Instance, position, record.History[position]), nil
	}
	parts := partsOf(head.Instance)
	if i := slices.IndexFunc(parts, func(p part) bool { return p.query.Get("part") == v.query.Get("part") }); i >= 0 {
		return parts[i], nil
	}
	return part{}, limit.Refuse("the address names no payload; follow a link from the instance")
}

// beginFile keeps a browser from showing what follows.
func beginFile(w http.ResponseWriter, name string) {
	begin(w, "application/octet-stream")
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
}
