package partition

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/storage"
)

// appLease is one worker's part in holding the app lease, which says whose workers may run the hub's work. All workers
// of the app renew the lease. None releases it, so that an app keeps it through a quick restart.
type appLease struct {
	leases storage.TimedLeases
	// name is the worker's app. It also serves as the lease's token.
	name     string
	duration time.Duration
	// poll is how often the worker reads the lease while another app holds it.
	poll     time.Duration
	log      *zap.Logger
	onActive func(active bool)

	// renewed is when the worker last renewed or took the lease. It is zero once the lease is known to be lost.
	renewed time.Time
	// graceBegan, unless zero, is when the worker found that another app's lease had run out.
	graceBegan time.Time
	// checkedOldSwap says that the worker has dealt with any swap that was asked for before it started.
	checkedOldSwap bool

	// active says that the worker's app may run work, and standby that another app has the lease.
	// Both are false until the worker knows.
	active, standby bool
}

func newAppLease(cfg Config) appLease {
	duration := cfg.Hub.Traits.TimedLeaseDuration(cfg.Duration)
	return appLease{
		leases:   cfg.Hub.TimedLeases,
		name:     cfg.App,
		duration: duration,
		poll:     min(duration/5, cfg.Hub.Traits.MaxPollInterval),
		log:      cfg.Log,
		onActive: cfg.OnActive,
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

func (a *appLease) isHeld() bool { return time.Since(a.renewed) < usable(a.duration) }

func (a *appLease) namesAnotherApp(lease storage.TimedLease) bool {
	return lease.Holder != "" && lease.Holder != a.name
}

// follow reads the lease for a worker that has only activities, and returns when to call again. Such a worker never
// takes the lease, because its app could then hold the hub and run no orchestration. A lease that has run out still
// names its app, so a standby stays one while the holder is scaled to zero.
func (a *appLease) follow(ctx context.Context) (wait time.Duration, _ error) {
	lease, err := a.leases.App(ctx)
	if err != nil {
		return 0, err
	}
	if a.namesAnotherApp(lease) {
		a.standBy(lease.Holder)
		return a.poll, nil
	}
	a.activate()
	return renewalInterval(a.duration), nil
}

// keep renews the lease if that is due or forced, or tries to get it. It returns when to call again.
func (a *appLease) keep(ctx context.Context, force bool) (wait time.Duration, _ error) {
	if !force && isFresh(a.renewed, a.duration) {
		return renewalInterval(a.duration), nil
	}
	began := time.Now()
	wait, err := a.renewOrAcquire(ctx)
	if isConflict(err) {
		return a.poll / 10, nil
	}
	if err != nil || wait > 0 {
		return wait, err
	}
	a.activate()
	a.renewed = began
	a.graceBegan = time.Time{}
	return renewalInterval(a.duration), nil
}

// renewOrAcquire returns no wait and no error if the app now holds the lease.
func (a *appLease) renewOrAcquire(ctx context.Context) (wait time.Duration, _ error) {
	if !a.renewed.IsZero() {
		err := a.leases.Renew(ctx, storage.TimedLease{Kind: storage.AppLease, Token: a.name}, a.duration)
		if !isConflict(err) {
			return 0, err
		}
		a.renewed = time.Time{}
	}
	return a.acquire(ctx)
}

// acquire joins or takes the lease, or else returns how long to wait.
func (a *appLease) acquire(ctx context.Context) (wait time.Duration, _ error) {
	lease, err := a.leases.App(ctx)
	if err != nil {
		a.graceBegan = time.Time{}
		return 0, err
	}
	wantedHere := lease.Wanted == a.name
	if wantedHere && !a.checkedOldSwap {
		// That swap may have been cut off long ago, so the worker drops it. A swap that is still waiting asks again.
		err := a.leases.Want(ctx, lease, "")
		a.checkedOldSwap = err == nil
		return a.poll / 10, err
	}
	a.checkedOldSwap = true

	switch {
	case lease.Held && lease.Holder == a.name:
		return 0, a.leases.Renew(ctx, lease, a.duration)
	case wantedHere || !a.namesAnotherApp(lease):
		return 0, a.take(ctx, lease)
	case lease.Held:
		a.graceBegan = time.Time{}
		a.standBy(lease.Holder)
		return a.poll, nil
	default:
		return a.takeAfterGrace(ctx, lease)
	}
}

// takeAfterGrace takes another app's lease that has run out. The store may have been out of reach for everybody, so the
// holder first gets a little time to renew.
func (a *appLease) takeAfterGrace(ctx context.Context, lease storage.TimedLease) (wait time.Duration, _ error) {
	grace := a.duration / 8
	if a.graceBegan.IsZero() {
		// This write changes nothing. It only shows that the holder could write now too.
		if err := a.leases.Want(ctx, lease, lease.Wanted); err != nil {
			return grace, err
		}
		a.graceBegan = time.Now()
		return grace, nil
	}
	if left := grace - time.Since(a.graceBegan); left > 0 {
		return left, nil
	}
	return 0, a.take(ctx, lease)
}

func (a *appLease) take(ctx context.Context, lease storage.TimedLease) error {
	return a.leases.Take(ctx, lease, a.name, a.name, a.duration)
}
