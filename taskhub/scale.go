package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/partition"
	"github.com/taskhub-go/durable/taskhub/internal/scale"
)

// Advice is what to do with the number of workers.
type Advice string

// The kinds of advice.
const (
	AddWorker    Advice = "add"
	RemoveWorker Advice = "remove"
	KeepWorkers  Advice = "keep"
)

// Scale is the latest demand on a hub, with advice.
type Scale struct {
	Demand
	// Workers is the number that the advice is for.
	Workers int
	Advice  Advice
	// Reason is for a person. Its wording may change.
	Reason string
}

// ScaleOptions configures [Hub.Scale].
type ScaleOptions struct {
	// DemandOptions describes the workers.
	DemandOptions
	// Workers is how many are running. The default is the number that hold partitions, or 0 for workers that
	// do not serve the default queue.
	Workers int
	// Window is how long the queues are watched. The default is one second.
	Window time.Duration

	_ growing
}

// Scale takes five looks at the queues, and advises on the number of workers.
// It needs no worker, and changes nothing.
func (h *Hub) Scale(ctx context.Context, options *ScaleOptions) (s Scale, err error) {
	o := orZero(options)
	var p problems
	p.checkCount("the number of workers", o.Workers)
	p.checkDuration("the window", o.Window, time.Millisecond)
	if err := errors.Join(p...); err != nil {
		return Scale{}, err
	}
	pause := cmp.Or(o.Window, time.Second) / (scale.Looks - 1)
	looks := make([]scale.Look, scale.Looks)
	for i := range looks {
		if i > 0 {
			if err := poll.Sleep(ctx, pause); err != nil {
				return Scale{}, err
			}
		}
		s.Demand, looks[i], err = h.demand(ctx, o.DemandOptions)
		if err != nil {
			return Scale{}, err
		}
	}

	s.Workers = o.Workers
	if s.Workers == 0 && slices.Contains(queuesNamed(o.Queues), storage.WorkItems) {
		s.Workers, err = h.countPartitionOwners(ctx)
		if err != nil {
			return Scale{}, fmt.Errorf("count the workers of hub %s: %w", h.store.Name, err)
		}
	}
	change, reason := scale.Advise(looks, s.Workers, s.Wanted, h.store.Traits.MaxPollInterval)
	s.Advice = adviceFor(change)
	s.Reason = reason
	return s, nil
}

func adviceFor(change int) Advice {
	switch {
	case change > 0:
		return AddWorker
	case change < 0:
		return RemoveWorker
	default:
		return KeepWorkers
	}
}

func (h *Hub) countPartitionOwners(ctx context.Context) (int, error) {
	_, leases, err := partition.Survey(ctx, h.store)
	owners := map[string]bool{}
	for _, lease := range leases {
		if lease.Owner != "" {
			owners[lease.Owner] = true
		}
	}
	return len(owners), err
}
