package main

import (
	"testing"

	"github.com/taskhub-go/durable/examples/internal/exampletest"
)

func TestProgram(t *testing.T) {
	exampletest.Prints(t, run, `LoadRows has failed at row 6000: no heartbeat for 2s
the next attempt began at row 6000 and has finished
`)
}
