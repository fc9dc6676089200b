package partition

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// appLease is one worker's part in its app's hold on the hub. All workers of the
// app renew it. None releases it, so that an app keeps it through a quick restart.
type appLease struct {
	seats    storage.TimedLeases
	name     string
	duration time.Duration
	// poll is how often it looks while another app holds it.
	poll time.Duration
	log  *zap.Logger

	renewed time.Time // zero unless it held the lease when it last knew
	vacated time.Time // when it found that another app's had run out
	looked  bool      // it has read the seat before

	// active says that the worker's app may run work, and standby that another app has the lease.
	// Both are false until the worker knows.
	active, standby bool
	onActive        func(active bool)
}

func newAppLease(cfg Config) appLease {
	d := cfg.Hub.Traits.TimedLeaseDuration(cfg.Duration)
	return appLease{
		seats: cfg.Hub.TimedLeases, name: cfg.App, duration: d, poll: min(d/5, cfg.Hub.Traits.MaxPollInterval),
		log: cfg.Log, onActive: cfg.OnActive,
	}
}

// activate lets the worker run work.
func (a *appLease) activate() {
	if a.standby {
		a.log.Info("this app now holds the app lease", zap.String("app", a.name))
	}
	a.standby = false
	a.setActive(true)
}

// standBy has the worker run nothing, because holder has the lease.
func (a *appLease) standBy(holder string) {
	if !a.standby {
		a.log.Info("another app holds the app lease; standing by until a swap",
			zap.String("app", a.name), zap.String("holder", holder))
	}
	a.standby = true
	a.setActive(false)
}

func (a *appLease) setActive(active bool) {
	if a.active != active && a.onActive != nil {
		a.onActive(active)
	}
	a.active = active
}

// follow reads the lease for a worker that has only activities, and returns when to call again. Such a
// worker never takes the lease, because its app could then hold the hub and run no orchestration.
// A lease that has run out still names its app, so a standby stays one while the holder is scaled to zero.
func (a *appLease) follow(ctx context.Context) (wait time.Duration, _ error) {
	seat, err := a.seats.App(ctx)
	if err != nil {
		return 0, err
	}
	if a.isAnothers(seat) {
		a.standBy(seat.Holder)
		return a.poll, nil
	}
	a.activate()
	return a.duration / 3, nil
}

func (a *appLease) isAnothers(seat storage.TimedLease) bool {
	return seat.Holder != "" && seat.Holder != a.name
}

func (a *appLease) held() bool { return time.Since(a.renewed) < usable(a.duration) }

// keep renews the lease if that is due or asked for, or else tries to get it. It returns when to call again.
func (a *appLease) keep(ctx context.Context, now bool) (wait time.Duration, err error) {
	began := time.Now()
	if !now && began.Sub(a.renewed) < a.duration/5 {
		return a.duration / 3, nil
	}
	if err = tracking.ErrConflict; !a.renewed.IsZero() {
		err = a.seats.Renew(ctx, storage.TimedLease{Kind: storage.AppLease, Token: a.name}, a.duration)
	}
	if errors.Is(err, tracking.ErrConflict) {
		a.renewed = time.Time{}
		wait, err = a.seek(ctx)
	}
	switch {
	case errors.Is(err, tracking.ErrConflict):
		return a.poll / 10, nil
	case err != nil || wait > 0:
		return wait, err
	}
	a.activate()
	a.renewed, a.vacated = began, time.Time{}
	return a.duration / 3, nil
}

// seek joins or takes the lease, or else returns how long to wait.
func (a *appLease) seek(ctx context.Context) (wait time.Duration, _ error) {
	seat, err := a.seats.App(ctx)
	if err == nil && !a.looked && seat.Wanted == a.name {
		// The swap may have been cut off long ago. One that is still waiting asks again.
		err = a.seats.Want(ctx, seat, "")
		a.looked = err == nil
		return a.poll / 10, err
	}
	a.looked = a.looked || err == nil
	switch grace := a.duration / 8; {
	case err != nil:
		a.vacated = time.Time{}
		return 0, err
	case seat.Held && seat.Holder == a.name:
		return 0, a.seats.Renew(ctx, seat, a.duration)
	case seat.Holder == a.name || seat.Holder == "" || seat.Wanted == a.name:
	case seat.Held:
		a.vacated = time.Time{}
		a.standBy(seat.Holder)
		return a.poll, nil
	case a.vacated.IsZero():
		// The store may have been out of reach for all. So the holder gets a little
		// time to renew, counted from a write that shows that it could.
		if err = a.seats.Want(ctx, seat, seat.Wanted); err == nil {
			a.vacated = time.Now()
		}
		return grace, err
	case time.Since(a.vacated) < grace:
		return grace - time.Since(a.vacated), nil
	}
	return 0, a.seats.Take(ctx, seat, a.name, a.name, a.duration)
}
