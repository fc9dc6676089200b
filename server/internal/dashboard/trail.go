package dashboard

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A token leads only forward. So an address holds a trail: the tokens of the pages that led to it, and then its own.
//
// An address must stay short, so a long trail keeps only its last tokens, after a count of those that it has dropped.
// Going back past them leaves an address with only the count. The server then reads the list from its start to find
// the tokens again, and redirects.

const (
	trailParameter = "page"
	maxTrailTokens = 12
	// droppedMark starts the count of the dropped tokens.
	droppedMark = "~"
)

// trail is the way from the first page of a list to another. It is empty for the first page.
type trail struct {
	dropped int
	tokens  []string
}

func parseTrail(values []string) trail {
	if len(values) == 0 {
		return trail{}
	}
	digits, isMarked := strings.CutPrefix(values[0], droppedMark)
	dropped, err := strconv.ParseUint(digits, 10, 24)
	if !isMarked || err != nil {
		return trail{tokens: values}
	}
	return trail{dropped: int(dropped), tokens: values[1:]}
}

// pageNumber counts from 1.
func (t trail) pageNumber() int { return t.dropped + len(t.tokens) + 1 }

// lastToken returns "" for the first page.
func (t trail) lastToken() string {
	if len(t.tokens) == 0 {
		return ""
	}
	return t.tokens[len(t.tokens)-1]
}

func (t trail) forward(token string) trail {
	tokens := append(slices.Clone(t.tokens), token)
	excess := max(len(tokens)-maxTrailTokens, 0)
	return trail{dropped: t.dropped + excess, tokens: tokens[excess:]}
}

// isLost reports whether the trail leads to a later page, and has no token of it.
func (t trail) isLost() bool { return t.dropped > 0 && len(t.tokens) == 0 }

// back needs a trail that has a token.
func (t trail) back() trail { return trail{dropped: t.dropped, tokens: t.tokens[:len(t.tokens)-1]} }

// address returns the address of the trail's page, in the list that a query selects.
func (t trail) address(page string, query url.Values) string {
	values := url.Values{}
	maps.Copy(values, query)
	values[trailParameter] = t.tokens
	if t.dropped > 0 {
		values[trailParameter] = append([]string{droppedMark + strconv.Itoa(t.dropped)}, t.tokens...)
	}
	return Address(page, values)
}

// pageToken returns the token of the page that an address is for, or "" for the first page.
func pageToken(query url.Values) string { return parseTrail(query[trailParameter]).lastToken() }

// findTrail reads a list from its start, and returns the trail to a page, or to the last if the list is now shorter.
func findTrail(pageNumber int, readNextToken func(token string) (string, error)) (trail, error) {
	var t trail
	for t.pageNumber() < pageNumber {
		next, err := readNextToken(t.lastToken())
		if err != nil || next == "" {
			return t, err
		}
		t = t.forward(next)
	}
	return t, nil
}
