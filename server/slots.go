package server

import (
	"errors"
	"fmt"
)

// These bound what a server has in progress at once.
const (
	maxCalls = 16_384
	// maxWaits leaves room for other calls.
	maxWaits = 10_000
	// maxUploads is for HTTP bodies over smallBody.
	maxUploads = 8
	// maxWatches is for KEDA's streams and for watchers of health. Those need no token, and so must not use up calls.
	maxWatches = 1024
	// maxBulkQueries is low because each query holds a page of instances.
	maxBulkQueries = 64
)

// errOverloaded is wrapped by the error of a set of slots that is full.
var errOverloaded = errors.New("try again later, or use another server")

// slots bounds one kind of thing in progress.
type slots struct {
	taken   chan struct{}
	errFull error
}

func newSlots(n int, what string) slots {
	return slots{
		taken:   make(chan struct{}, n),
		errFull: fmt.Errorf("the server has its limit of %d %s in progress; %w", n, what, errOverloaded),
	}
}

// take takes a slot, which the caller must free. It fails at once if none is free.
func (s slots) take() error {
	select {
	case s.taken <- struct{}{}:
		return nil
	default:
		return s.errFull
	}
}

func (s slots) free() { <-s.taken }
