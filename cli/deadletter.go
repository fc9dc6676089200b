package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/taskhub"
)

//json:label cli/dead-letter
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

func viewDeadLetter(d taskhub.DeadLetter) deadLetterView {
	return deadLetterView{d.ID, d.Queue, d.InstanceID, d.Kind, d.Name, d.Reason, d.Time, string(d.Body)}
}

func (a *app) deadLetterCommand() *cobra.Command {
	list := &cobra.Command{
		Use: "list", Short: "List the dead letters", Args: takes, Example: a.examples("deadletter list --json"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, _ []string) error {
			n, err := listing(a, hub.DeadLetters(ctx, nil), viewDeadLetter, []string{"ID", "TIME", "INSTANCE", "MESSAGE", "REASON"}, func(d taskhub.DeadLetter) []string {
				return []string{d.ID, words.Clock(d.Time), d.InstanceID, strings.TrimSpace(string(d.Kind) + " " + d.Name), d.Reason}
			})
			if err == nil && !a.json {
				a.say(words.Plural(n, "dead letter"))
			}
			return err
		}),
	}
	show := &cobra.Command{
		Use: "show ID", Short: "Show a dead letter with its message", Args: takes, Example: a.examples("deadletter show 6f1c09b2e4a7d358-0d5e7c21a9b34f68"),
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			d, err := hub.DeadLetter(ctx, args[0], nil)
			if err != nil {
				return err
			}
			return result(a, viewDeadLetter(d), fields(
				[2]string{"ID", d.ID}, [2]string{"Time", words.Clock(d.Time)}, [2]string{"Queue", d.Queue}, [2]string{"Instance", d.InstanceID},
				[2]string{"Message", strings.TrimSpace(string(d.Kind) + " " + d.Name)}, [2]string{"Reason", d.Reason}, [2]string{"Body", shown(string(d.Body))},
			))
		}),
	}
	action := func(verb, done, short string, do func(context.Context, *taskhub.Hub, string) error) *cobra.Command {
		return &cobra.Command{
			Use: verb + " ID", Short: short, Args: takes, Example: a.examples("deadletter " + verb + " 6f1c09b2e4a7d358-0d5e7c21a9b34f68"),
			RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
				if err := do(ctx, hub, args[0]); err != nil {
					return err
				}
				return result(a, map[string]string{strings.ToLower(done): args[0]}, fmt.Sprintf("%s dead letter %s.", done, args[0]))
			}),
		}
	}
	return family(&cobra.Command{
		Use: "deadletter", Short: "List, show, retry or drop messages that were set aside",
		Example: a.examples("deadletter list"),
	}, list, show,
		action("retry", "Retried", "Send a dead letter to its queue again", func(ctx context.Context, hub *taskhub.Hub, id string) error {
			return hub.RetryDeadLetter(ctx, id, nil)
		}),
		action("drop", "Dropped", "Delete a dead letter", func(ctx context.Context, hub *taskhub.Hub, id string) error {
			return hub.DropDeadLetter(ctx, id, nil)
		}))
}
