package dashboard

import (
	"cmp"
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

// filter is the first page's query as a person has written it.
type filter struct {
	Status, Name, Prefix, Since, Until string
	Tags                               []string
}

// The two groups that a filter takes as statuses.
const live, stalled = "live", "stalled"

func filterOf(query url.Values) filter {
	given := func(name string) []string {
		return slices.DeleteFunc(slices.Clone(query[name]), func(v string) bool { return strings.TrimSpace(v) == "" })
	}
	return filter{
		Status: strings.ToLower(strings.Join(given("status"), ",")), Name: query.Get("name"), Prefix: query.Get("prefix"),
		Since: strings.TrimSpace(query.Get("since")), Until: strings.TrimSpace(query.Get("until")), Tags: given("tag"),
	}
}

func (f filter) values() url.Values {
	query := url.Values{"tag": f.Tags}
	for name, value := range map[string]string{"status": f.Status, "name": f.Name, "prefix": f.Prefix, "since": f.Since, "until": f.Until} {
		if value != "" {
			query.Set(name, value)
		}
	}
	return query
}

// Given reports whether the filter leaves anything out.
func (f filter) Given() bool { return f.values().Encode() != "" }

// Choices are those of the form's status, which include whatever the address has.
func (f filter) Choices() []string {
	choices := []string{live, stalled}
	for _, s := range limit.Statuses {
		choices = append(choices, strings.ToLower(string(s)))
	}
	if f.Status != "" && !slices.Contains(choices, f.Status) {
		choices = append(choices, f.Status)
	}
	return choices
}

func (f filter) query(now time.Time) (q tracking.Query, err error) {
	q.Name, q.IDPrefix = f.Name, f.Prefix
	for name := range strings.SplitSeq(f.Status, ",") {
		name = strings.TrimSpace(name)
		switch name {
		case "":
		case live:
			q.Statuses = append(q.Statuses, slices.DeleteFunc(slices.Clone(limit.Statuses), history.Status.Finished)...)
		case stalled:
			q.Stalled = true
		default:
			status, unknown := limit.ParseStatus(name)
			q.Statuses = append(q.Statuses, status)
			if unknown != nil {
				err = cmp.Or(err, fmt.Errorf("%w, or live or stalled", unknown))
			}
		}
	}
	moment := func(label, text string, w words.When) (t time.Time) {
		var bad error
		if text == "" {
			return t
		} else if t, bad = w.Parse(text, now); bad != nil {
			err = cmp.Or(err, fmt.Errorf("%s is %.40q; %w", label, text, bad))
		}
		return limit.Storable(t)
	}
	q.Since, q.Until = moment("since", f.Since, words.When{}), moment("until", f.Until, words.When{EndOfDay: true})
	tags, bad := words.ParseTags("the tag", f.Tags)
	q.Tags = tags
	return q, cmp.Or(err, bad)
}
