package azurite

import (
	"bytes"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// dueTimes holds the times, in milliseconds, at which a message of a queue may come due. A receive before any of them
// must be empty, so it is not sent to Azurite: an hour on the fake clock has a great many such receives.
type dueTimes struct {
	mu sync.Mutex
	at map[int64]bool
}

func newDueTimes() *dueTimes { return &dueTimes{at: map[int64]bool{}} }

// intercept answers a receive that must be empty, and leaves any other call to send. D is nil for a resource that does
// not exist.
func (d *dueTimes) intercept(c *call, send func(*call) (reply, error)) (reply, error) {
	switch {
	case d != nil && c.op == opReceive:
		return d.receive(c, send)
	case d != nil && (c.op == opSend || c.op == opUpdate):
		r, err := send(c)
		d.addAfter(hiddenFor(c))
		return r, err
	default:
		return send(c)
	}
}

func (d *dueTimes) receive(c *call, send func(*call) (reply, error)) (reply, error) {
	anyDue := d.removeDue()
	if !anyDue {
		return okReply("<QueueMessagesList/>"), nil
	}
	r, err := send(c)
	wasEmpty := err == nil && r.status == http.StatusOK && !bytes.Contains(r.body, []byte("<QueueMessage>"))
	if !wasEmpty {
		d.addAfter(hiddenFor(c))
		d.addAfter(0) // More messages may be due.
	}
	return r, err
}

// hiddenFor returns how long a call hides its messages.
func hiddenFor(c *call) time.Duration {
	seconds, _ := strconv.Atoi(c.URL.Query().Get("visibilitytimeout"))
	return time.Duration(seconds) * time.Second
}

func (d *dueTimes) addAfter(delay time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.at[time.Now().Add(delay).UnixMilli()] = true
}

// removeDue forgets the times that have come, and reports whether there were any.
func (d *dueTimes) removeDue() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	before := len(d.at)
	now := time.Now().UnixMilli()
	maps.DeleteFunc(d.at, func(at int64, _ bool) bool { return at <= now })
	return len(d.at) < before
}
