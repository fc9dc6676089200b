package dashboard

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
)

// pager leads to the other pages of a list.
type pager struct {
	// An address that is empty gets no link.
	First, Previous, Next, Last string
	// Place says which items are shown.
	Place string
}

// A token leads only forward. So an address holds a trail: the tokens of the pages that led to it, and then its own.
// maxTrail bounds the trail, and with it how far back a person can go.
const maxTrail = 12

// pageToken returns the token of the page that an address is for, or "" for the first page.
func pageToken(query url.Values) string {
	trail := query["page"]
	if len(trail) == 0 {
		return ""
	}
	return trail[len(trail)-1]
}

// pageByToken returns the pager of a list that is read with tokens. Next is the token of the next page, if any.
func pageByToken(page string, query url.Values, trail []string, next string) (p pager) {
	addressOf := func(trail []string) string {
		values := url.Values{"page": trail[max(0, len(trail)-maxTrail):]}
		maps.Copy(values, query)
		return Address(page, values)
	}
	if next != "" {
		p.Next = addressOf(append(slices.Clone(trail), next))
	}
	if len(trail) > 0 {
		p.First = addressOf(nil)
	}
	if len(trail) > 1 {
		p.Previous = addressOf(trail[:len(trail)-1])
	}
	return p
}

// pageByNumber returns the pager of a list whose length is known, and the range of the items on the query's page.
func pageByNumber(page string, query url.Values, items, perPage int) (from, to int, p pager) {
	last := max(1, (items+perPage-1)/perPage)
	current, _ := strconv.Atoi(query.Get("page")) // Text that is no number stands for the first page.
	current = min(max(current, 1), last)
	addressOf := func(n int) string {
		values := maps.Clone(query)
		values.Set("page", strconv.Itoa(n))
		return Address(page, values) + "#rows"
	}
	if current > 1 {
		p.First = addressOf(1)
		p.Previous = addressOf(current - 1)
	}
	if current < last {
		p.Next = addressOf(current + 1)
		p.Last = addressOf(last)
	}
	from = (current - 1) * perPage
	to = min(current*perPage, items)
	if last > 1 {
		p.Place = count(from+1) + " to " + count(to) + " of " + count(items)
	}
	return from, to, p
}
