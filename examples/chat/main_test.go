package main

import (
	"strings"
	"testing"

	"github.com/taskhub-go/durable/task/tasktest"
)

// A test in the folder test kills this program under a browser.
func TestTokensMakeUpTheAnswer(t *testing.T) {
	kit := tasktest.New(t, registry())
	answer, err := tasktest.Run(kit, Chat, "Why?")
	streamed := strings.Join(tasktest.Values(kit, Tokens), "")
	if err != nil || streamed != answer || !strings.Contains(answer, "Why?") {
		t.Errorf("it has streamed %q, and returned %q and %v", streamed, answer, err)
	}
}
