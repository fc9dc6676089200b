package dashboard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/internal/words"
)

const (
	eventsPerPage = 100
	maxRawChars   = 5000
	maxGistChars  = 200
)

type historyPage struct {
	heading
	Rows  []eventRow
	Pager pager
}

type eventRow struct {
	Position int
	Event    replay.Event
	// Marker says that the event opens or closes an episode.
	Marker bool
	// Gist is a line that sums the event up.
	Gist string
	// Raw is the event as JSON, without its payload.
	Raw     string
	Payload *folded
}

func (d *Dashboard) showHistory(x *exchange) error {
	head, err := d.readHead(x)
	if err != nil {
		return err
	}
	// The history shows no ages, so only a commit changes the page.
	tag := ids.Derive(string(head.Revision), head.Instance.ExecutionID)
	if !x.query.Has("download") && d.answerIfUnchanged(x, tag) {
		return nil
	}
	free, err := d.takeReadSlot(x)
	if err != nil {
		return err
	}
	defer free()
	if x.query.Has("download") {
		return d.downloadHistory(x, head.Instance.ID)
	}
	record, err := d.readRecord(x, head)
	if err != nil {
		return err
	}
	from, to, pager := pageByNumber("history", x.query, len(record.History), eventsPerPage)
	p := historyPage{heading: d.headingOf(record.Head, "history"), Pager: pager}
	// The exporter must also see the events of the earlier pages, since it names a reply after its step.
	export := replay.Exporter()
	for i, e := range record.History[:to] {
		payload := eventPayload(record.Head.Instance, i, e)
		e.Payload = history.Payload{}
		exported := export(e)
		if i >= from {
			p.Rows = append(p.Rows, newEventRow(exported, e, payload))
		}
	}
	x.frame.Title = record.Head.Instance.ID
	return render(x, http.StatusOK, "history", p)
}

func newEventRow(exported replay.Event, e history.Event, payload namedPayload) eventRow {
	var raw bytes.Buffer
	enc := json.NewEncoder(&raw)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	_ = enc.Encode(e) // The event was decoded from JSON, so it encodes.
	row := eventRow{
		Position: exported.Position,
		Event:    exported,
		Marker:   e.Kind == history.OrchestratorStarted || e.Kind == history.OrchestratorCompleted,
		Raw:      words.Shorten(raw.String(), maxRawChars),
	}
	switch {
	case e.Failure != nil:
		row.Gist = words.Shorten(e.Failure.Message, maxGistChars)
	case !e.FireAt.IsZero():
		row.Gist = "due " + words.FormatTime(e.FireAt)
	default:
		row.Gist = words.Shorten(payload.value.Text(), maxGistChars)
	}
	if e.Kind.IsStep() || e.Kind == history.ExecutionReset {
		row.Gist = strings.TrimSuffix(fmt.Sprintf("step %d · %s", e.Step, row.Gist), " · ")
	}
	if !payload.value.IsZero() {
		row.Payload = new(payload.fold(place{}, eventNodes))
	}
	return row
}

// downloadHistory writes what the history command does under --json. An error after the first event breaks the
// connection, so that a part is not taken for the whole.
func (d *Dashboard) downloadHistory(x *exchange, id string) error {
	const fileName = "history.jsonl"
	export := replay.Exporter()
	enc := json.NewEncoder(x.w)
	enc.SetEscapeHTML(false)
	hasBegun := false
	for e, err := range d.Hub.History(x.Context(), id, nil) {
		switch {
		case err != nil && hasBegun:
			panic(http.ErrAbortHandler)
		case err != nil:
			return err
		case !hasBegun:
			beginDownload(x.w, fileName)
			hasBegun = true
		}
		if err := enc.Encode(export(e)); err != nil {
			panic(http.ErrAbortHandler)
		}
	}
	if !hasBegun {
		beginDownload(x.w, fileName)
	}
	return nil
}
