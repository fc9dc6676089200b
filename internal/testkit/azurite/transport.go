package azurite

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Request describes a request to a [Hook].
type Request struct {
	// Op is the service and what is asked of it, as in "queue send" or "table transaction".
	Op string
	// Resource is the name of the queue, table or container, in lower case.
	Resource string
	Query    url.Values
	Write    bool
	// Done is closed when the caller gives up.
	Done <-chan struct{}
}

// Hook stands in for every request, and makes the real one by calling do. If the hook does not call do, the caller gets
// a 503. If it calls do and then returns an error, the caller gets a broken connection.
type Hook func(r Request, do func() error) error

// ErrInside has a [Hook] refuse a transaction as the service can: with a 202 that holds a 503.
var ErrInside = errors.New("busy inside")

// Transport carries the requests of one process to an account.
type Transport struct {
	account *Account
	hook    Hook
	// service is that of a request whose host names none.
	service string
}

// Transport returns a transport whose requests pass through the hook, which may be nil.
func (a *Account) Transport(hook Hook) Transport { return Transport{account: a, hook: hook} }

// Do implements the Azure SDK's policy.Transporter.
func (t Transport) Do(req *http.Request) (*http.Response, error) {
	r, err := t.send(req)
	if err != nil {
		return nil, &url.Error{Op: req.Method, URL: req.URL.String(), Err: err}
	}
	r.header.Set("Content-Length", strconv.Itoa(len(r.body)))
	return &http.Response{
		StatusCode:    r.status,
		Header:        r.header,
		Request:       req,
		Body:          io.NopCloser(bytes.NewReader(r.body)),
		ContentLength: int64(len(r.body)),
	}, nil
}

func (t Transport) send(req *http.Request) (reply, error) {
	a := t.account
	service := t.serviceAt(req.URL.Host)
	if service == "" {
		return reply{}, errors.New("no such host")
	}
	c, err := readCall(req, a.Name, service)
	if err = errors.Join(err, req.Context().Err()); err != nil {
		return reply{}, err
	}
	a.mu.Lock()
	a.counts[c.op]++
	a.mu.Unlock()
	if t.hook == nil {
		return a.answer(c)
	}
	return t.sendThroughHook(c)
}

func (t Transport) serviceAt(host string) string {
	for _, service := range services {
		if host == t.account.Host(service) {
			return service
		}
	}
	return t.service
}

func (t Transport) sendThroughHook(c *call) (reply, error) {
	request := Request{
		Op:       c.op,
		Resource: c.resource,
		Query:    c.URL.Query(),
		Write:    c.Method != http.MethodGet,
		Done:     c.Context().Done(),
	}
	var r reply
	sent := false
	err := t.hook(request, func() (err error) {
		sent = true
		r, err = t.account.answer(c)
		return err
	})
	switch {
	case sent:
		return r, err
	case errors.Is(err, ErrInside) && c.op == opBatch:
		return c.busyInside(), nil
	default:
		return c.refusal(http.StatusServiceUnavailable, "ServerBusy"), nil
	}
}

// deletionTime is how long the name of a deleted queue, table or container stays taken.
const deletionTime = 40 * time.Second

var beingDeletedCodes = map[string]string{
	"blob":  "ContainerBeingDeleted",
	"queue": "QueueBeingDeleted",
	"table": "TableBeingDeleted",
}

// answer replies to a call as Azure would, which mostly means as Azurite does.
func (a *Account) answer(c *call) (reply, error) {
	if err := check(c); err != nil {
		a.t.Errorf("Azure would refuse a %s on %s: %v", c.op, c.resource, err)
		return c.refusal(http.StatusBadRequest, "InvalidInput"), nil
	}
	if token, hasToken := strings.CutPrefix(c.Header.Get("Authorization"), "Bearer "); hasToken {
		if token != Token {
			return c.refusal(http.StatusForbidden, "AuthorizationPermissionMismatch"), nil
		}
		a.sign(c.Request) // Azurite takes tokens only over TLS.
	}
	a.respell(c)

	target := resource{c.service, c.resource}
	a.mu.Lock()
	deletedAt := a.deletedAt[target]
	due := a.resources[target]
	a.mu.Unlock()
	if c.creates() && time.Since(deletedAt) < deletionTime {
		return c.refusal(http.StatusConflict, beingDeletedCodes[c.service]), nil
	}

	r, err := due.intercept(c, a.forwardWithFolders)
	if err == nil && !r.failed() {
		a.trackResource(c, target)
	}
	return r, err
}

// trackResource notes the resource that a call has created or dropped, if any.
func (a *Account) trackResource(c *call, target resource) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case c.creates() && a.resources[target] == nil:
		a.resources[target] = newDueTimes()
	case c.drops():
		delete(a.resources, target)
		a.deletedAt[target] = time.Now()
	}
}

// respell gives a table's name the spelling that it was first created with. Azure ignores the case of those names, and
// Azurite does not.
func (a *Account) respell(c *call) {
	a.mu.Lock()
	if c.op == "table create" && a.spellings[c.resource] == "" {
		a.spellings[c.resource] = c.spelling
	}
	first := a.spellings[c.resource]
	a.mu.Unlock()
	if first == "" || first == c.spelling {
		return
	}
	c.URL.Path = strings.Replace(c.URL.Path, c.spelling, first, 1)
	c.URL.RawPath = strings.Replace(c.URL.RawPath, c.spelling, first, 1)
	c.body = bytes.ReplaceAll(c.body, []byte(c.spelling), []byte(first))
	a.sign(c.Request)
}
