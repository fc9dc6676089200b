package queue

import (
	"errors"
	"slices"

	"github.com/taskhub-go/durable/internal/storage"
)

// claimed is a set of deliveries that the caller has locked, and that are not finished.
// The caller ends with unlock or finish.
type claimed []*Delivery

// claim locks those of the deliveries that are not finished. Two claims never wait for each other, because a delivery
// has one receiver, and its keeper only ever tries the lock.
func claim(deliveries ...*Delivery) claimed {
	c := make(claimed, 0, len(deliveries))
	for _, d := range deliveries {
		locked := d.lockUnlessDone()
		if locked {
			c = append(c, d)
		}
	}
	return c
}

func (c claimed) items() []storage.Item {
	items := make([]storage.Item, len(c))
	for i, d := range c {
		items[i] = d.item
	}
	return items
}

func (c claimed) blobs() (names []string) {
	for _, d := range c {
		if d.blob != "" {
			names = append(names, d.blob)
		}
	}
	return names
}

// splitUnsent divides the deliveries into those that lie in a queue and those that do not.
func (c claimed) splitUnsent() (queued, unsent claimed) {
	for _, d := range c {
		if d.unsent {
			unsent = append(unsent, d)
		} else {
			queued = append(queued, d)
		}
	}
	return queued, unsent
}

func (c claimed) unlock() {
	for _, d := range c {
		d.unlock()
	}
}

// finish finishes and unlocks all the deliveries.
func (c claimed) finish() {
	for _, d := range c {
		d.finish()
	}
	c.unlock()
}

// finishGone finishes the deliveries that err names as gone, and unlocks all.
func (c claimed) finishGone(err error) {
	defer c.unlock()
	gone, ok := errors.AsType[*storage.GoneError](err)
	if !ok {
		return
	}
	for _, d := range c {
		if slices.Contains(gone.Keys, d.item.Key) {
			d.finish()
		}
	}
}
