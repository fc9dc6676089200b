package dashboard

import (
	"maps"
	"net/url"
	"strconv"

	"github.com/taskhub-go/durable/internal/limit"
)

// pager leads to the other pages of a list.
type pager struct {
	// An address that is empty gets no link.
	First, Previous, Next, Last string
	// Place says which items are shown.
	Place string
}

// pageByToken returns the pager of a list that is read with tokens, given the values of the address's trail. Next is
// the token of the next page, if any.
func pageByToken(page string, query url.Values, trailValues []string, next string) (p pager) {
	t := parseTrail(trailValues)
	if next != "" {
		p.Next = t.forward(next).address(page, query)
	}
	p.Place = "Page " + count(t.pageNumber())
	if len(t.tokens) == 0 {
		return p
	}
	p.First = trail{}.address(page, query)
	if previous := t.back(); !previous.isLost() || tokenReaders[page] != nil {
		p.Previous = previous.address(page, query)
	}
	return p
}

// tokenReaders has a function for each page with such a list. It returns the token that follows another, in the list
// that an address selects. In a list that is not here, a person can go back only as far as the trail has tokens.
var tokenReaders = map[string]func(d *Dashboard, x *exchange, token string) (next string, _ error){
	"": func(d *Dashboard, x *exchange, token string) (string, error) {
		l, err := d.readListing(x.ctx, filterOf(x.query), token)
		return l.next, err
	},
	"entities": func(d *Dashboard, x *exchange, token string) (string, error) {
		_, next, err := d.readEntities(x.ctx, entityFilterOf(x.query), token)
		return next, err
	},
	"dead-letters": func(d *Dashboard, x *exchange, token string) (string, error) {
		_, next, err := d.readDeadLetters(x, token)
		return next, err
	},
	"schedules": func(d *Dashboard, x *exchange, token string) (string, error) {
		_, next, err := d.readSchedules(x, token)
		return next, err
	},
}

// restoreTrail answers an address that has lost its trail, by sending the browser to one that has it.
func (d *Dashboard) restoreTrail(x *exchange, page string) error {
	readNextToken, isPaged := tokenReaders[page]
	if !isPaged {
		return limit.Refuse("the address has no valid page; open the list again")
	}
	pageNumber := parseTrail(x.query[trailParameter]).pageNumber()
	t, err := findTrail(pageNumber, func(token string) (string, error) { return readNextToken(d, x, token) })
	if err != nil {
		return err
	}
	Redirect(x.w, t.address(page, x.query))
	return nil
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
