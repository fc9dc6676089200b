package dashboard

import (
	"cmp"
	"context"
	"maps"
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

// A store without transactions lists by ID, and finds what a filter selects by reading
// every row. So an open page reads only a sample of it, with no filter. A filter on
// a larger hub is a search, which a person asks for and which is not repeated.

const (
	pageRows = 50
	// A batch ends after so many reads, whatever it has found.
	batchReads = 4
	// A sample has fewer rows if they would weigh more. They come with their payloads.
	sampleRows, sampleBytes = 1000, 8 << 20
)

// batch is some instances, without their payloads, and the token of those after them.
type batch struct {
	rows []tracking.Instance
	next string
}

func readBatch(ctx context.Context, hub *taskhub.Hub, q tracking.Query, token string, most int) (b batch, _ error) {
	b.next = token
	for reads := 0; reads < batchReads && len(b.rows) < most && (reads == 0 || b.next != ""); reads++ {
		page, err := hub.ListPage(ctx, q, &taskhub.ListOptions{Token: b.next, PageSize: most - len(b.rows), OmitPayloads: true})
		if err != nil {
			return batch{}, err
		}
		b.rows, b.next = append(b.rows, page.Instances...), page.Next
	}
	return b, nil
}

// weigh returns how many rows a sample may have, going by the first few.
func (v *vitals) weigh(ctx context.Context) (int, error) {
	page, err := v.store.Instances().Rows(ctx, tracking.Query{}, "", pageRows)
	for reads := 1; err == nil && len(page.Rows) == 0 && page.Next != "" && reads < batchReads; reads++ {
		page, err = v.store.Instances().Rows(ctx, tracking.Query{}, page.Next, pageRows)
	}
	bytes := 1
	for _, row := range page.Rows {
		bytes += limit.Weight(row.Instance) / len(page.Rows)
	}
	return min(max(sampleBytes/bytes, pageRows), sampleRows), err
}

func (v *vitals) readSample(ctx context.Context, q tracking.Query, token string) (batch, error) {
	rows, err := v.sampleSize.get(ctx)
	if err != nil {
		return batch{}, err
	}
	b, err := readBatch(ctx, v.hub, q, token, rows)
	slices.SortStableFunc(b.rows, func(x, y tracking.Instance) int { return y.CreatedAt.Compare(x.CreatedAt) })
	return b, err
}

func (b batch) census() storage.Census {
	c := storage.Census{ByStatus: map[history.Status]int{}}
	for _, in := range b.rows {
		c.ByStatus[in.Status]++
		if in.Stalled != "" {
			c.Stalled++
		}
	}
	return c
}

// listing is one page of instances.
type listing struct {
	Rows []tracking.Instance
	next string
	// Among, unless zero, says that the store has more, and that the order holds among so many.
	Among int
	// Searched says that a refresh would make the store search again.
	Searched bool
}

// list takes a token of its own, which for a sample has the place within that first.
func (v *vitals) list(ctx context.Context, f filter, q tracking.Query, token string) (l listing, err error) {
	if v.sample == nil {
		b, err := readBatch(ctx, v.hub, q, token, pageRows)
		if err == nil && b.next != "" { // a full page may be the last
			var more batch
			more, err = readBatch(ctx, v.hub, q, b.next, 1)
			if len(more.rows) == 0 {
				b.next = more.next
			}
		}
		return listing{Rows: b.rows, next: b.next}, err
	}
	place, token, _ := strings.Cut(token, ".")
	skip, _ := strconv.ParseUint(place, 10, 16) // anything else is the start
	b, err := v.sample.get(ctx)
	// The sample holds no entity.
	l.Searched = token != "" || q.Stalled || ids.IsEntity(q.IDPrefix) || (f.Given() && b.next != "")
	if err == nil && l.Searched {
		b, err = v.readSample(ctx, q, token)
	}
	rows := slices.DeleteFunc(slices.Clone(b.rows), func(in tracking.Instance) bool { return !q.Matches(in) })
	from, to := min(int(skip), len(rows)), min(int(skip)+pageRows, len(rows))
	l.Rows = rows[from:to]
	if to < len(rows) {
		l.next = strconv.Itoa(to) + "." + token
	} else if b.next != "" {
		l.next = "0." + b.next
	}
	if token != "" || b.next != "" {
		l.Among = len(rows)
	}
	return l, err
}

// pager has the addresses of other pages. One that is empty has no link.
type pager struct{ First, Previous, Next, Last, Place string }

// maxTrail bounds how far back a listing can be paged, since the address holds the way.
const maxTrail = 12

// tokenOf returns that of the page that an address is for.
func tokenOf(query url.Values) string {
	trail := append([]string{""}, query["page"]...)
	return trail[len(trail)-1]
}

// byToken pages a listing whose addresses have a trail of tokens.
func byToken(page string, query url.Values, trail []string, next string) (p pager) {
	at := func(trail ...string) string {
		with := url.Values{"page": trail[max(0, len(trail)-maxTrail):]}
		maps.Copy(with, query)
		return Address(page, with)
	}
	if next != "" {
		p.Next = at(append(slices.Clone(trail), next)...)
	}
	if len(trail) > 0 {
		p.First = at()
	}
	if len(trail) > 1 {
		p.Previous = at(trail[:len(trail)-1]...)
	}
	return p
}

// byNumber pages so many items, and returns the range of those on the page that the address names.
func byNumber(page string, query url.Values, items, perPage int) (from, to int, p pager) {
	last := max(1, (items+perPage-1)/perPage)
	n, _ := strconv.Atoi(cmp.Or(query.Get("page"), "1")) // anything else is the first
	n = min(max(n, 1), last)
	at := func(n int) string {
		with := maps.Clone(query)
		with.Del("done")
		with.Set("page", strconv.Itoa(n))
		return Address(page, with) + "#rows"
	}
	if n > 1 {
		p.First, p.Previous = at(1), at(n-1)
	}
	if n < last {
		p.Next, p.Last = at(n+1), at(last)
	}
	from, to = (n-1)*perPage, min(n*perPage, items)
	if last > 1 {
		p.Place = count(from+1) + " to " + count(to) + " of " + count(items)
	}
	return from, to, p
}
