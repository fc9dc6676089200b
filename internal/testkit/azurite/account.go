package azurite

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/outside"
)

var services = []string{"blob", "queue", "table"}

// Token is the one bearer token that an account accepts.
const Token = "a-token-for-tests"

// Account is an empty storage account for the length of a test. The test fails if it makes a request that Azure would
// refuse.
type Account struct {
	Name string
	t    testing.TB
	// namespace is nil unless the account has a hierarchical one.
	namespace *namespace

	mu     sync.Mutex
	faults Faults
	rng    *rand.Rand
	// counts holds the number of requests, by operation.
	counts map[string]int
	// resources holds the queues, tables and containers that exist. Only the due times of queues are used.
	resources map[resource]*dueTimes
	deletedAt map[resource]time.Time
	// spellings holds the name with which each table was first created, by its name in lower case.
	spellings map[string]string
}

// resource is a queue, a table or a container.
type resource struct{ service, name string }

// New returns an account with all the [Faults] but duplicates.
func New(t testing.TB) *Account {
	t.Helper()
	a := &Account{
		Name:      reserveAccount(t),
		t:         t,
		faults:    Faults{Pages: true, Reorder: true},
		rng:       rand.New(rand.NewPCG(1, 2)),
		counts:    map[string]int{},
		resources: map[resource]*dueTimes{},
		deletedAt: map[resource]time.Time{},
		spellings: map[string]string{},
	}
	t.Cleanup(a.release)
	return a
}

// release empties the account for another test. That also keeps Azurite fast, since every message that it holds slows
// every queue.
func (a *Account) release() {
	a.mu.Lock()
	resources := slices.Collect(maps.Keys(a.resources))
	a.mu.Unlock()
	for _, r := range resources {
		answer, err := a.drop(r)
		if err != nil || answer.failed() {
			a.t.Errorf("cannot delete %v: %v, %v", r, answer, err)
			return
		}
	}
	outside.Do(func() { emulator.freeAccounts <- a.Name })
}

func (a *Account) drop(r resource) (reply, error) {
	path := r.name
	switch r.service {
	case "blob":
		path += "?restype=container"
	case "table":
		path = "Tables('" + r.name + "')"
	}
	req := httptest.NewRequest(http.MethodDelete, a.endpoint(r.service)+"/"+path, nil)
	req.Header.Set("Accept", "application/json;odata=nometadata")
	a.sign(req)
	if strings.HasSuffix(r.name, "-applease") {
		breakLease := httptest.NewRequest(http.MethodPut, req.URL.String()+"&comp=lease", nil)
		breakLease.Header = http.Header{"X-Ms-Lease-Action": {"break"}, "X-Ms-Lease-Break-Period": {"0"}}
		_, _ = forward(&call{Request: breakLease, service: r.service}) // The container may have no lease.
	}
	return forward(&call{Request: req, service: r.service})
}

// Host returns the name of a service. The name resolves nowhere: only [Account.Transport] reaches it.
func (a *Account) Host(service string) string { return a.Name + "." + service + ".invalid" }

func (a *Account) endpoint(service string) string { return "https://" + a.Host(service) + "/" + a.Name }

// ConnectionString is for use with [Account.Transport].
func (a *Account) ConnectionString() string { return a.connectionString(a.endpoint) }

func (a *Account) connectionString(endpointOf func(service string) string) string {
	s := "AccountName=" + a.Name + ";AccountKey=" + Key
	for _, service := range services {
		s += ";" + service + "Endpoint=" + endpointOf(service)
	}
	return s
}

// Everything is the permissions of a signature that allows all.
const Everything = "rwdlacup"

// Signature returns a shared access signature with these permissions, such as "rl".
func (a *Account) Signature(permissions string) string {
	const version, expiry = "2019-12-12", "9999-01-01T00:00:00Z"
	key, _ := base64.StdEncoding.DecodeString(Key)
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s\n%s\nbqt\nsco\n\n%s\n\n\n%s\n", a.Name, permissions, expiry, version)
	return url.Values{
		"sv":  {version},
		"ss":  {"bqt"},
		"srt": {"sco"},
		"sp":  {permissions},
		"se":  {expiry},
		"sig": {base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}.Encode()
}

// sign replaces a request's Authorization header, which changing the request may have spoilt, by a signature.
func (a *Account) sign(req *http.Request) {
	req.Header.Del("Authorization")
	if !req.URL.Query().Has("sig") {
		req.URL.RawQuery = strings.TrimPrefix(req.URL.RawQuery+"&"+a.Signature(Everything), "&")
	}
}

// Serve puts the account on loopback ports for other processes, and returns its connection string. It needs the real
// clock.
func (a *Account) Serve() string {
	endpoints := map[string]string{}
	for _, service := range services {
		server := httptest.NewServer(a.handler(service))
		a.t.Cleanup(server.Close)
		endpoints[service] = server.URL + "/" + a.Name
	}
	return a.connectionString(func(service string) string { return endpoints[service] })
}

func (a *Account) handler(service string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		resp, err := Transport{account: a, service: service}.Do(req)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer resp.Body.Close()
		maps.Copy(w.Header(), resp.Header)
		w.WriteHeader(resp.StatusCode)
		_, _ = io.Copy(w, resp.Body) // The other process may have been killed.
	}
}

// SetFaults sets how the account misbehaves from now on.
func (a *Account) SetFaults(m Faults) *Account {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.faults = m
	return a
}

// Requests returns the number of requests by [Request.Op], and starts counting afresh.
func (a *Account) Requests() (counts map[string]int, total int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	counts = a.counts
	a.counts = map[string]int{}
	for _, n := range counts {
		total += n
	}
	return counts, total
}

// Resources returns the sorted names of the queues, tables or containers that exist.
func (a *Account) Resources(service string) (names []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for r := range a.resources {
		if r.service == service {
			names = append(names, cmp.Or(a.spellings[r.name], r.name))
		}
	}
	slices.Sort(names)
	return names
}
