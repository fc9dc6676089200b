// Agent lets a model call tools until it has an answer, and streams what the model says. A local function stands in
// for the model.
//
//	go run ./examples/agent
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Agent    = task.Orchestration[string, string]("Agent")
	AskModel = task.Activity[[]Message, Message]("AskModel")
	RunTool  = task.Activity[Message, Message]("RunTool")
	Tokens   = task.Stream[string]("Tokens")
	NoAnswer = task.ErrorCode("NoAnswer")
)

// Message is one entry of a conversation. The model sets Tool if it wants a tool to be run.
type Message struct{ Role, Text, Tool, Argument string }

const maxTurns = 10

func agent(ctx *task.Context, question string) (string, error) {
	retry := task.Retry{MaxAttempts: 5}
	messages := []Message{{Role: "user", Text: question}}
	for range maxTurns {
		reply, err := AskModel.Call(ctx, messages, retry, task.Heartbeat(time.Minute)).Await()
		if err != nil {
			return "", err
		}
		if reply.Tool == "" {
			return reply.Text, nil
		}
		result, err := RunTool.Call(ctx, reply, retry, task.Timeout(time.Minute)).Await()
		if err != nil {
			return "", err
		}
		messages = append(messages, reply, result)
	}
	return "", NoAnswer
}

// Model calls onToken for each piece of its reply, and then returns the whole reply.
type Model func(ctx context.Context, messages []Message, onToken func(string) error) (Message, error)

func (model Model) ask(ctx context.Context, messages []Message) (Message, error) {
	write := func(token string) error { return Tokens.Write(ctx, token) }
	return model(ctx, messages, write)
}

// follow calls show with the whole text whenever that changes, until the agent has ended.
func follow(ctx context.Context, hub *taskhub.Hub, id string, show func(text string)) error {
	var items []taskhub.Item[string]
	for item, err := range taskhub.Read(ctx, hub, id, Tokens, nil) {
		if err != nil {
			return err
		}
		if item.Reset {
			// One call of the model has begun again. The text of the earlier calls stands.
			isVoid := func(old taskhub.Item[string]) bool { return old.Writer == item.Writer }
			items = slices.DeleteFunc(items, isVoid)
		} else {
			items = append(items, item)
		}
		show(joinValues(items))
	}
	return nil
}

func joinValues(items []taskhub.Item[string]) string {
	var text strings.Builder
	for _, item := range items {
		text.WriteString(item.Value)
	}
	return text.String()
}

// localModel asks for one tool, and then answers with the tool's result.
func localModel(_ context.Context, messages []Message, onToken func(string) error) (Message, error) {
	reply := Message{Role: "model", Text: "I will look that up. ", Tool: "FindOrder", Argument: "17"}
	last := messages[len(messages)-1]
	if last.Role == "tool" {
		reply = Message{Role: "model", Text: "Your order " + last.Text + "."}
	}
	for token := range strings.SplitAfterSeq(reply.Text, " ") {
		err := onToken(token)
		if err != nil {
			return Message{}, err
		}
	}
	return reply, nil
}

// runTool stands in for the tools. A tool that changes something passes on the idempotency key of its call.
func runTool(_ context.Context, request Message) (Message, error) {
	if request.Tool != "FindOrder" {
		// This is a result and no error, so that the model can correct itself.
		return Message{Role: "tool", Text: "there is no such tool"}, nil
	}
	return Message{Role: "tool", Text: "has shipped"}, nil
}

func registry(model Model) *task.Registry {
	reg := task.NewRegistry()
	Agent.Register(reg, agent)
	AskModel.Register(reg, model.ask)
	RunTool.Register(reg, runTool)
	return reg
}

func main() {
	err := run(context.Background(), os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	hub, err := taskhub.Open(ctx, sqlite.File("agent.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	_, err = hub.StartWorker(ctx, registry(localModel), nil)
	if err != nil {
		return err
	}

	conversation, err := taskhub.Start(ctx, hub, Agent, "Where is order 17?", nil)
	if err != nil {
		return err
	}
	var shown string
	err = follow(ctx, hub, conversation.ID(), func(text string) { shown = text })
	if err != nil {
		return err
	}
	answer, err := conversation.Result(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "streamed:", shown)
	fmt.Fprintln(out, "answer:", answer)
	return nil
}
