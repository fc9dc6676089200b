package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/taskhub"
)

type deadLetterView struct {
	ID         string       `json:"id"`
	Queue      string       `json:"queue"`
	InstanceID string       `json:"instanceId,omitzero"`
	EventType  history.Kind `json:"eventType,omitzero"`
	Name       string       `json:"name,omitzero"`
	Reason     string       `json:"reason"`
	Time       time.Time    `json:"time"`
	Body       string       `json:"body"`
}

func (a *app) deadLetterCommand() *cobra.Command {
	list := &cobra.Command{
		Use: "list", Short: "List the dead letters", Args: takes, Example: a.examples("deadletter list --json"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			view := func(d taskhub.DeadLetter) deadLetterView {
				return deadLetterView{d.ID, d.Queue, d.InstanceID, d.Kind, d.Name, d.Reason, d.Time, string(d.Body)}
			}
			n, err := listing(a, hub.DeadLetters(ctx, nil), view, []string{"ID", "TIME", "INSTANCE", "MESSAGE", "REASON"}, func(d taskhub.DeadLetter) []string {
				return []string{d.ID, clock(d.Time), d.InstanceID, strings.TrimSpace(string(d.Kind) + " " + d.Name), d.Reason}
			})
			if err == nil && !a.json {
				a.say(plural(n, "dead letter"))
			}
			return err
		}),
	}
	action := func(verb, done, short string, do func(*taskhub.Hub, context.Context, string, *taskhub.DeadLetterOptions) error) *cobra.Command {
		return &cobra.Command{
			Use: verb + " ID", Short: short, Args: takes, Example: a.examples("deadletter " + verb + " 6f1c09b2e4a7d358-0d5e7c21a9b34f68"),
			RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
				if err := do(hub, ctx, args[0], nil); err != nil {
					return err
				}
				return result(a, map[string]string{strings.ToLower(done): args[0]}, fmt.Sprintf("%s dead letter %s.", done, args[0]))
			}),
		}
	}
	return family(&cobra.Command{
		Use: "deadletter", Short: "List, retry or drop messages that were set aside",
		Example: a.examples("deadletter list"),
	}, list,
		action("retry", "Retried", "Send a dead letter to its queue again", (*taskhub.Hub).RetryDeadLetter),
		action("drop", "Dropped", "Delete a dead letter", (*taskhub.Hub).DropDeadLetter))
}
