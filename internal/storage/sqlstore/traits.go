package sqlstore

import (
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// Traits returns the limits and timings of a SQL back end whose leases and locks last for lease by default.
func Traits(lease time.Duration) storage.Traits {
	return storage.Traits{
		MessageBytes:    17 << 10,
		PayloadBytes:    16 << 10,
		ReceiveBatch:    128,
		MaxDelay:        100 * 365 * 24 * time.Hour,
		LeaseDuration:   lease,
		LockDuration:    lease,
		MaxPollInterval: 250 * time.Millisecond,

		Sorts:             true,
		ControlLocksYield: true,
	}
}
