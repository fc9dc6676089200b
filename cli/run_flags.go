package cli

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// runFlags describe a new run, for start, raise --or-start and schedule create.
type runFlags struct {
	// options has the tags once parseTags has been called.
	options taskhub.StartOptions
	tags    []string
}

func (f *runFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVar(&f.tags, "tag", nil, "a `KEY=VALUE` tag; can be repeated")
	flags.IntVar(&f.options.Priority, "priority", 0, "go ahead of what has a priority below `N`; the normal one is 0")
	flags.StringVar((*string)(&f.options.Limit.Limit), "limit-name", "",
		"wait for a place under the limit of this `NAME`")
	flags.StringVar(&f.options.Limit.Key, "limit-key", "",
		"with --limit-name, the `KEY` whose places count (default: the empty key)")
	flags.StringVar((*string)(&f.options.Queue), "activity-queue", "",
		"send its activities to the queue of this `NAME`, unless they name their own")
	versionFlag(cmd, &f.options.Version)
	durationFlag(flags, &f.options.Timeout, "time-limit", 0,
		"cancel the instance after this long, so that it cleans up and ends (default: no limit)")
	durationFlag(flags, &f.options.Grace, "grace", 0,
		"terminate the instance if it has not ended this long after its time limit (default 5m)")
}

func (f *runFlags) parseTags() (err error) {
	f.options.Tags, err = words.ParseExactTags("--tag", f.tags)
	return err
}

func (f *runFlags) checkRun(name rawOrchestration, id string) error {
	o := f.options
	return errors.Join(
		limit.CheckName("orchestration name", string(name)),
		limit.CheckID(id),
		limit.CheckVersion(string(o.Version)),
		limit.CheckTags(o.Tags),
		limit.CheckPriority(o.Priority),
		limit.CheckTimeLimit(o.Timeout, o.Grace),
		limit.CheckQueue(cmp.Or(string(o.Queue), storage.DefaultQueueName)),
		checkLimitFlags(o.Limit),
	)
}

func checkLimitFlags(k task.LimitKey) error {
	switch {
	case k.Limit != "":
		return limit.CheckLimitKey(string(k.Limit), k.Key)
	case k.Key != "":
		return limit.Refuse("--limit-key goes with --limit-name; name the limit too")
	default:
		return nil
	}
}
