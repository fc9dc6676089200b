package workitem

import (
	"time"

	"github.com/taskhub-go/durable/internal/poll"
)

// pacer calls a function in the background: at once when it is first asked, and later with pauses between the calls.
type pacer struct {
	asked, hurried poll.Signal
	// closing is closed by finish, and done after the last call.
	closing, done chan struct{}
}

func startPacer(pause time.Duration, flush func()) *pacer {
	p := &pacer{
		asked:   poll.NewSignal(),
		hurried: poll.NewSignal(),
		closing: make(chan struct{}),
		done:    make(chan struct{}),
	}
	go p.run(pause, flush)
	return p
}

func (p *pacer) run(pause time.Duration, flush func()) {
	defer close(p.done)
	for {
		select {
		case <-p.asked:
		case <-p.closing:
			flush()
			return
		}
		pauseEnd := time.After(pause)
		flush()
		select {
		case <-pauseEnd:
		case <-p.hurried:
		case <-p.closing:
		}
	}
}

// ask asks for a call.
func (p *pacer) ask() { p.asked.Give() }

// hurry cuts the current pause short.
func (p *pacer) hurry() { p.hurried.Give() }

// finish returns after one last call.
func (p *pacer) finish() {
	close(p.closing)
	<-p.done
}
