package dashboard

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/outcome"
	progressblob "github.com/taskhub-go/durable/internal/progress"
	"github.com/taskhub-go/durable/internal/schedule"
	"github.com/taskhub-go/durable/session/control"
	"github.com/taskhub-go/durable/tracking"
)

const (
	lanesPerPage       = 100
	maxShownWaits      = 12
	maxShownSuccessors = 10
)

var errGone = fmt.Errorf("%w; it may have been purged, or be a child that has not begun", outcome.ErrNoInstance)

// heading is the top of an instance's pages.
type heading struct {
	tracking.Instance
	Entity  bool
	Tab     string
	Events  int
	Buttons []button
}

func (d *Dashboard) headingOf(head tracking.Head, tab string) heading {
	h := heading{Instance: head.Instance, Entity: isEntity(head.Instance), Tab: tab, Events: head.Length}
	if !d.isReadOnly() {
		h.Buttons = buttonsFor(head.Instance)
	}
	return h
}

// EventLink returns the address of an event in the history.
func (h heading) EventLink(position int) string {
	page := position/eventsPerPage + 1
	return link("history", "id", h.ID, "page", strconv.Itoa(page)) + "#e" + strconv.Itoa(position)
}

type instancePage struct {
	heading
	Took time.Duration
	// Damage is why the history cannot be read.
	Damage            string
	Waits             []wait
	MoreWaits         int
	Streams           []streamPreview
	MoreStreams       int
	Unread, Requests  arrivals
	Children          children
	Successors        []tracking.Instance
	HasMoreSuccessors bool
	Causes            []*history.Failure
	Payloads          []folded

	Lanes  []*lane
	Axis   axis
	Pager  pager
	Groups []groupLink
}

type wait struct {
	tracking.Wait
	// Raise is the address of the form that sends the event.
	Raise string
}

// readHead reads the head of the instance or entity that the address names.
func (d *Dashboard) readHead(x *exchange) (tracking.Head, error) {
	id := x.query.Get("id")
	if ids.IsEntity(id) {
		x.frame.Section = "entities"
	}
	if err := limit.CheckLookup(id); err != nil {
		return tracking.Head{}, err
	}
	head, err := d.store.Instances().Head(x.ctx, id)
	if err != nil {
		return tracking.Head{}, err
	}
	if head.Instance.Status == "" {
		return tracking.Head{}, errGone
	}
	return head, nil
}

// readRecord reads the whole record that a head belongs to. Its large payloads stay references.
func (d *Dashboard) readRecord(x *exchange, head tracking.Head) (tracking.Record, error) {
	record, err := d.store.Instances().Load(x.ctx, head.Instance.ID)
	switch {
	case err != nil:
		return tracking.Record{}, err
	case record.Head.Instance.Status == "":
		return tracking.Record{}, errGone
	case len(record.History) != record.Head.Length:
		return tracking.Record{}, fmt.Errorf("%w: the history has %d of its %d events",
			tracking.ErrCorrupt, len(record.History), record.Head.Length)
	default:
		return record, nil
	}
}

// tagOf returns the tag of an instance's page. The tag changes with the record. It also changes with time, but seldom
// for a long history, which is costly to read. Progress is stored apart from the record, so the tag of a long history
// also changes with each report.
func (d *Dashboard) tagOf(x *exchange, head tracking.Head, now time.Time) string {
	const timePerEvent = 10 * time.Millisecond
	period := max(d.refreshInterval(), time.Duration(head.Length)*timePerEvent)
	var reports []string
	if head.Instance.Status.Finished() {
		period = max(period, time.Minute)
	} else if period > d.refreshInterval() {
		reports = d.listProgress(x, head.Instance)
	}
	return ids.Derive(append(reports, string(head.Revision), now.Truncate(period).UTC().String())...)
}

// listProgress returns a text for each of an instance's first blobs of progress, which changes with that blob.
func (d *Dashboard) listProgress(x *exchange, in tracking.Instance) (reports []string) {
	prefix := progressblob.Prefix(history.Address{InstanceID: in.ID, Incarnation: in.Incarnation})
	blobs, _, _ := d.store.Blobs.List(x.ctx, prefix, "", limit.PageSize) // The tag still changes with time.
	for _, blob := range blobs {
		reports = append(reports, blob.Name+blob.Written.UTC().String())
	}
	return reports
}

// answerIfUnchanged has a page refresh itself under a tag. If the browser has the page with that tag already, it
// answers with no content and reports true.
func (d *Dashboard) answerIfUnchanged(x *exchange, tag string) bool {
	x.frame.Refresh = d.refreshInterval()
	x.frame.Tag = tag
	if x.Header.Get(refreshHeader) != tag {
		return false
	}
	x.w.WriteHeader(http.StatusNoContent)
	return true
}

func (d *Dashboard) showInstance(x *exchange) error {
	// A listing of what is stalled can lead here.
	if id := x.query.Get("id"); schedule.IsRecord(id) {
		Redirect(x.w, scheduleLink(schedule.NameOf(id)))
		return nil
	}
	head, err := d.readHead(x)
	if err != nil {
		return err
	}
	now := time.Now()
	if d.answerIfUnchanged(x, d.tagOf(x, head, now)) {
		return nil
	}
	free, err := d.takeReadSlot(x)
	if err != nil {
		return err
	}
	p, err := d.readInstancePage(x, head, now)
	free()
	if err != nil {
		return err
	}
	x.frame.Title = p.ID
	return render(x, http.StatusOK, "instance", p)
}

// readInstancePage shows as much of a damaged instance as can be read.
func (d *Dashboard) readInstancePage(x *exchange, head tracking.Head, now time.Time) (p instancePage, _ error) {
	record, waits, err := d.readRecordAndWaits(x, head)
	if errors.Is(err, tracking.ErrCorrupt) {
		p.Damage = err.Error()
	} else if err != nil {
		return p, err
	}
	in := record.Head.Instance
	p.heading = d.headingOf(record.Head, "overview")
	p.Took = in.FinishedAt.Sub(in.CreatedAt)
	for f := in.Failure; f != nil; f = f.Cause {
		p.Causes = append(p.Causes, f)
	}
	for _, payload := range instancePayloads(in) {
		if payload.value.Text() != "" || payload.value.Blob() != "" {
			p.Payloads = append(p.Payloads, payload.fold(place{}, pageNodes))
		}
	}
	if !p.Entity {
		if err := d.readParts(x, &p, record); err != nil {
			return p, err
		}
	}
	p.Waits = d.shownWaits(in, waits)
	p.MoreWaits = len(waits) - len(p.Waits)
	p.setTimeline(x.query, lanesOf(in, record.History, waits, now))
	return p, nil
}

// readParts adds to an orchestration's page its streams, what it has not dealt with, and its relatives.
func (d *Dashboard) readParts(x *exchange, p *instancePage, record tracking.Record) (err error) {
	in := record.Head.Instance
	p.Unread = unreadEvents(in, record.History)
	// A head that cannot be read has its damage shown already, or is from a later release.
	if head, err := d.reads.records.LoadHead(x.ctx, in.ID); err == nil {
		p.Requests = openRequests(head, record)
		p.Streams, p.MoreStreams = d.previewStreams(x, head)
	}
	p.Children, err = d.readChildren(x, childrenOf(record.History), 0, maxShownChildren)
	if err != nil {
		return err
	}
	p.Successors, p.HasMoreSuccessors, err = control.Successors(x.ctx, d.reads.records, in, maxShownSuccessors)
	return err
}

// readRecordAndWaits returns what it has read even with an error. The record always has at least a head.
func (d *Dashboard) readRecordAndWaits(x *exchange, head tracking.Head) (tracking.Record, []tracking.Wait, error) {
	record, err := d.readRecord(x, head)
	if err != nil {
		return tracking.Record{Head: head}, nil, err
	}
	in := record.Head.Instance
	if !in.Status.Live() {
		return record, nil, nil
	}
	waits, err := d.Hub.Explain(x.ctx, in.ID, nil)
	return record, waits, err
}

// shownWaits puts the waits for events and requests first, since only they need somebody to act.
func (d *Dashboard) shownWaits(in tracking.Instance, waits []tracking.Wait) []wait {
	var events, others []wait
	for _, w := range waits {
		switch {
		case !needsClient(w):
			others = append(others, wait{Wait: w})
		case d.isReadOnly() || w.For == tracking.ForRequest:
			events = append(events, wait{Wait: w})
		default:
			raise := link(actionPage, "do", "raise", "id", in.ID, "run", in.Incarnation, "name", w.Name)
			events = append(events, wait{Wait: w, Raise: raise})
		}
	}
	all := slices.Concat(events, others)
	return all[:min(len(all), maxShownWaits)]
}

func needsClient(w tracking.Wait) bool {
	return w.For == tracking.ForEvent || w.For == tracking.ForRequest
}

// laneGroups are the ways to narrow a timeline.
var laneGroups = []struct {
	name, label string
	has         func(*lane) bool
}{
	{"", "All", func(*lane) bool { return true }},
	{"open", "Open", func(l *lane) bool { return l.State == open }},
	{"errors", "With errors", func(l *lane) bool { return l.Error != "" || l.State == failed }},
}

// groupLink leads to the lanes of one group.
type groupLink struct {
	Label, Link string
	Count       int
	Chosen      bool
}

// setTimeline keeps the lanes of the group and the page that the query names.
func (p *instancePage) setTimeline(query url.Values, all []*lane) {
	shown := all
	for _, g := range laneGroups {
		members := slices.DeleteFunc(slices.Clone(all), func(l *lane) bool { return !g.has(l) })
		isChosen := query.Get("show") == g.name
		if isChosen {
			shown = members
		}
		p.Groups = append(p.Groups, groupLink{
			Label:  g.label,
			Link:   link("instance", "id", p.ID, "show", g.name) + "#rows",
			Count:  len(members),
			Chosen: isChosen,
		})
	}
	from, to, pager := pageByNumber("instance", query, len(shown), lanesPerPage)
	p.Pager = pager
	p.Lanes = shown[from:to]
	p.Axis = layOut(p.Lanes)
}
