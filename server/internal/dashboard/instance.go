package dashboard

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	"github.com/taskhub-go/durable/tracking"
)

const laneRows, shownWaits = 100, 12

// heading is the top of an instance's pages.
type heading struct {
	tracking.Instance
	Entity  bool
	Tab     string
	Events  int
	Buttons []button
}

type instancePage struct {
	heading
	Took time.Duration
	// Damage is why the history cannot be read.
	Damage    string
	Waits     []wait
	MoreWaits int
	Causes    []*history.Failure
	Payloads  []folded

	Lanes  []*lane
	Axis   axis
	Pager  pager
	Groups []group
}

type wait struct {
	tracking.Wait
	// Raise is the address of the form that sends the event.
	Raise string
}

// group is a way to narrow the timeline.
type group struct {
	Label, Link string
	Count       int
	Chosen      bool
}

// head reads that of the instance that a visit names.
func (d *Dashboard) head(v *visit) (head tracking.Head, err error) {
	id := v.query.Get("id")
	if ids.IsEntity(id) {
		v.frame.Section = "entities"
	}
	if err = limit.CheckLookup(id); err == nil {
		head, err = d.store.Instances().Head(v.ctx, id)
	}
	if err == nil && head.Instance.Status == "" {
		err = errGone
	}
	return head, err
}

var errGone = fmt.Errorf("%w; it may have been purged, or be a child that has not begun", outcome.ErrNoInstance)

// load reads the whole record that a head is of. Its large payloads stay references.
func (d *Dashboard) load(v *visit, head tracking.Head) (tracking.Record, error) {
	record, err := d.store.Instances().Load(v.ctx, head.Instance.ID)
	if err == nil && record.Head.Instance.Status == "" {
		err = errGone
	} else if err == nil && len(record.History) != record.Head.Length {
		err = fmt.Errorf("%w: the history has %d of its %d events", tracking.ErrCorrupt, len(record.History), record.Head.Length)
	}
	if err != nil {
		return tracking.Record{Head: head}, err
	}
	return record, nil
}

func (d *Dashboard) headingOf(v *visit, head tracking.Head, tab string) heading {
	in := head.Instance
	v.frame.Title = in.ID
	h := heading{Instance: in, Entity: ids.IsEntity(in.ID), Tab: tab, Events: head.Length}
	if d.Refusal == nil {
		h.Buttons = buttonsFor(in)
	}
	return h
}

// tagOf changes with the record, and also with time: seldom for a long history, which is costly to read.
func tagOf(head tracking.Head, pace time.Duration, now time.Time) string {
	period := max(pace, time.Duration(head.Length)*10*time.Millisecond)
	if head.Instance.Status.Finished() {
		period = max(period, time.Minute)
	}
	return ids.Derive(string(head.Revision), now.Truncate(period).UTC().String())
}

func (d *Dashboard) instance(v *visit) error {
	head, err := d.head(v)
	if err != nil {
		return err
	}
	now := time.Now()
	v.frame.Refresh, v.frame.Tag = d.pace(), tagOf(head, d.pace(), now)
	if v.Header.Get("X-Refresh") == v.frame.Tag {
		v.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	end, err := d.takeTurn(v)
	if err != nil {
		return err
	}
	p, err := d.describe(v, head, now)
	end()
	if err != nil {
		return err
	}
	return render(v, http.StatusOK, "instance", p)
}

func (d *Dashboard) describe(v *visit, head tracking.Head, now time.Time) (p instancePage, _ error) {
	record, err := d.load(v, head)
	in := record.Head.Instance
	var waits []tracking.Wait
	if err == nil && in.Status.Live() {
		waits, err = d.Hub.Explain(v.ctx, in.ID, nil)
	}
	if errors.Is(err, tracking.ErrCorrupt) {
		p.Damage = err.Error()
	} else if err != nil {
		return p, err
	}
	p.heading, p.Took = d.headingOf(v, record.Head, "overview"), in.FinishedAt.Sub(in.CreatedAt)
	for f := in.Failure; f != nil; f = f.Cause {
		p.Causes = append(p.Causes, f)
	}
	for _, part := range partsOf(in) {
		if part.payload.Text() != "" || part.payload.Blob() != "" {
			p.Payloads = append(p.Payloads, part.fold(pageNodes))
		}
	}
	// Events come first, since only they need somebody to act.
	for _, events := range []bool{true, false} {
		for _, w := range waits {
			if (w.For == tracking.ForEvent) == events && len(p.Waits) < shownWaits {
				p.Waits = append(p.Waits, d.waitOf(in, w))
			}
		}
	}
	p.MoreWaits = len(waits) - len(p.Waits)
	p.arrange(v, lanesOf(in, record.History, waits, now))
	return p, nil
}

func (d *Dashboard) waitOf(in tracking.Instance, w tracking.Wait) wait {
	if w.For != tracking.ForEvent || d.Refusal != nil {
		return wait{Wait: w}
	}
	return wait{w, link(actionPage, "do", "raise", "id", in.ID, "run", in.Incarnation, "name", w.Name)}
}

// arrange keeps the lanes of the group and the page that the address names.
func (p *instancePage) arrange(v *visit, all []*lane) {
	lanes := all
	for _, g := range []struct {
		name, label string
		has         func(*lane) bool
	}{
		{"", "All", func(*lane) bool { return true }},
		{"open", "Open", func(l *lane) bool { return l.State == open }},
		{"errors", "With errors", func(l *lane) bool { return l.Error != "" || l.State == failed }},
	} {
		some, chosen := slices.DeleteFunc(slices.Clone(all), func(l *lane) bool { return !g.has(l) }), v.query.Get("show") == g.name
		p.Groups = append(p.Groups, group{g.label, link("instance", "id", p.ID, "show", g.name) + "#rows", len(some), chosen})
		if chosen {
			lanes = some
		}
	}
	var from, to int
	from, to, p.Pager = byNumber("instance", v.query, len(lanes), laneRows)
	p.Lanes = lanes[from:to]
	p.Axis = layOut(p.Lanes)
}

// EventLink returns the address of an event in the history.
func (h heading) EventLink(position int) string {
	return link("history", "id", h.ID, "page", strconv.Itoa(position/eventRows+1)) + "#e" + strconv.Itoa(position)
}
