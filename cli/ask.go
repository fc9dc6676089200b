package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// replyView is the reply to a request, under --json.
//
//json:label cli/reply
type replyView struct {
	InstanceID string           `json:"instanceId"`
	Reply      json.RawMessage  `json:"reply,omitzero"`
	Failure    *history.Failure `json:"failure,omitzero"`
}

type askFlags struct {
	options taskhub.AskOptions
	timeout time.Duration
}

func (a *app) askCommand() *cobra.Command {
	var f askFlags
	cmd := &cobra.Command{
		Use:   "ask ID REQUEST [JSON|@FILE|-]",
		Short: "Send a request to an instance, and print its reply",
		Long: `Send a request to a live instance, wait for its reply, and print that. The exit status
is 1 if the reply is an error, or if there is none. Giving up the wait does not take the
request back: with --idempotency-key, the same command gets the reply later.`,
		Example: a.examples(
			`ask cart-7 AddItem '{"name":"tea","cents":450}'`,
			`ask cart-7 CheckOut --idempotency-key click-3 --timeout 30s`,
		),
		Args: argsFromUse,
		RunE: a.onHub(func(ctx context.Context, hub *taskhub.Hub, args []string) error {
			return a.runAsk(ctx, hub, args, &f)
		}),
	}
	keyFlag(cmd, &f.options.Key)
	timeoutFlag(cmd, &f.timeout)
	return cmd
}

func (a *app) runAsk(ctx context.Context, hub *taskhub.Hub, args []string, f *askFlags) error {
	id := args[0]
	name := task.Request[json.RawMessage, history.Payload](args[1])
	input, err := a.readValue(ctx, args[2:])
	if err != nil {
		return err
	}
	ctx, cancel := withOptionalTimeout(ctx, time.Now(), f.timeout)
	defer cancel()
	stopHints := a.hintInBackground(ctx, hub, id, func(ctx context.Context) string {
		waits, _ := hub.Explain(ctx, id, nil) // After an error there is no hint.
		if len(waits) == 0 {
			return ""
		}
		return "There is no reply yet. The instance is waiting for:\n" + describeWaits(waits)
	})
	reply, err := taskhub.Ask(ctx, hub, id, name, input, &f.options)
	stopHints()

	failure, isFailure := errors.AsType[*task.Failure](err)
	switch {
	case err == nil:
		return printResult(a, replyView{InstanceID: id, Reply: replay.Embed(reply)}, reply.Text())
	case isFailure:
		return a.reportFailedReply(id, failure)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("no reply came within %v; the request may still take effect", f.timeout)
	default:
		return err
	}
}

func (a *app) reportFailedReply(id string, failure *task.Failure) error {
	if a.json {
		if err := writeJSON(a.stdout, replyView{InstanceID: id, Failure: failure}); err != nil {
			return err
		}
	}
	return fmt.Errorf("instance %q has replied with an error: %s", id, words.Shorten(failure.Message, shownPayload))
}
