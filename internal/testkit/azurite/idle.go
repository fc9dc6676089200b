package azurite

import (
	"bytes"
	"maps"
	"net/http"
	"strconv"
	"sync"
	"time"
)

// wakes holds the times, in milliseconds, at which a message of a queue may come
// due. A receive before any of them must be empty, and Azurite is spared it:
// an hour on the fake clock has a great many.
type wakes struct {
	mu sync.Mutex
	at map[int64]bool
}

// around makes a call on the queue, or answers for it. A queue that does not exist is nil.
func (w *wakes) around(c *call, do func() (reply, error)) (reply, error) {
	if w == nil || (c.op != opReceive && c.op != opSend && c.op != opUpdate) {
		return do()
	}
	if c.op == opReceive && !w.takeDue() {
		return reply{http.StatusOK, http.Header{}, []byte("<QueueMessagesList/>")}, nil
	}
	r, err := do()
	if c.op == opReceive && err == nil && r.status == http.StatusOK && !bytes.Contains(r.body, []byte("<QueueMessage>")) {
		return r, err
	}
	hidden, _ := strconv.ParseInt(c.URL.Query().Get("visibilitytimeout"), 10, 64)
	now := time.Now().UnixMilli()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.at[now+1000*hidden] = true
	if c.op == opReceive {
		w.at[now] = true // there may be more
	}
	return r, err
}

func (w *wakes) takeDue() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	before, now := len(w.at), time.Now().UnixMilli()
	maps.DeleteFunc(w.at, func(at int64, _ bool) bool { return at <= now })
	return len(w.at) < before
}
