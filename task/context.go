package task

import (
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
)

// Context is an orchestration's access to the hub. Use it only in the function
// or branch that it was passed to. It is deliberately not a [context.Context]: code that
// needs one does I/O, and belongs in an activity.
type Context struct {
	x     *execution
	scope *scope
}

// InstanceID returns the ID of the running instance.
func (c *Context) InstanceID() string { return c.x.start.Target.InstanceID }

// Version returns the version of the orchestration that is running, or "" if it has none.
func (c *Context) Version() Version { return Version(c.x.start.Version) }

// Tags returns a copy of the instance's tags: those of its start, laid over those of its parent.
func (c *Context) Tags() map[string]string { return maps.Clone(c.x.start.Tags) }

// Now returns the time, in UTC, at which the code last woke from a wait. It stands
// still between waits, never goes backwards, and is the same on replay.
func (c *Context) Now() time.Time {
	c.x.enter()
	return c.x.now
}

// HistoryLen returns the number of events played so far. A loop that never ends
// can use it to choose when to continue as new.
func (c *Context) HistoryLen() int {
	c.x.enter()
	return c.x.played
}

// NewID returns a new UUID, which is the same on replay.
func (c *Context) NewID() string {
	c.x.enter()
	// Each branch counts for itself, so that a rewind of one changes no other's IDs.
	b := c.x.current
	b.newIDs++
	id := ids.Derive(c.x.seed(), b.path, strconv.Itoa(b.newIDs))
	// The two digits mark the version and the variant. Version 8 is for UUIDs that are made by a custom method.
	return ids.GUID(id[:12] + "8" + id[13:16] + "a" + id[17:])
}

// Timer returns a future that is done after d, which may be years. It never fires early.
func (c *Context) Timer(d time.Duration) *Future[struct{}] { return c.TimerAt(c.Now().Add(d)) }

// TimerAt returns a future that is done at t, or soon if t has passed. Any time will do.
func (c *Context) TimerAt(t time.Time) *Future[struct{}] {
	p := c.newPromise("timer")
	if !c.x.strict { // A strict episode takes a time that is too far ahead for "never".
		p.refuse(limit.CheckTime("its time", t))
	}
	if !p.done {
		p.startTimer(t, p.succeed)
	}
	return &Future[struct{}]{p: p}
}

// Sleep waits for a [Context.Timer].
func (c *Context) Sleep(d time.Duration) error {
	_, err := c.Timer(d).Await()
	return err
}

// SetCustomStatus publishes a value in the instance's status. Clients see it once the code
// next waits or returns. It fails, and changes nothing, if v cannot be stored.
func SetCustomStatus[T any](ctx *Context, v T) error {
	ctx.x.enter()
	status, err := encode(ctx.x.strict, "the custom status", v)
	if err != nil {
		return NonRetriable(fmt.Errorf("set custom status: %w", err))
	}
	ctx.x.customStatus = &status.payload
	return nil
}
