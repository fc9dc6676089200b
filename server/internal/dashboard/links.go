package dashboard

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// Address returns the relative address of a page.
func Address(page string, query url.Values) string {
	return strings.TrimSuffix(cmp.Or(page, "./")+"?"+query.Encode(), "?")
}

// SafeAddress returns a relative address if that is a page's, and otherwise the overview's. So an address that a
// caller has given cannot lead to another site.
func SafeAddress(address string) string {
	page, rawQuery, _ := strings.Cut(strings.TrimPrefix(address, "./"), "?")
	if _, known := routes[page]; !known {
		return "./"
	}
	query, _ := url.ParseQuery(rawQuery) // The part that parses is enough.
	return Address(page, query)
}

// Redirect sends the browser to a relative address. [http.Redirect] would resolve the address against a path that
// has lost its prefix.
func Redirect(w http.ResponseWriter, to string) {
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
}

// link returns the address of a page, with the query that [valuesOf] makes of the pairs. The values are exact, also
// those of the overview's filter.
func link(page string, pairs ...string) string {
	query := valuesOf(pairs...)
	if page == "" {
		quoteFilterValues(query)
	}
	return Address(page, query)
}

func instanceLink(id string) string { return link("instance", "id", id) }

// valuesOf makes a query of names and values in turn. It leaves out the empty values.
func valuesOf(pairs ...string) url.Values {
	query := url.Values{}
	for pair := range slices.Chunk(pairs, 2) {
		name, value := pair[0], pair[1]
		if value != "" {
			query.Add(name, value)
		}
	}
	return query
}
