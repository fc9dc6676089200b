package cli

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/taskhub"
)

type instanceStream = iter.Seq2[taskhub.Exported, error]

// chunkBytes is how much of an export is written at a time.
const chunkBytes = 64 << 10

func (a *app) exportCommand() *cobra.Command {
	var f filters
	var o taskhub.ExportOptions
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write instances as JSON Lines",
		Long: `Write the instances that match every filter given, one to a line, with their
payloads. Entities are written under --prefix @. The export is whole only if the
exit status is 0. If it stops early, it gives a token for --resume.`,
		Example: a.examples(
			"export > all.jsonl",
			"export --status failed --history > failed.jsonl",
			"export --prefix @ > entities.jsonl",
		),
		Args: argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			q, err := f.query()
			if err != nil {
				return err
			}
			n, err := a.writeExport("Exporting", hub.Export(ctx, q, &o), o)
			a.sayOutcome(n, "exported", err)
			return err
		}),
	}
	f.addTo(cmd)
	cmd.Flags().BoolVar(&o.History, "history", false, "add each instance's events, in the form that replay reads")
	resumeFlag(cmd, &o.Token)
	return cmd
}

// writeExport writes instances as JSON Lines, and returns the number of whole lines written.
func (a *app) writeExport(title string, instances instanceStream, o taskhub.ExportOptions) (int, error) {
	bar := a.progressOfRows(title, unknownTotal)
	defer bar.end()
	w := exportWriter{out: a.stdout, bar: bar, withHistory: o.History, token: o.Token}
	err := w.writeAll(instances)
	return w.written, err
}

// exportWriter writes lines in chunks. It knows which instance each line holds, so after a write that fails halfway it
// can give the token of the last whole line.
type exportWriter struct {
	out         io.Writer
	bar         *progress
	withHistory bool

	// chunk has one line for each pending instance.
	chunk   bytes.Buffer
	pending []taskhub.Exported

	// written counts the whole lines that out has taken, and token resumes after the last of them.
	written int
	token   string
}

func (w *exportWriter) writeAll(instances instanceStream) error {
	encoder := newJSONEncoder(&w.chunk)
	for e, err := range instances {
		// The token of an error from the hub assumes that all the earlier instances are written, so they are flushed.
		if err != nil {
			return cmp.Or(w.flush(), err)
		}
		if err := encoder.Encode(view.Export(e.Instance, e.History, w.withHistory, e.Damage)); err != nil {
			return cmp.Or(w.flush(), err)
		}
		w.pending = append(w.pending, e)
		if w.chunk.Len() >= chunkBytes {
			if err := w.flush(); err != nil {
				return err
			}
		}
	}
	return w.flush()
}

func (w *exportWriter) flush() error {
	n, err := w.out.Write(w.chunk.Bytes())
	wholeLines := bytes.Count(w.chunk.Bytes()[:n], []byte("\n"))
	if wholeLines > 0 {
		w.written += wholeLines
		w.token = w.pending[wholeLines-1].Token()
		w.bar.add(wholeLines)
	}
	w.chunk.Reset()
	w.pending = w.pending[:0]
	if err != nil && w.token != "" {
		return &taskhub.Interrupted{Token: w.token, Err: fmt.Errorf("%w; the last line may be cut short", err)}
	}
	return err
}
