package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/task/tasktest"
	"github.com/taskhub-go/durable/taskhub"
)

const wholeText = "I will look that up. Your order has shipped."

// dyingModel ends the process in its second turn, once a reader has seen the first word of that turn.
func dyingModel(ctx context.Context, messages []Message, onToken func(string) error) (Message, error) {
	if len(messages) == 1 {
		return localModel(ctx, messages, onToken)
	}
	err := onToken("Unfinished")
	if err != nil {
		return Message{}, err
	}
	return Message{}, follow(ctx, taskhub.From(ctx), "chat-1", func(text string) {
		if strings.HasSuffix(text, "Unfinished") {
			exampletest.Die("")
		}
	})
}

func TestCrashRepeatsOnlyTheUnfinishedTurn(t *testing.T) {
	hub, _ := exampletest.Crash(t, registry(dyingModel), Agent, "chat-1", "Where is order 17?")

	var ran []string
	reg := registry(localModel)
	reg.Use(func(next task.ActivityFunc) task.ActivityFunc {
		return func(ctx context.Context) error {
			ran = append(ran, task.Info(ctx).Name)
			return next(ctx)
		}
	})
	stop := exampletest.StartWorker(t, hub, reg)
	var shown []string
	err := follow(t.Context(), hub, "chat-1", func(text string) { shown = append(shown, text) })
	exampletest.Check(t, err)
	stop()

	if !slices.Equal(ran, []string{"AskModel"}) {
		t.Errorf("after the crash it has run %v", ran)
	}
	if !slices.Contains(shown, "I will look that up. Unfinished") || shown[len(shown)-1] != wholeText {
		t.Errorf("the reader has shown %q", shown)
	}
}

func TestModelThatNeverAnswersIsStopped(t *testing.T) {
	endless := func(context.Context, []Message, func(string) error) (Message, error) {
		return Message{Role: "model", Tool: "Ponder"}, nil
	}
	kit := tasktest.New(t, registry(endless))
	_, err := tasktest.Run(kit, Agent, "Why?")
	turns := len(tasktest.Calls(kit, AskModel))
	if !errors.Is(err, NoAnswer) || turns != maxTurns {
		t.Errorf("got %v after %d turns", err, turns)
	}
}

func TestProgram(t *testing.T) {
	exampletest.Prints(t, run, "streamed: "+wholeText+"\nanswer: Your order has shipped.\n")
}

func TestRecipe(t *testing.T) { exampletest.RecipeShowsProgram(t, "agent-loop") }
