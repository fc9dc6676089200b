package task

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// EntityContext is an operation's access to the hub, until the operation returns.
// As a [Sender] it can signal entities, send events and start orchestrations.
type EntityContext struct {
	context.Context
	id string

	// mu guards the fields below, since an operation may use its context on goroutines of its own.
	mu    sync.Mutex
	steps []history.Event
	// bytes is the size of the payloads in the steps.
	bytes   int
	deleted bool
	closed  bool
}

// Key returns the key of the entity.
func (c *EntityContext) Key() string { return EntityID[struct{}](c.id).Key() }

// Delete has the entity's state removed, if the operation succeeds.
func (c *EntityContext) Delete() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.deleted = true
}

// close returns what the operation has asked for, and refuses any later message.
func (c *EntityContext) close() (steps []history.Event, deleted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	return c.steps, c.deleted
}

func (c *EntityContext) send(step history.Event) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	bytes := c.bytes + len(step.Payload.Text())
	switch {
	case c.closed:
		return NonRetriable(errors.New("the operation has returned; send before it does"))
	case len(c.steps) >= limit.Sends || bytes > limit.SendBytes:
		return NonRetriable(fmt.Errorf(
			"one operation can send at most %d messages, and %d MiB; start an orchestration to send more",
			limit.Sends, limit.SendBytes>>20))
	}
	c.steps = append(c.steps, step)
	c.bytes = bytes
	return nil
}

func (c *EntityContext) newID() string { return ids.NewOrdered() }

func (c *EntityContext) rules() sendRules { return sendRules{strict: true} }
