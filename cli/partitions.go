package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/taskhub"
)

//json:label cli/partition
type partitionView struct {
	Partition  int       `json:"partition"`
	Owner      string    `json:"owner"`
	NextOwner  string    `json:"nextOwner,omitzero"`
	OwnedSince time.Time `json:"ownedSince,omitzero"`
	Backlog    int       `json:"backlog"`
	Messages   int       `json:"messages"`
}

var partitionLayout = layout[taskhub.Partition, partitionView]{
	view:   viewPartition,
	header: []string{"PARTITION", "OWNER", "NEXT OWNER", "LEASE AGE", "BACKLOG", "MESSAGES"},
	cells:  partitionCells,
}

func (a *app) partitionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "partitions",
		Short: "Show which worker holds each partition",
		Long: `Show which worker holds each partition, for how long it has, and which is to get
it next. The backlog is the messages that are due and that no worker has taken.
The count of messages has all the others too, such as timers that are not due.`,
		Example: a.examples("partitions", "partitions --json"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			info, err := hub.Info(ctx, nil)
			if err != nil {
				return err
			}
			_, err = printList(a, streamOf(info.Partitions), partitionLayout)
			return err
		}),
	}
}

func viewPartition(p taskhub.Partition) partitionView {
	return partitionView{
		Partition:  p.Number,
		Owner:      p.Owner,
		NextOwner:  p.NextOwner,
		OwnedSince: p.OwnedSince,
		Backlog:    p.Backlog,
		Messages:   p.Messages,
	}
}

func partitionCells(p taskhub.Partition) []string {
	leaseAge := "-"
	if p.Owner != "" {
		leaseAge = max(time.Since(p.OwnedSince), 0).Round(time.Second).String()
	}
	return []string{
		fmt.Sprint(p.Number),
		cmp.Or(p.Owner, "-"),
		cmp.Or(p.NextOwner, "-"),
		leaseAge,
		fmt.Sprint(p.Backlog),
		fmt.Sprint(p.Messages),
	}
}
