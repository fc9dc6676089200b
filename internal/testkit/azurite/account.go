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
)

var services = []string{"blob", "queue", "table"}

// Token is the one bearer token that an account accepts.
const Token = "a-token-for-tests"

// Account is an empty storage account for the length of a test. The test fails if
// it makes a request that Azure would refuse.
type Account struct {
	Name string
	t    testing.TB

	mu       sync.Mutex
	mischief Mischief
	rng      *rand.Rand
	counts   map[string]int
	// resources holds the queues, tables and containers that exist, and deleted when others ceased to.
	resources map[resource]*wakes
	deleted   map[resource]time.Time
	spellings map[string]string // of tables, as first created
}

// resource is a queue, a table or a container.
type resource struct{ service, name string }

// New returns an account that plays every trick but duplicates.
func New(t testing.TB) *Account {
	t.Helper()
	a := &Account{
		Name: lend(t), t: t, mischief: Mischief{Pages: true, Reorder: true}, rng: rand.New(rand.NewPCG(1, 2)),
		counts: map[string]int{}, resources: map[resource]*wakes{}, deleted: map[resource]time.Time{}, spellings: map[string]string{},
	}
	t.Cleanup(a.giveBack)
	return a
}

// giveBack also keeps Azurite fast: every message that it holds slows every queue.
func (a *Account) giveBack() {
	a.mu.Lock()
	resources := slices.Collect(maps.Keys(a.resources))
	a.mu.Unlock()
	for _, r := range resources {
		path := map[string]string{"blob": r.name + "?restype=container", "queue": r.name, "table": "Tables('" + r.name + "')"}[r.service]
		req := httptest.NewRequest(http.MethodDelete, "https://"+a.Host(r.service)+"/"+a.Name+"/"+path, nil)
		req.Header.Set("Accept", "application/json;odata=nometadata")
		a.sign(req)
		if strings.HasSuffix(r.name, "-applease") {
			free := httptest.NewRequest(http.MethodPut, req.URL.String()+"&comp=lease", nil)
			free.Header = http.Header{"X-Ms-Lease-Action": {"break"}, "X-Ms-Lease-Break-Period": {"0"}}
			_, _ = forward(&call{Request: free, service: r.service}) // it may have no lease
		}
		if reply, err := forward(&call{Request: req, service: r.service}); err != nil || reply.status >= 300 {
			a.t.Errorf("cannot delete %v: %v, %v", r, reply, err)
			return
		}
	}
	outside(func() { emulator.free <- a.Name })
}

// Host returns the name of a service. It resolves nowhere: only [Account.Transport] reaches it.
func (a *Account) Host(service string) string { return a.Name + "." + service + ".invalid" }

// ConnectionString is for use with [Account.Transport].
func (a *Account) ConnectionString() string {
	s := "AccountName=" + a.Name + ";AccountKey=" + Key
	for _, service := range services {
		s += ";" + service + "Endpoint=https://" + a.Host(service) + "/" + a.Name
	}
	return s
}

// Signature returns a shared access signature with these permissions, such as "rl".
func (a *Account) Signature(permissions string) string {
	const version, expiry = "2019-12-12", "9999-01-01T00:00:00Z"
	key, _ := base64.StdEncoding.DecodeString(Key)
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s\n%s\nbqt\nsco\n\n%s\n\n\n%s\n", a.Name, permissions, expiry, version)
	return url.Values{
		"sv": {version}, "ss": {"bqt"}, "srt": {"sco"}, "sp": {permissions}, "se": {expiry},
		"sig": {base64.StdEncoding.EncodeToString(mac.Sum(nil))},
	}.Encode()
}

// Everything is the permissions of a signature that allows all.
const Everything = "rwdlacup"

// sign replaces a request's own proof, which may cover something that has been changed.
func (a *Account) sign(req *http.Request) {
	req.Header.Del("Authorization")
	if !req.URL.Query().Has("sig") {
		req.URL.RawQuery = strings.TrimPrefix(req.URL.RawQuery+"&"+a.Signature(Everything), "&")
	}
}

// Serve puts the account on loopback ports for other processes, and returns its
// connection string. It needs the real clock.
func (a *Account) Serve() string {
	s := "AccountName=" + a.Name + ";AccountKey=" + Key
	for _, service := range services {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
			resp, err := Transport{account: a, service: service}.Do(req)
			if err != nil {
				panic(http.ErrAbortHandler)
			}
			defer resp.Body.Close()
			maps.Copy(w.Header(), resp.Header)
			w.WriteHeader(resp.StatusCode)
			_, _ = io.Copy(w, resp.Body) // the other process may have been killed
		}))
		a.t.Cleanup(server.Close)
		s += ";" + service + "Endpoint=" + server.URL + "/" + a.Name
	}
	return s
}

// Play sets the tricks that the account plays from now on.
func (a *Account) Play(m Mischief) *Account {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mischief = m
	return a
}

// Requests returns the number of requests by [Request.Op], and starts counting afresh.
func (a *Account) Requests() (counts map[string]int, total int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	counts, a.counts = a.counts, map[string]int{}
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
