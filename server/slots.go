package server

import (
	"errors"
	"fmt"
)

// slots bounds one kind of thing in progress.
type slots struct {
	taken chan struct{}
	full  error
}

// errOverloaded is wrapped by the refusal of a full set of slots.
var errOverloaded = errors.New("try again later, or use another server")

func newSlots(n int, what string) slots {
	return slots{make(chan struct{}, n), fmt.Errorf("the server has its limit of %d %s in progress; %w", n, what, errOverloaded)}
}

func (s slots) take() error {
	select {
	case s.taken <- struct{}{}:
		return nil
	default:
		return s.full
	}
}

func (s slots) free() { <-s.taken }
