package azurite

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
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

// Hook stands in for every request. It makes the real one, if at all, through do.
// If it returns an error, the caller gets a 503, or after do a broken connection.
type Hook func(r Request, do func() error) error

// ErrInside has a [Hook] refuse a transaction as the service can: with a 202 that holds a 503.
var ErrInside = errors.New("busy inside")

// Transport carries the requests of one process to an account.
type Transport struct {
	account *Account
	hook    Hook
	service string // if empty, the host says
}

// Transport returns a transport whose requests pass through the hook, which may be nil.
func (a *Account) Transport(hook Hook) Transport { return Transport{account: a, hook: hook} }

// Do implements the Azure SDK's policy.Transporter.
func (t Transport) Do(req *http.Request) (*http.Response, error) {
	broken := func(err error) (*http.Response, error) {
		return nil, &url.Error{Op: req.Method, URL: req.URL.String(), Err: err}
	}
	a, service := t.account, t.service
	for _, s := range services {
		if req.URL.Host == a.Host(s) {
			service = s
		}
	}
	if service == "" {
		return broken(errors.New("no such host"))
	}
	c, err := readCall(req, a.Name, service)
	if err = errors.Join(err, req.Context().Err()); err != nil {
		return broken(err)
	}
	r, err := t.hooked(c)
	if err != nil {
		return broken(err)
	}
	r.header.Set("Content-Length", strconv.Itoa(len(r.body)))
	return &http.Response{
		StatusCode: r.status, Header: r.header, Request: req,
		Body: io.NopCloser(bytes.NewReader(r.body)), ContentLength: int64(len(r.body)),
	}, nil
}

func (t Transport) hooked(c *call) (r reply, err error) {
	a := t.account
	a.mu.Lock()
	a.counts[c.op]++
	a.mu.Unlock()
	if t.hook == nil {
		return a.answer(c)
	}
	landed := false
	err = t.hook(Request{c.op, c.resource, c.URL.Query(), c.Method != http.MethodGet, c.Context().Done()}, func() (err error) {
		landed = true
		r, err = a.answer(c)
		return err
	})
	switch {
	case landed:
		return r, err
	case errors.Is(err, ErrInside) && c.op == opBatch:
		part := "HTTP/1.1 503 Service Unavailable\r\n\r\n" + string(c.refuse(0, "ServerBusy").body)
		return reply{http.StatusAccepted, http.Header{}, []byte(
			"--b\r\nContent-Type: multipart/mixed; boundary=c\r\n\r\n--c\r\nContent-Type: application/http\r\n\r\n" + part + "\r\n--c--\r\n--b--\r\n")}, nil
	default:
		return c.refuse(http.StatusServiceUnavailable, "ServerBusy"), nil
	}
}

// deletion is how long the name of a deleted queue, table or container stays taken.
const deletion = 40 * time.Second

func (a *Account) answer(c *call) (reply, error) {
	if err := check(c); err != nil {
		a.t.Errorf("Azure would refuse a %s on %s: %v", c.op, c.resource, err)
		return c.refuse(http.StatusBadRequest, "InvalidInput"), nil
	}
	if token, ok := strings.CutPrefix(c.Header.Get("Authorization"), "Bearer "); ok && token != Token {
		return c.refuse(http.StatusForbidden, "AuthorizationPermissionMismatch"), nil
	} else if ok {
		a.sign(c.Request) // Azurite takes tokens only over TLS
	}

	a.respell(c)
	it := resource{c.service, c.resource}
	a.mu.Lock()
	deleted, queue := a.deleted[it], a.resources[it]
	a.mu.Unlock()
	if strings.HasSuffix(c.op, " create") && time.Since(deleted) < deletion {
		kind := []string{"Container", "Queue", "Table"}[slices.Index(services, c.service)]
		return c.refuse(http.StatusConflict, kind+"BeingDeleted"), nil
	}
	r, err := queue.around(c, func() (reply, error) { return a.misbehave(c) })

	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case err != nil || r.status >= 300:
	case strings.HasSuffix(c.op, " create") && a.resources[it] == nil:
		a.resources[it] = &wakes{at: map[int64]bool{}}
	case strings.HasSuffix(c.op, " drop"):
		delete(a.resources, it)
		a.deleted[it] = time.Now()
	}
	return r, err
}

// respell makes the names of tables compare without regard to case, as Azure's do and Azurite's do not.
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
	c.URL.Path, c.URL.RawPath = strings.Replace(c.URL.Path, c.spelling, first, 1), strings.Replace(c.URL.RawPath, c.spelling, first, 1)
	c.body = bytes.ReplaceAll(c.body, []byte(c.spelling), []byte(first))
	a.sign(c.Request)
}
