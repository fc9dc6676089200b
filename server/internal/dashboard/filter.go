package dashboard

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/tracking"
)

// filter is the overview's query as a person has written it.
type filter struct {
	Status, Name, Prefix, Since, Until string
	Tags                               []string
	// Cause is the ID of a cause, which the page of causes puts in its links.
	Cause string
}

// A filter takes these two groups as statuses.
const (
	liveGroup    = "live"
	stalledGroup = "stalled"
)

// textFields returns the fields that have one value, by their names in an address. A field that is here is kept by
// every link that keeps the filter.
func (f *filter) textFields() map[string]*string {
	return map[string]*string{
		"status": &f.Status,
		"name":   &f.Name,
		"prefix": &f.Prefix,
		"since":  &f.Since,
		"until":  &f.Until,
		"cause":  &f.Cause,
	}
}

// filterOf drops the spaces around each value. Those that are meant are within quotes; see [words.ParseText].
func filterOf(query url.Values) (f filter) {
	for name, field := range f.textFields() {
		*field = strings.TrimSpace(query.Get(name))
	}
	f.Status = strings.ToLower(strings.Join(trimAll(query["status"]), ","))
	f.Tags = trimAll(query["tag"])
	return f
}

// trimAll drops the spaces around each value, and the values that are blank.
func trimAll(values []string) (trimmed []string) {
	for _, value := range values {
		if text := strings.TrimSpace(value); text != "" {
			trimmed = append(trimmed, text)
		}
	}
	return trimmed
}

// values returns the filter as the query of an address.
func (f filter) values() url.Values {
	query := url.Values{"tag": f.Tags}
	for name, field := range f.textFields() {
		if *field != "" {
			query.Set(name, *field)
		}
	}
	return query
}

// withStatus returns the filter with another status, or with none for "".
func (f filter) withStatus(status string) filter {
	f.Status = status
	return f
}

// quoteFilterValues rewrites a query whose values are exact, so that [filterOf] and [filter.query] keep their spaces.
func quoteFilterValues(query url.Values) {
	for _, values := range [][]string{query["name"], query["prefix"]} {
		for i, value := range values {
			values[i] = words.FormatText(value)
		}
	}
	for i, pair := range query["tag"] {
		key, value, _ := strings.Cut(pair, "=")
		query["tag"][i] = words.FormatTag(key, value)
	}
}

// Given reports whether the filter leaves anything out.
func (f filter) Given() bool { return f.values().Encode() != "" }

// Choices returns the statuses that the form offers. They include whatever the address has.
func (f filter) Choices() []string {
	choices := []string{liveGroup, stalledGroup}
	for _, s := range limit.Statuses {
		choices = append(choices, strings.ToLower(string(s)))
	}
	if f.Status != "" && !slices.Contains(choices, f.Status) {
		choices = append(choices, f.Status)
	}
	return choices
}

// query returns the filter as a query of the hub.
func (f filter) query(now time.Time) (q tracking.Query, err error) {
	q = tracking.Query{Name: words.ParseText(f.Name), IDPrefix: words.ParseText(f.Prefix), Cause: f.Cause}
	q.Statuses, q.Stalled, err = parseStatuses(f.Status)
	if err != nil {
		return q, err
	}
	q.Since, err = parseTime("since", f.Since, words.TimeParser{}, now)
	if err != nil {
		return q, err
	}
	q.Until, err = parseTime("until", f.Until, words.TimeParser{EndOfDay: true}, now)
	if err != nil {
		return q, err
	}
	q.Tags, err = words.ParseTags("the tag", f.Tags)
	return q, err
}

func parseStatuses(names string) (statuses []history.Status, stalled bool, _ error) {
	for name := range strings.SplitSeq(names, ",") {
		name = strings.TrimSpace(name)
		switch name {
		case "":
		case liveGroup:
			statuses = append(statuses, limit.LiveStatuses...)
		case stalledGroup:
			stalled = true
		default:
			status, err := limit.ParseStatus(name)
			if err != nil {
				return nil, false, fmt.Errorf("%w, or live or stalled", err)
			}
			statuses = append(statuses, status)
		}
	}
	return statuses, stalled, nil
}

// parseTime returns the zero time for an empty text.
func parseTime(label, text string, when words.TimeParser, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	t, err := when.Parse(text, now)
	if err != nil {
		return time.Time{}, fmt.Errorf("%s is %.40q; %w", label, text, err)
	}
	return limit.StorableTime(t), nil
}
