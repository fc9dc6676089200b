package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/view"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

// instances is a stream of them from the hub.
type instances = iter.Seq2[taskhub.Exported, error]

func (a *app) listCommand() *cobra.Command {
	var f filters
	var o taskhub.ExportOptions
	var most uint
	cmd := &cobra.Command{
		Use: "list", Short: "List instances", Args: takes,
		Long:    "List the instances that match every filter given. On SQLite the newest come\nfirst; on Azure, and under --prefix alone, the order is by ID.",
		Example: a.examples("list", "list --status failed,terminated --since 24h", "list --name ProcessOrder --tag region=eu --json"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			q, err := f.query()
			if err != nil {
				return err
			}
			o.OmitPayloads = !a.json
			var last taskhub.Exported
			more := false
			matches := func(yield func(taskhub.Exported, error) bool) {
				n := uint(0)
				for e, err := range hub.Export(ctx, q, &o) {
					n++
					if err == nil && most > 0 && n > most {
						more = true
						return
					}
					last = e
					if !yield(e, err) {
						return
					}
				}
			}
			var n int
			if a.json {
				n, err = a.printInstances("Listing", matches, o)
			} else {
				n, err = listing(a, matches, same, []string{"ID", "NAME", "STATUS", "CREATED", "UPDATED"}, instanceCells)
			}
			if more && err == nil {
				a.say(fmt.Sprintf("%s shown; there are more. For the next, add --resume %s", words.Plural(n, "instance"), last.Token()))
				return nil
			}
			return a.ended(n, "listed", err)
		}),
	}
	f.addTo(cmd)
	cmd.Flags().UintVar(&most, "limit", 0, "stop after `N` instances (default: list all)")
	resumeFlag(cmd, &o.Token)
	return cmd
}

func instanceCells(e taskhub.Exported) []string {
	in := e.Instance
	status := statusText(in)
	if in.Stalled != "" {
		status += " (stalled)"
	}
	return []string{in.ID, in.Name, status, words.Clock(in.CreatedAt), words.Clock(in.UpdatedAt)}
}

func (a *app) exportCommand() *cobra.Command {
	var f filters
	var o taskhub.ExportOptions
	cmd := &cobra.Command{
		Use: "export", Short: "Write instances as JSON Lines", Args: takes,
		Long: `Write the instances that match every filter given, one to a line, with their
payloads. Entities are written under --prefix @. The export is whole only if the
exit status is 0. If it stops early, it gives a token for --resume.`,
		Example: a.examples("export > all.jsonl", "export --status failed --history > failed.jsonl", "export --prefix @ > entities.jsonl"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			q, err := f.query()
			if err != nil {
				return err
			}
			n, err := a.printInstances("Exporting", hub.Export(ctx, q, &o), o)
			return a.ended(n, "exported", err)
		}),
	}
	f.addTo(cmd)
	cmd.Flags().BoolVar(&o.History, "history", false, "add each instance's events, in the form that replay reads")
	resumeFlag(cmd, &o.Token)
	return cmd
}

// chunkBytes is how much is written at a time.
const chunkBytes = 64 << 10

// printInstances writes JSON Lines, and returns how many. If a write fails, the token is that of the last whole line.
func (a *app) printInstances(title string, all instances, o taskhub.ExportOptions) (written int, _ error) {
	bar := a.progressOfRows(title, -1)
	defer bar.end()
	var chunk bytes.Buffer
	var pending []taskhub.Exported
	enc, token := json.NewEncoder(&chunk), o.Token
	enc.SetEscapeHTML(false)
	flush := func() error {
		n, err := a.stdout.Write(chunk.Bytes())
		if whole := bytes.Count(chunk.Bytes()[:n], []byte("\n")); whole > 0 {
			written, token = written+whole, pending[whole-1].Token()
			bar.add(whole)
		}
		chunk.Reset()
		pending = pending[:0]
		if err != nil && token != "" {
			return &taskhub.Interrupted{Token: token, Err: fmt.Errorf("%w; the last line may be cut short", err)}
		}
		return err
	}
	for e, err := range all {
		if err == nil {
			err = enc.Encode(view.Export(e.Instance, e.History, o.History, e.Damage))
		}
		if err != nil {
			err = cmp.Or(flush(), err)
			return written, err
		}
		pending = append(pending, e)
		if chunk.Len() >= chunkBytes {
			if err := flush(); err != nil {
				return written, err
			}
		}
	}
	err := flush()
	return written, err
}
