package poll

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestIdlePollsKeepABeatUntilItIsShifted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const longest = 9 * time.Second
		epoch := time.Now()
		l := NewLoop(longest, epoch)
		phases := make(chan time.Duration)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go l.Run(ctx, func() (bool, error) {
			select {
			case phases <- time.Since(epoch) % longest:
			default:
			}
			return false, ctx.Err()
		})
		time.Sleep(time.Minute)
		a, b := <-phases, <-phases
		if a != 0 || b != 0 {
			t.Fatalf("it polled %v and %v after the beat", a, b)
		}
		l.Shift()
		time.Sleep(time.Minute)
		a, b = <-phases, <-phases
		if a == 0 || a != b {
			t.Fatalf("after a shift it polled %v and %v after the old beat", a, b)
		}
	})
}
