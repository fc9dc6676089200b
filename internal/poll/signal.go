package poll

// Signal tells one goroutine that it has something to do. Signals that are given before it looks count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been given.
func NewSignal() Signal { return make(Signal, 1) }

// Give does not wait.
func (s Signal) Give() {
	select {
	case s <- struct{}{}:
	default:
	}
}
