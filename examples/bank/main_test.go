package main

import (
	"errors"
	"testing"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/task/tasktest"
)

func TestTransferMovesAllOrNothing(t *testing.T) {
	for _, c := range []struct {
		cents, from, to int
		err             error
	}{{100, 0, 100, nil}, {101, 100, 0, Overdrawn}} {
		kit := tasktest.New(t, registry())
		tasktest.SetState(kit, Account.Key("a"), 100)
		_, err := tasktest.Run(kit, Transfer, Order{"a", "b", c.cents})
		from, _ := tasktest.State(kit, Account.Key("a"))
		to, _ := tasktest.State(kit, Account.Key("b"))
		if !errors.Is(err, c.err) || from != c.from || to != c.to {
			t.Errorf("after %d: %v, and balances of %d and %d", c.cents, err, from, to)
		}
	}
}

func TestProgram(t *testing.T) {
	exampletest.Prints(t, run, `refused: operation Add of @account@rent: rent: Overdrawn
rent has 1450
savings has 550
`)
}
