package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/stream"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// A stream is stored in numbered parts: its pages, and then the tail in the head. The tail keeps its number when it
// becomes a page. Addresses name parts and not offsets, so no page of the dashboard has to search a stream.

const (
	// maxPreviewedStreams bounds the streams whose items an instance's page shows.
	maxPreviewedStreams = 5
	previewItems        = 5
	previewParts        = 2
	// The page of a stream reads parts until it has windowItems, or has read windowParts.
	windowItems = 100
	windowParts = 10
)

// streamReader reads one stream of the run that a head is of.
type streamReader struct {
	x       *exchange
	records *commit.Store
	head    *commit.Loaded
	name    string
}

// streamItem is an item as a page shows it.
type streamItem struct {
	Offset int64
	Reset  bool
	// IsVoid says that the item's writer has begun again, among the items that were read with it.
	IsVoid bool
	Value  shortValue
	writer string
}

// windowPlan says which parts of a stream to read.
type windowPlan struct {
	// The reading begins at the part start. It goes on to later parts if step is 1, and to earlier ones if it is -1.
	start, step int
	// It ends once it has enoughItems, or has read maxParts.
	enoughItems, maxParts int
}

// window is the items of the parts from first to last.
type window struct {
	first, last int
	items       []streamItem
}

// address returns that of the stream's page, with further names and values.
func (r streamReader) address(pairs ...string) string {
	in := r.head.Instance()
	return link("stream", append([]string{"id", in.ID, "run", in.Incarnation, "stream", r.name}, pairs...)...)
}

func (r streamReader) readPart(number int) ([]stream.Item, error) {
	log := r.head.Stream(r.name)
	if number == log.NextPage {
		return log.Tail.Items(), nil
	}
	page, err := r.records.Page(r.x.ctx, r.head, r.head.Instance().Incarnation, r.name, number)
	return page.Items(), err
}

func (r streamReader) payloadOf(part int, item stream.Item) namedPayload {
	in := r.head.Instance()
	offset := strconv.FormatInt(item.Offset, 10)
	query := valuesOf("id", in.ID, "run", in.Incarnation, "stream", r.name, "part", strconv.Itoa(part), "item", offset)
	return namedPayload{label: "Item " + offset, value: history.TextPayload(item.Value), query: query}
}

func (r streamReader) readWindow(plan windowPlan) (window, error) {
	log := r.head.Stream(r.name)
	start := min(max(plan.start, log.FirstPage), log.NextPage)
	w := window{first: start, last: start}
	for n := range plan.maxParts {
		part := start + n*plan.step
		if part < log.FirstPage || part > log.NextPage || len(w.items) >= plan.enoughItems {
			break
		}
		items, err := r.readPart(part)
		if err != nil {
			return w, err
		}
		for _, item := range items {
			w.items = append(w.items, streamItem{
				Offset: item.Offset,
				Reset:  item.Reset,
				Value:  shortValueOf(r.payloadOf(part, item)),
				writer: item.Writer,
			})
		}
		w.first = min(w.first, part)
		w.last = max(w.last, part)
	}
	slices.SortFunc(w.items, func(a, b streamItem) int { return cmp.Compare(a.Offset, b.Offset) })
	markVoid(w.items)
	return w, nil
}

// markVoid marks the items whose writers have a reset after them.
func markVoid(items []streamItem) {
	beginsAgain := map[string]bool{}
	for i, item := range slices.Backward(items) {
		items[i].IsVoid = beginsAgain[item.writer]
		if item.Reset {
			beginsAgain[item.writer] = true
		}
	}
}

// placeholderInTail returns "" unless the key of the items in the tail is missing. Those items are encoded together,
// so one placeholder stands for them all. A placeholder is the only item that is no JSON.
func (r streamReader) placeholderInTail() string {
	for _, item := range r.head.Stream(r.name).Tail.Items() {
		if !item.Reset && !isJSON(item.Value) {
			return item.Value
		}
	}
	return ""
}

// readShown is readWindow for a person. It returns a text in place of items that cannot be read.
func (r streamReader) readShown(plan windowPlan) (_ window, problem string) {
	if placeholder := r.placeholderInTail(); placeholder != "" {
		return window{}, placeholder
	}
	w, err := r.readWindow(plan)
	if placeholder, wanted := codec.Placeholder(r.x.ctx, err); wanted {
		return window{}, placeholder.Text()
	}
	if err != nil {
		return window{}, "The items cannot be read just now: " + err.Error()
	}
	return w, ""
}

// streamPreview is a stream with its latest items.
type streamPreview struct {
	Name, Link string
	Length     int
	Items      []streamItem
	Problem    string
}

func (r streamReader) summary() streamPreview {
	return streamPreview{Name: r.name, Link: r.address(), Length: int(r.head.Stream(r.name).Length)}
}

// previewStreams returns the first streams of an instance, and counts the others.
func (d *Dashboard) previewStreams(x *exchange, head *commit.Loaded) (previews []streamPreview, more int) {
	names := head.StreamNames()
	for _, name := range names[:min(len(names), maxPreviewedStreams)] {
		r := streamReader{x: x, records: d.reads.records, head: head, name: name}
		preview := r.summary()
		tail := head.Stream(name).NextPage
		plan := windowPlan{start: tail, step: -1, enoughItems: previewItems, maxParts: previewParts}
		latest, problem := r.readShown(plan)
		preview.Problem = problem
		preview.Items = latest.items[max(0, len(latest.items)-previewItems):]
		previews = append(previews, preview)
	}
	return previews, len(names) - len(previews)
}

type streamPage struct {
	ID string
	streamPreview
	// Dropped counts the items that the stream has trimmed, on the page of the oldest that it has.
	Dropped int
	Pager   pager
	// All is set in place of the rest if the address names no stream.
	All []streamPreview
}

// openStream returns a reader of the stream that the address names.
func (d *Dashboard) openStream(x *exchange) (streamReader, error) {
	id := x.query.Get("id")
	if err := limit.CheckLookup(id); err != nil {
		return streamReader{}, err
	}
	head, err := d.reads.records.LoadHead(x.ctx, id)
	if err != nil {
		return streamReader{}, err
	}
	if !head.Exists() {
		return streamReader{}, errGone
	}
	if run := x.query.Get("run"); run != "" && run != head.Instance().Incarnation {
		return streamReader{}, errOtherRun
	}
	return streamReader{x: x, records: d.reads.records, head: head, name: x.query.Get("stream")}, nil
}

var errOtherRun = fmt.Errorf("that stream was %w; another run has the ID by now, so open the instance again",
	taskhub.ErrNotFound)

func (d *Dashboard) showStream(x *exchange) error {
	r, err := d.openStream(x)
	if err != nil {
		return err
	}
	p := streamPage{ID: r.head.ID(), streamPreview: r.summary()}
	x.frame.Title = cmp.Or(r.name, "Streams")
	if d.answerIfUnchanged(x, ids.Derive(string(r.head.Revision()), r.head.Instance().Incarnation)) {
		return nil
	}
	if r.name == "" {
		for _, name := range r.head.StreamNames() {
			r.name = name
			p.All = append(p.All, r.summary())
		}
		return render(x, http.StatusOK, "stream", p)
	}

	log := r.head.Stream(r.name)
	w, problem := r.readShown(planOfPage(x.query, log.NextPage))
	if problem != "" {
		p.Problem = problem
		x.frame.Tag = "" // The next refresh tries again.
	}
	p.Items = w.items
	if len(w.items) > 0 {
		p.Pager = r.pagerOf(w)
		if w.first == log.FirstPage {
			p.Dropped = int(w.items[0].Offset)
		}
	}
	return render(x, http.StatusOK, "stream", p)
}

// planOfPage reads on from the part "from" of an address, or back from its part "to", or else back from the tail.
func planOfPage(query url.Values, tail int) windowPlan {
	plan := windowPlan{start: tail, step: -1, enoughItems: windowItems, maxParts: windowParts}
	if part, err := strconv.Atoi(query.Get("from")); err == nil {
		plan.start = part
		plan.step = 1
	} else if part, err := strconv.Atoi(query.Get("to")); err == nil {
		plan.start = part
	}
	return plan
}

// pagerOf needs a window that has items.
func (r streamReader) pagerOf(w window) pager {
	log := r.head.Stream(r.name)
	firstOffset, lastOffset := w.items[0].Offset, w.items[len(w.items)-1].Offset
	p := pager{Place: fmt.Sprintf("Offsets %d to %d, of %s", firstOffset, lastOffset, plural(int(log.Length), "item"))}
	if w.first > log.FirstPage {
		p.First = r.address("from", strconv.Itoa(log.FirstPage))
		p.Previous = r.address("to", strconv.Itoa(w.first-1))
	}
	if lastOffset < log.Length-1 {
		p.Next = r.address("from", strconv.Itoa(w.last+1))
		p.Last = r.address()
	}
	return p
}

// findItemPayload returns the value of the item that the address names.
func (d *Dashboard) findItemPayload(x *exchange) (namedPayload, error) {
	r, err := d.openStream(x)
	if err != nil {
		return namedPayload{}, err
	}
	log := r.head.Stream(r.name)
	part, err := strconv.Atoi(x.query.Get("part"))
	if err != nil || part < log.FirstPage || part > log.NextPage {
		return namedPayload{}, errMoved
	}
	items, err := r.readPart(part)
	if errors.Is(err, tracking.ErrConflict) {
		return namedPayload{}, errMoved
	}
	if err != nil {
		return namedPayload{}, err
	}
	for _, item := range items {
		if strconv.FormatInt(item.Offset, 10) == x.query.Get("item") {
			return r.payloadOf(part, item), nil
		}
	}
	return namedPayload{}, errMoved
}
