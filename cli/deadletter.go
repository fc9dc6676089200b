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

const exampleDeadLetterID = "6f1c09b2e4a7d358-0d5e7c21a9b34f68"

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
	return deadLetterView{
		ID:         d.ID,
		Queue:      d.Queue,
		InstanceID: d.InstanceID,
		EventType:  d.Kind,
		Name:       d.Name,
		Reason:     d.Reason,
		Time:       d.Time,
		Body:       string(d.Body),
	}
}

var deadLetterLayout = layout[taskhub.DeadLetter, deadLetterView]{
	view:   viewDeadLetter,
	header: []string{"ID", "TIME", "INSTANCE", "MESSAGE", "REASON"},
	cells: func(d taskhub.DeadLetter) []string {
		return []string{d.ID, words.FormatTime(d.Time), d.InstanceID, messageTitle(d), d.Reason}
	},
}

func messageTitle(d taskhub.DeadLetter) string {
	return strings.TrimSpace(string(d.Kind) + " " + d.Name)
}

func (a *app) deadLetterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "deadletter",
		Short:   "List, show, retry or drop messages that were set aside",
		Example: a.examples("deadletter list"),
	}
	addSubcommands(cmd,
		&cobra.Command{
			Use:     "list",
			Short:   "List the dead letters",
			Example: a.examples("deadletter list --json"),
			Args:    argsFromUse,
			RunE:    a.onHub(a.listDeadLetters),
		},
		&cobra.Command{
			Use:     "show ID",
			Short:   "Show a dead letter with its message",
			Example: a.examples("deadletter show " + exampleDeadLetterID),
			Args:    argsFromUse,
			RunE:    a.onHub(a.showDeadLetter),
		},
		&cobra.Command{
			Use:     "retry ID",
			Short:   "Send a dead letter to its queue again",
			Example: a.examples("deadletter retry " + exampleDeadLetterID),
			Args:    argsFromUse,
			RunE:    a.onHub(a.retryDeadLetter),
		},
		&cobra.Command{
			Use:     "drop ID",
			Short:   "Delete a dead letter",
			Example: a.examples("deadletter drop " + exampleDeadLetterID),
			Args:    argsFromUse,
			RunE:    a.onHub(a.dropDeadLetter),
		},
	)
	return cmd
}

func (a *app) listDeadLetters(ctx context.Context, hub *taskhub.Hub, _ []string) error {
	n, err := printList(a, hub.DeadLetters(ctx, nil), deadLetterLayout)
	if err == nil && !a.json {
		a.say(words.Plural(n, "dead letter"))
	}
	return err
}

func (a *app) showDeadLetter(ctx context.Context, hub *taskhub.Hub, args []string) error {
	d, err := hub.DeadLetter(ctx, args[0], nil)
	if err != nil {
		return err
	}
	return printResult(a, viewDeadLetter(d), formatFields([]field{
		{"ID", d.ID},
		{"Time", words.FormatTime(d.Time)},
		{"Queue", d.Queue},
		{"Instance", d.InstanceID},
		{"Message", messageTitle(d)},
		{"Reason", d.Reason},
		{"Body", shortenPayload(string(d.Body))},
	}))
}

func (a *app) retryDeadLetter(ctx context.Context, hub *taskhub.Hub, args []string) error {
	id := args[0]
	if err := hub.RetryDeadLetter(ctx, id, nil); err != nil {
		return err
	}
	return printResult(a, map[string]string{"retried": id}, fmt.Sprintf("Retried dead letter %s.", id))
}

func (a *app) dropDeadLetter(ctx context.Context, hub *taskhub.Hub, args []string) error {
	id := args[0]
	if err := hub.DropDeadLetter(ctx, id, nil); err != nil {
		return err
	}
	return printResult(a, map[string]string{"dropped": id}, fmt.Sprintf("Dropped dead letter %s.", id))
}
