package session

import (
	"context"
	"errors"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/taskhub-go/durable/tracking"
)

// rememberedCallers bounds the instances whose latest read a ledger keeps.
const rememberedCallers = 1024

// callerReads lets the calls of one instance share the reads of its head.
type callerReads struct {
	mu     sync.Mutex
	clock  int64 // orders the requests and the reads
	latest *simplelru.LRU[string, *callerRead]
}

// callerRead is the latest read of one instance. Turn guards the other fields.
type callerRead struct {
	turn     chan struct{}
	began    int64
	revision tracking.Revision
	caller   Caller
}

func (c *callerReads) tick() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock++
	return c.clock
}

func (c *callerReads) of(id string) *callerRead {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest == nil {
		c.latest, _ = simplelru.NewLRU[string, *callerRead](rememberedCallers, nil) // The size is valid.
	}
	read, known := c.latest.Get(id)
	if !known {
		read = &callerRead{turn: make(chan struct{}, 1)}
		c.latest.Add(id, read)
	}
	return read
}

// Caller returns what an instance says of its calls, from a read that began after this call did.
// An instance that this release cannot read calls nothing off.
func (l *Ledger) Caller(ctx context.Context, id string) (Caller, error) {
	asked, read := l.callers.tick(), l.callers.of(id)
	select {
	case read.turn <- struct{}{}:
		defer func() { <-read.turn }()
	case <-ctx.Done():
		return Caller{}, ctx.Err()
	}
	if read.began > asked {
		return read.caller, nil
	}

	began := l.callers.tick()
	err := l.refresh(ctx, id, read)
	if errors.Is(err, tracking.ErrCorrupt) || errors.Is(err, errLater) {
		return Caller{}, nil
	} else if err != nil {
		return Caller{}, err
	}
	read.began = began
	return read.caller, nil
}

var errUnchanged = errors.New("the head has not changed")

// refresh decodes a head only if it has changed, since its notes may hold a large outbox.
func (l *Ledger) refresh(ctx context.Context, id string, read *callerRead) error {
	r, err := l.read(ctx, id, func() (tracking.Head, error) {
		head, err := l.hub.Instances().Head(ctx, id)
		if err == nil && read.caller.known && head.Revision == read.revision {
			return head, errUnchanged
		}
		return head, err
	})
	if errors.Is(err, errUnchanged) {
		return nil
	} else if err != nil {
		return err
	}
	read.revision, read.caller = r.version, r.caller()
	return nil
}
