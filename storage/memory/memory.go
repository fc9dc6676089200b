// Package memory keeps hubs in the memory of one process, for tests and trials.
// Nothing in it survives the process.
//
// It offers no transaction across history and queues, so a hub on it commits in
// steps, as it does with a custom tracking store. It starts no goroutines and
// takes its time from package time, so it works under testing/synctest.
package memory

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// The sizes and the longest delay are those of a cloud queue, so that tests take the same paths.
var traits = storage.Traits{
	MessageBytes:    45 << 10,
	PayloadBytes:    30 << 10,
	ReceiveBatch:    32,
	MaxDelay:        7 * 24 * time.Hour,
	LeaseDuration:   4 * time.Second,
	LockDuration:    4 * time.Second,
	MaxPollInterval: 100 * time.Millisecond,

	Sorts:             true,
	ControlLocksYield: true,
}

// New returns empty storage. Hubs opened on the same value share their data, as
// processes do that open the same file.
func New() taskhub.Storage {
	s := &store{hubs: map[string]*hub{}}
	return storage.WithTraits(storage.NewStore(s.open), traits)
}

type store struct {
	// mu guards all that the store holds.
	mu sync.Mutex
	// hubs has names in lower case as its keys.
	hubs map[string]*hub
	// serial is the source of revisions, receipts and the keys of messages.
	serial int64
}

type hub struct {
	info    storage.Info
	deleted bool
	fence   storage.Fence
	queues  map[storage.Queue]*queue
	leases  []storage.Lease
	// timedLeases has keys in which only the kind and the partition are set.
	timedLeases map[storage.TimedLease]storage.TimedLeaseRow
	blobs       map[string]blob
	board       document
	records     map[string]*record
	rows        map[string]document
}

// document is a JSON value with its revision. The zero document is one that does not exist.
type document struct {
	revision tracking.Revision
	json     []byte
}

func (s *store) open(_ context.Context, spec storage.Spec) (*storage.Hub, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := strings.ToLower(spec.Name)
	if s.hubs[key] == nil {
		if !spec.Create {
			return nil, storage.ErrNoHub
		}
		s.hubs[key] = s.newHub(spec.Info)
		s.hubs[key].fence = spec.Fence
	}
	h := &handle{store: s, hub: s.hubs[key], pastFence: spec.PastFence}
	if h.isFencedOff() {
		return nil, &storage.FencedError{Fence: h.fence}
	}
	return &storage.Hub{
		Info:           h.info,
		Location:       "memory",
		Traits:         traits,
		EnvelopeFormat: storage.JSON{},
		Queues:         queues{h},
		Leases:         leases{h},
		TimedLeases:    storage.TimedLeasesIn(timedLeaseTable{h}),
		Blobs:          blobs{h},
		Board:          board{h},
		Fences:         fences{h},
		Tracking:       tracker{h},
		Delete: func(ctx context.Context) error {
			return h.do(ctx, func() error {
				h.deleted = true
				delete(s.hubs, key)
				return nil
			})
		},
		Close: func() error {
			h.closed.Store(true)
			return nil
		},
	}, nil
}

func (s *store) newHub(info storage.Info) *hub {
	h := &hub{
		info:        info,
		queues:      map[storage.Queue]*queue{},
		timedLeases: map[storage.TimedLease]storage.TimedLeaseRow{},
		blobs:       map[string]blob{},
		records:     map[string]*record{},
		rows:        map[string]document{},
	}
	for p := range info.Partitions {
		h.leases = append(h.leases, storage.Lease{Partition: p, Revision: s.nextRevision()})
	}
	return h
}

func (s *store) nextSerial() int64 {
	s.serial++
	return s.serial
}

func (s *store) nextRevision() tracking.Revision {
	return tracking.Revision(strconv.FormatInt(s.nextSerial(), 10))
}

// handle is one opening of a hub.
type handle struct {
	*store
	*hub
	pastFence bool
	closed    atomic.Bool
}

func (h *handle) isFencedOff() bool { return h.fence.State != "" && !h.pastFence }

// do runs fn with the store locked, if the handle can still be used.
func (h *handle) do(ctx context.Context, fn func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.closed.Load():
		return storage.ErrClosed
	case h.deleted:
		return storage.ErrNoHub
	case h.isFencedOff():
		return &storage.FencedError{Fence: h.fence}
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return fn()
	}
}
