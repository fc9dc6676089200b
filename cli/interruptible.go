package cli

import (
	"bytes"
	"context"
	"io"
	"time"
)

// A read or a write can block for ever, and cannot be canceled. So that an interrupt still ends the command, each runs
// in a goroutine of its own, which is left behind when the context ends. The program is then about to exit.

// interruptible calls fn, and stops waiting for it when ctx ends.
func interruptible[T any](ctx context.Context, fn func() (T, error)) (T, error) {
	done := inBackground(fn)
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		var zero T
		return zero, ctx.Err()
	}
}

// interruptibleWriter is an output whose reader may stall, such as a pipe.
type interruptibleWriter struct {
	w   io.Writer
	ctx context.Context
	// err is set once a write has been left behind. No other write may follow that one.
	err error
}

// writeGrace is how long a write may take after an interrupt. It lets a reader that is only slow take the last lines.
const writeGrace = time.Second

func (w *interruptibleWriter) Write(data []byte) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	data = bytes.Clone(data) // The write may outlast this call.
	done := inBackground(func() (int, error) { return w.w.Write(data) })
	select {
	case r := <-done:
		return r.value, r.err
	case <-w.ctx.Done():
	}
	select {
	case r := <-done:
		return r.value, r.err
	case <-time.After(writeGrace):
		w.err = w.ctx.Err()
		return 0, w.err
	}
}

type callResult[T any] struct {
	value T
	err   error
}

func inBackground[T any](fn func() (T, error)) <-chan callResult[T] {
	done := make(chan callResult[T], 1)
	go func() {
		value, err := fn()
		done <- callResult[T]{value, err}
	}()
	return done
}
