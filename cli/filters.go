package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/tracking"
)

// filters are the flags that select instances.
type filters struct {
	statuses, tags []string
	name, prefix   string
	cause          string
	since, until   timeValue
	stalled        bool
}

func (f *filters) addTo(cmd *cobra.Command) {
	f.until.EndOfDay = true
	flags := cmd.Flags()
	flags.StringSliceVar(&f.statuses, "status", nil,
		"any of these `STATUSES`, such as pending, running, suspended, completed, failed, canceled or terminated")
	flags.StringVar(&f.name, "name", "", "the orchestration's `NAME`")
	flags.StringVar(&f.prefix, "prefix", "", "IDs that start with this `TEXT`")
	flags.StringArrayVar(&f.tags, "tag", nil, "a `KEY=VALUE` tag; can be repeated")
	flags.BoolVar(&f.stalled, "stalled", false, "instances that cannot advance; status says why")
	flags.StringVar(&f.cause, "cause", "", "failed or stalled for the cause with this `ID`, which causes lists")
	flags.Var(&f.since, "since", "created at or after this date or time (UTC), or this long ago (90m, 7d)")
	flags.Var(&f.until, "until", "created at or before this date or time (UTC), or this long ago")
}

// given reports whether any filter is set.
func (f *filters) given() bool {
	return len(f.statuses) > 0 || len(f.tags) > 0 ||
		f.name != "" || f.prefix != "" || f.cause != "" ||
		!f.since.IsZero() || !f.until.IsZero() ||
		f.stalled
}

func (f *filters) query() (tracking.Query, error) {
	var statuses []history.Status
	for _, text := range f.statuses {
		status, err := limit.ParseStatus(strings.TrimSpace(text))
		if err != nil {
			return tracking.Query{}, fmt.Errorf("--status %w", err)
		}
		statuses = append(statuses, status)
	}
	tags, err := words.ParseExactTags("--tag", f.tags)
	if err != nil {
		return tracking.Query{}, err
	}
	return tracking.Query{
		Statuses: statuses,
		Tags:     tags,
		Name:     f.name,
		IDPrefix: f.prefix,
		Since:    f.since.Time,
		Until:    f.until.Time,
		Stalled:  f.stalled,
		Cause:    f.cause,
	}, nil
}
