package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) streamCommand() *cobra.Command {
	var o taskhub.ReadOptions
	var from uint
	cmd := &cobra.Command{
		Use:   "stream ID NAME",
		Short: "Print the items of an instance's stream as they come",
		Long: `Print the values of a stream, one to a line, until its instance has finished.
If an activity begins again, a note on standard error says that its earlier items
no longer count. --json prints each item with its offset and writer, and such resets too.`,
		Example: a.examples("stream chat-1 Tokens", "stream chat-1 Tokens --from 120 --no-wait --json"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			o.From = int64(from)
			return a.runStream(ctx, hub, args[0], task.Stream[history.Payload](args[1]), &o)
		}),
	}
	cmd.Flags().UintVar(&from, "from", 0, "begin with the item at this `OFFSET`; the first is 0")
	cmd.Flags().BoolVar(&o.NoWait, "no-wait", false, "print the items that are there now, and wait for no more")
	return cmd
}

func (a *app) runStream(
	ctx context.Context, hub *taskhub.Hub, id string, name task.Stream[history.Payload], o *taskhub.ReadOptions,
) error {
	stopHints := a.hintInBackground(ctx, hub, id, func(ctx context.Context) string {
		return "No item has come yet. " + listStreams(ctx, hub, id)
	})
	defer stopHints()
	isEmpty := true
	for item, err := range taskhub.Read(ctx, hub, id, name, o) {
		stopHints()
		if err == nil {
			err = a.printItem(item)
		}
		if err != nil {
			return err
		}
		isEmpty = false
	}
	stopHints()
	if isEmpty {
		a.say("There are no such items. " + listStreams(ctx, hub, id))
	}
	return nil
}

// listStreams returns a sentence that shows a mistyped name, or "" after an error.
func listStreams(ctx context.Context, hub *taskhub.Hub, id string) string {
	streams, err := hub.Streams(ctx, id, nil)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("The instance's streams: %s.", cmp.Or(describeStreams(streams), "none"))
}

func (a *app) printItem(item taskhub.Item[history.Payload]) error {
	v := view.OfItem(item.Offset, item.Writer, item.Value, item.Reset)
	switch {
	case a.json:
		return writeJSON(a.stdout, v)
	case item.Reset:
		a.sayf("Reset at offset %d: the activity %s has begun again, so its earlier items no longer count.",
			item.Offset, item.Writer)
		return nil
	default:
		_, err := fmt.Fprintln(a.stdout, words.Printable(item.Value.Text()))
		return err
	}
}
