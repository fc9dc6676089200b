package main

import (
	"errors"
	"testing"
	"time"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
	"github.com/taskhub-go/durable/task/tasktest"
)

func TestRefusedChangeLeavesTheCartAsItWas(t *testing.T) {
	kit := tasktest.New(t, registry())
	tasktest.Raise(kit, 0, Added, Line{"tea", 1})
	unknown := tasktest.Ask(kit, time.Minute, Change, Line{"coffee", 1})
	more := tasktest.Ask(kit, time.Hour, Change, Line{"tea", 1})
	tasktest.Ask(kit, 48*time.Hour, CheckOut, struct{}{})

	total, err := tasktest.Run(kit, Cart, struct{}{})
	if total != 900 || err != nil || more.Value != 900 || !errors.Is(unknown.Err, ErrRefused) {
		t.Errorf("it has returned %d and %v, after the replies %+v and %+v", total, err, unknown, more)
	}
}

func TestProgram(t *testing.T) {
	exampletest.Prints(t, run, `+2 tea: the total is 1350
+1 kettle: the total is 4250
+1 kettle: the total is 4250
-5 tea: Refused: the cart has only 3 of tea
checked out at 4250
`)
}
