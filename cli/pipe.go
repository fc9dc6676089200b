package cli

import (
	"bytes"
	"context"
	"io"
	"time"
)

// pipe is an output whose reader may stall, which must not keep an interrupt from ending the command.
type pipe struct {
	w   io.Writer
	ctx context.Context
	err error
}

// pipeGrace lets a reader that is only slow take the last lines.
const pipeGrace = time.Second

func (p *pipe) Write(data []byte) (int, error) {
	if p.err != nil {
		return 0, p.err
	}
	var n int
	data, done := bytes.Clone(data), make(chan error, 1)
	go func() {
		var err error
		n, err = p.w.Write(data)
		done <- err
	}()
	select {
	case err := <-done:
		return n, err
	case <-p.ctx.Done():
	}
	select {
	case err := <-done:
		return n, err
	case <-time.After(pipeGrace):
		p.err = p.ctx.Err()
		return 0, p.err
	}
}
