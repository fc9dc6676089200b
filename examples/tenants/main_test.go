package main

import (
	"testing"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/task/tasktest"
)

func TestMailingKeepsToTheRate(t *testing.T) {
	kit := tasktest.New(t, registry())
	if sent, err := tasktest.Run(kit, Mailing, 51); sent != 51 || err != nil {
		t.Fatalf("it has sent %d: %v", sent, err)
	}
	if took := kit.Elapsed().Round(time.Second); took != 10*time.Second {
		t.Errorf("it took %v", took)
	}
}

func TestProgram(t *testing.T) { exampletest.Prints(t, run, "sent 1\nsent 20\nsent 5\n") }
