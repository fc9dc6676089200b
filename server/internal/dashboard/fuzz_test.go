package dashboard

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/internal/testkit/corpus"
)

// A form names exactly the runs that were ticked, whatever their IDs hold.
func FuzzRunsInAForm(f *testing.F) {
	corpus.Fuzz(f, func(t *testing.T, text string) {
		runs, err := decodeRuns(text)
		if err != nil && !errors.Is(err, errBadRuns) {
			t.Fatal(err)
		}
		runs = append(runs, bulk.Run{ID: text, Incarnation: text, ExecutionID: text})
		if got, err := decodeRuns(encodeRuns(runs...)); err != nil || !slices.Equal(got, runs) {
			t.Fatalf("%+v is read back as %+v: %v", runs, got, err)
		}
	}, "a/1/2 b%20c/3/4", "a%2Fb//")
}

// From any address, the link to the next page has that page's token and number.
func FuzzTrailOfPages(f *testing.F) {
	corpus.Fuzz(f, func(t *testing.T, text string) {
		from := parseTrail(strings.Split(text, "&"))
		link, err := url.Parse(from.forward("next").address("instances", nil))
		if err != nil {
			t.Fatal(err)
		}
		to := parseTrail(link.Query()[trailParameter])
		if to.lastToken() != "next" || to.pageNumber() != from.pageNumber()+1 {
			t.Fatalf("the link %s leads from page %d to page %d", link, from.pageNumber(), to.pageNumber())
		}
		if offset, _ := parseOffsetToken(text); offset < 0 {
			t.Fatalf("as a token, it has the offset %d", offset)
		}
	}, "100.a&0.b", "~7&a&b&c&d&e&f&g&h&i&j&k&l")
}
