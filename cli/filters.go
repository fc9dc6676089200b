package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/tracking"
)

// filters are the flags that select instances.
type filters struct {
	statuses, tags []string
	name, prefix   string
	since, until   moment
	stalled        bool
}

func (f *filters) addTo(cmd *cobra.Command) {
	f.until.EndOfDay = true
	flags := cmd.Flags()
	flags.StringSliceVar(&f.statuses, "status", nil, "any of these `STATUSES`, such as pending, running, suspended, completed, failed, canceled or terminated")
	flags.StringVar(&f.name, "name", "", "the orchestration's `NAME`")
	flags.StringVar(&f.prefix, "prefix", "", "IDs that start with this `TEXT`")
	flags.StringArrayVar(&f.tags, "tag", nil, "a `KEY=VALUE` tag; can be repeated")
	flags.BoolVar(&f.stalled, "stalled", false, "instances that cannot advance; status says why")
	flags.Var(&f.since, "since", "created at or after this date or time (UTC), or this long ago (90m, 7d)")
	flags.Var(&f.until, "until", "created at or before this date or time (UTC), or this long ago")
}

func (f *filters) given() bool {
	return len(f.statuses)+len(f.tags)+len(f.name)+len(f.prefix) > 0 || !f.since.IsZero() || !f.until.IsZero() || f.stalled
}

func (f *filters) query() (q tracking.Query, err error) {
	q = tracking.Query{Name: f.name, IDPrefix: f.prefix, Since: f.since.Time, Until: f.until.Time, Stalled: f.stalled}
	for _, text := range f.statuses {
		status, err := limit.ParseStatus(strings.TrimSpace(text))
		if err != nil {
			return q, fmt.Errorf("--status %w", err)
		}
		q.Statuses = append(q.Statuses, status)
	}
	q.Tags, err = words.ParseTags("--tag", f.tags)
	return q, err
}
