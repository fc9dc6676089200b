package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

func (a *app) hubWorkersCommand() *cobra.Command {
	var byCode bool
	cmd := &cobra.Command{
		Use:   "workers",
		Short: "Show the live workers, and what each can run",
		Long: `Show the live workers, in all processes. With --code it shows each orchestration,
activity and entity instead, and which workers lack it. A worker has what the SDK
workers that are connected to it have.`,
		Example: a.examples("hub workers", "hub workers --code", "hub workers --json"),
		Args:    argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			workers, err := hub.Workers(ctx, nil)
			if err != nil {
				return err
			}
			if len(workers) == 0 {
				a.say("The hub has no live worker.")
			}
			if byCode {
				_, err = printList(a, streamOf(view.AllCoverage(workers)), coverageLayout)
			} else {
				_, err = printList(a, streamOf(workers), workerLayout)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&byCode, "code", false, "list the code, with the workers that have and lack it")
	return cmd
}

var workerLayout = layout[taskhub.WorkerInfo, view.Worker]{
	view:   view.OfWorker,
	header: []string{"WORKER", "HOST", "RELEASE", "APP", "STARTED", "LAST SEEN", "PARTITIONS", "QUEUES", "SDK WORKERS"},
	cells: func(w taskhub.WorkerInfo) []string {
		app := w.App
		if w.StandsBy {
			app += " (stands by)"
		}
		return []string{
			w.ID,
			cmp.Or(w.Host, "-"),
			w.Release,
			app,
			words.FormatTime(w.StartedAt),
			words.FormatTime(w.SeenAt),
			fmt.Sprint(len(w.Partitions)),
			cmp.Or(strings.Join(w.Code.Queues, ", "), "-"),
			fmt.Sprint(len(w.SDKWorkers)),
		}
	},
}

//json:label cli/coverage
type coverageView struct {
	Kind       view.CodeKind `json:"kind"`
	Name       string        `json:"name"`
	Version    string        `json:"version,omitzero"`
	AnyVersion bool          `json:"anyVersion,omitzero"`
	Queue      string        `json:"queue,omitzero"`
	Have       []string      `json:"have,omitempty"`
	Lack       []string      `json:"lack,omitempty"`
	Unknown    []string      `json:"unknown,omitempty"`
}

var coverageLayout = layout[view.Coverage, coverageView]{
	view: func(c view.Coverage) coverageView {
		return coverageView{
			Kind:       c.Kind,
			Name:       c.Name,
			Version:    c.Version,
			AnyVersion: c.AnyVersion,
			Queue:      c.Queue,
			Have:       c.Have,
			Lack:       c.Lack,
			Unknown:    c.Unknown,
		}
	},
	header: []string{"KIND", "NAME", "VERSION", "QUEUE", "WORKERS", "LACKING"},
	cells: func(c view.Coverage) []string {
		version := cmp.Or(c.Version, "-")
		if c.AnyVersion {
			version = "any"
		}
		return []string{
			string(c.Kind),
			c.Name,
			version,
			cmp.Or(c.Queue, "-"),
			fmt.Sprintf("%d of %d", len(c.Have), c.Workers()),
			cmp.Or(strings.Join(c.Lack, ", "), "-"),
		}
	},
}
