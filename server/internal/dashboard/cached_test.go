package dashboard

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestPagesShareAReadAndASlowOneRestsLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reads := 0
		takes := 10 * time.Millisecond
		c := newCached(time.Second, func(context.Context) (int, error) {
			reads++
			time.Sleep(takes)
			return reads, nil
		})
		expect := func(after time.Duration, want int) {
			t.Helper()
			time.Sleep(after)
			if got, err := c.get(t.Context()); got != want || err != nil {
				t.Errorf("got read %d, want %d: %v", got, want, err)
			}
		}
		var pages sync.WaitGroup
		for range 5 {
			pages.Go(func() { expect(0, 1) })
		}
		pages.Wait()
		takes = time.Second
		expect(time.Second, 2)
		expect(19*time.Second, 2)

		// A read that began before an action must not hide what the action has done.
		pages.Go(func() { expect(time.Second, 3) })
		time.Sleep(1500 * time.Millisecond)
		c.forget()
		pages.Wait()
		expect(0, 4)
	})
}
