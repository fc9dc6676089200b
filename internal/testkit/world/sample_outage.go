package world

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/taskhub-go/durable/task"
)

// Outage is an Echo that fails while the first word of its input is down. If that word begins with "slow", the
// activity takes two seconds.
type Outage struct {
	// Down holds the words that are down, with spaces between them.
	Down atomic.Pointer[string]
	// Runs counts the runs by first word, and Keys by first word and idempotency key.
	Runs, Keys Tally
}

// RegisterOutage registers an Echo that fails for these words, until [Outage.SetDown] names others.
func (w *World) RegisterOutage(down string) *Outage {
	o := new(Outage)
	o.SetDown(down)
	Echo.Register(w.Registry, o.echo)
	return o
}

func (o *Outage) echo(ctx context.Context, s string) (string, error) {
	word, _, _ := strings.Cut(s, " ")
	o.Runs.Add(word)
	o.Keys.Add(word + " " + task.Info(ctx).Key)
	if strings.HasPrefix(word, "slow") {
		time.Sleep(2 * time.Second)
	}
	if slices.Contains(strings.Split(*o.Down.Load(), " "), word) {
		return "", errors.New(word + " is down")
	}
	return s, nil
}

// SetDown replaces the words that are down.
func (o *Outage) SetDown(words string) { o.Down.Store(&words) }

// Check checks the counts of runs, and that each call has kept one idempotency key throughout.
func (o *Outage) Check(w *World, runs map[string]int) {
	w.Helper()
	Same(w, "runs", o.Runs.All(), runs)
	Same(w, "idempotency keys", len(o.Keys.All()), len(runs))
}
