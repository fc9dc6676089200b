package partition_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/storage/faulty"
	"github.com/taskhub-go/durable/partition"
)

// twoApps leaves blue with the hub, and green standing by.
func (f *fleet) twoApps() (blue, green *member) {
	blue = f.join("blue-a")
	time.Sleep(time.Second)
	green = f.join("green-a")
	time.Sleep(lease + 500*time.Millisecond)
	return blue, green
}

// onTakeover calls fn as soon as an app that stood by has the app lease.
func (f *fleet) onTakeover(fn func()) {
	for f.logs.FilterMessageSnippet("now holds").Len() == 0 {
		time.Sleep(100 * time.Microsecond)
	}
	fn()
}

func (f *fleet) refused(err error, text string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		f.Fatalf("error = %v, want %q", err, text)
	}
}

func TestSwapToAnAppThatHasStoppedFails(t *testing.T) {
	onEachKind(t, 4, func(f *fleet) {
		blue, _ := f.twoApps()
		f.ok(blue.stop())
		f.refused(f.swap("blue"), "check that its workers are running")
	})
}

func TestSwapToAnAppThatDiesMeanwhileFails(t *testing.T) {
	onEachKind(t, 4, func(f *fleet) {
		_, green := f.twoApps()
		go f.onTakeover(func() { f.kill(green) })
		f.refused(f.swap("green"), "check that its workers are running")
		f.expectSharesAfter(2*lease, "blue", 4)
	})
}

func TestSwapAfterOneThatWasInterrupted(t *testing.T) {
	for _, app := range []string{"green", "blue"} {
		onEachKind(t, 4, func(f *fleet) {
			f.twoApps()
			ctx, cancel := context.WithCancel(f.Context())
			go f.onTakeover(cancel)
			f.refused(partition.Swap(ctx, f.open(f.store), "green"), "canceled")
			f.ok(f.swap(app))
			f.expectSharesAfter(10*time.Millisecond, app, 4)
		})
	}
}

func TestSwapByAClientWhoseClockIsOff(t *testing.T) {
	for _, skew := range []time.Duration{30 * time.Second, -30 * time.Second} {
		onEachKind(t, 4, func(f *fleet) {
			f.twoApps()
			hub := f.open(f.store)
			faulty.Skew(hub, skew)
			f.ok(partition.Swap(f.Context(), hub, "green"))
			f.expectSharesAfter(10*time.Millisecond, "green", 4)
		})
	}
}

func TestAnAbandonedSwapDoesNotFireLater(t *testing.T) {
	onEachKind(t, 4, func(f *fleet) {
		f.twoApps()
		leases := f.open(f.store).TimedLeases
		appLease, err := leases.App(f.Context())
		f.ok(err)
		f.ok(leases.Want(f.Context(), appLease, "red"))
		f.join("red-a")
		f.expectSharesAfter(3*lease, "blue", 4)

		time.AfterFunc(time.Second, func() { f.join("late-a") })
		f.ok(f.swap("late"))
		f.expectSharesAfter(10*time.Millisecond, "late", 4)
	})
}
