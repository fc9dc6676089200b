package mail

import (
	"context"
	"sync"
	"time"
)

// A message that kills its process takes every other message in hand down with
// it, so a count of deliveries cannot tell the culprit. Instead, a message that
// was in hand at several deaths becomes a suspect. Suspects start one at a time,
// each after a strike is stored on it, and only strikes convict.
const (
	// SuspectAfter is that number of deaths.
	SuspectAfter = 2
	// MaxStrikes is the number of workers that a suspect may kill.
	MaxStrikes = 5
	// firstWatch is how long a suspect keeps the others waiting. It is short, since
	// most deaths are no message's fault, and grows sixteenfold with each strike,
	// so that a slow, innocent one gets to finish.
	firstWatch = 20 * time.Millisecond
)

func (d *Delivery) suspect() bool {
	d.lock()
	defer d.unlock()
	return d.reply == nil && d.item.Deliveries-1-d.counts.Returns >= SuspectAfter
}

// Convicted reports whether running the message has killed too many workers to try again.
func (d *Delivery) Convicted() bool {
	d.lock()
	defer d.unlock()
	return d.reply == nil && !d.struck && d.counts.Crashes >= MaxStrikes
}

// Watch must be called before users' code runs for the deliveries, and done
// after it. It returns at once unless one of them is a suspect.
func (h *Holder) Watch(ctx context.Context, ds ...*Delivery) (done func(), err error) {
	var suspects []*Delivery
	for _, d := range ds {
		if d.suspect() {
			suspects = append(suspects, d)
		}
	}
	if len(suspects) == 0 {
		return func() {}, nil
	}
	select {
	case h.quarantine <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	leave := sync.OnceFunc(func() { <-h.quarantine })

	c, strikes := claim(suspects), 0
	defer c.release()
	for _, d := range c {
		if !d.struck {
			d.struck = true
			d.counts.Crashes++
			h.Office.rewrite(d)
		}
		strikes = max(strikes, min(d.counts.Crashes-1, MaxStrikes))
	}
	if err := h.extend(ctx, c); err != nil {
		leave()
		return nil, err
	}
	timer := time.AfterFunc(firstWatch<<(4*strikes), leave)
	return func() {
		timer.Stop()
		leave()
	}, nil
}
