package dashboard

import (
	"bytes"
	"encoding/json"
	"net/http"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/internal/words"
)

const eventRows, shownEvent = 100, 5000

type historyPage struct {
	heading
	Rows  []eventRow
	Pager pager
}

type eventRow struct {
	Position  int
	Event     replay.Event
	Marker    bool   // it opens or closes an episode
	Gist, Raw string // Raw has all but the payload
	Payload   *folded
}

func (d *Dashboard) history(v *visit) error {
	head, err := d.head(v)
	if err != nil {
		return err
	}
	end, err := d.takeTurn(v)
	if err != nil {
		return err
	}
	defer end()
	if v.query.Has("download") {
		return d.sendHistory(v, head.Instance.ID)
	}
	record, err := d.load(v, head)
	if err != nil {
		return err
	}
	p := historyPage{heading: d.headingOf(v, record.Head, "history")}
	from, to, pager := byNumber("history", v.query, len(record.History), eventRows)
	export := replay.Exporter()
	for i, e := range record.History[:to] {
		part := eventPart(record.Head.Instance, i, e)
		e.Payload = history.Payload{}
		if named := export(e); i >= from {
			p.Rows = append(p.Rows, rowOf(named, e, part))
		}
	}
	p.Pager = pager
	return render(v, http.StatusOK, "history", p)
}

func rowOf(named replay.Event, e history.Event, payload part) eventRow {
	var raw bytes.Buffer
	enc := json.NewEncoder(&raw)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	_ = enc.Encode(e) // it was decoded from JSON
	row := eventRow{
		Position: named.Position, Event: named, Raw: words.Brief(raw.String(), shownEvent), Gist: words.Brief(payload.payload.Text(), 200),
		Marker: e.Kind == history.OrchestratorStarted || e.Kind == history.OrchestratorCompleted,
	}
	if e.Failure != nil {
		row.Gist = words.Brief(e.Failure.Message, 200)
	} else if !e.FireAt.IsZero() {
		row.Gist = "due " + words.Clock(e.FireAt)
	}
	if !payload.payload.IsZero() {
		row.Payload = new(payload.fold(eventNodes))
	}
	return row
}

// sendHistory writes what the history command does under --json.
func (d *Dashboard) sendHistory(v *visit, id string) error {
	export, enc, began := replay.Exporter(), json.NewEncoder(v.w), false
	enc.SetEscapeHTML(false)
	for e, err := range d.Hub.History(v.Context(), id, nil) {
		if err != nil && !began {
			return err
		} else if !began {
			beginFile(v.w, "history.jsonl")
		}
		began = true
		if err != nil || enc.Encode(export(e)) != nil {
			panic(http.ErrAbortHandler) // so that a part is not taken for the whole
		}
	}
	if !began {
		beginFile(v.w, "history.jsonl")
	}
	return nil
}
