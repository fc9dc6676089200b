// Package dashboard serves a hub's pages. The server decides who may see them.
//
// Every page is directly below the root and every link is relative, so the pages
// work under any path, behind any proxy. IDs go in the query, where none is special.
// A page is whole without its script, which only refreshes it and opens its forms in place.
package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/deadletter"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/largemessage"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/worker"
)

// Config sets up a [Dashboard].
type Config struct {
	Hub *taskhub.Hub
	// Worker, unless nil, has the orchestrations that a start suggests.
	Worker *worker.Worker
	// Refusal, unless nil, is the answer to every action.
	Refusal error
	// Status returns the HTTP status for an error, and logs one that is the server's fault.
	Status func(error) int
}

// Dashboard serves one hub. It is safe for concurrent use.
type Dashboard struct {
	Config
	letters *deadletter.Store
	store   *storage.Hub
	large   *largemessage.Store
	vitals  *vitals
	// These have an entry for each request that holds a history or a large payload.
	// A download holds it for as long as its reader takes, so pages do not wait behind those.
	heavy, downloads chan struct{}
}

const (
	maxHeavy = 4
	// patience bounds the reads and writes of one page.
	patience = 30 * time.Second
)

// New returns the dashboard of a hub.
func New(cfg Config) *Dashboard {
	engine := *inside.Of(cfg.Hub)
	d := &Dashboard{Config: cfg, letters: engine.Queues.DeadLetters, store: engine.Hub, large: engine.Large}
	d.heavy, d.downloads = make(chan struct{}, maxHeavy), make(chan struct{}, maxHeavy)
	d.vitals = newVitals(cfg.Hub, d.store)
	return d
}

// Run records the backlog until ctx ends, where that costs next to nothing.
func (d *Dashboard) Run(ctx context.Context) { d.vitals.record(ctx) }

// visit is one request and its reply.
type visit struct {
	*http.Request
	w     http.ResponseWriter
	ctx   context.Context
	query url.Values
	frame frame
}

type handler func(*Dashboard, *visit) error

var pages = map[string]struct {
	section string
	get     handler
}{
	"":             {"instances", (*Dashboard).overview},
	"instance":     {"instances", (*Dashboard).instance},
	"history":      {"instances", (*Dashboard).history},
	"payload":      {"instances", (*Dashboard).payload},
	"entities":     {"entities", (*Dashboard).entities},
	"dead-letters": {"dead-letters", (*Dashboard).deadLetters},
	"hub":          {"hub", (*Dashboard).hub},
	actionPage:     {"", (*Dashboard).ask},
}

// The pages that the server answers for.
const (
	SignInPage  = "sign-in"
	SignOutPage = "sign-out"
)

// PageOf returns the page or asset that a request is for, and reports whether it is the dashboard's.
func PageOf(r *http.Request) (string, bool) {
	page := strings.TrimPrefix(r.URL.EscapedPath(), "/")
	_, isPage := pages[page]
	return page, isPage || IsAsset(page) || page == SignInPage || page == SignOutPage
}

// Serve answers a request that has been let in. SignedIn says that this was by a cookie.
func (d *Dashboard) Serve(w http.ResponseWriter, r *http.Request, signedIn bool) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	name, _ := PageOf(r)
	page, known := pages[name]
	v := &visit{Request: r, w: w, ctx: ctx, query: r.URL.Query()}
	v.frame = frame{Hub: d.Hub.Name(), Section: page.section, ReadOnly: d.Refusal != nil, SignedIn: signedIn}
	if done := findAction(v.query.Get("done")); done != nil {
		v.frame.Notice = done.notice
	}
	var err error
	switch {
	case r.Method == http.MethodPost && name == actionPage:
		err = d.act(v)
	case known && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		err = page.get(d, v)
	default:
		err = limit.Refuse("that page takes no such request; open it by a link")
	}
	if err != nil {
		v.fail(d.Status(err), err)
	}
}

// refreshing reports whether the request is the script's, for a page that is open.
func (v *visit) refreshing() bool { return v.Header.Get("X-Refresh") != "" }

// takeTurn waits until one more large read may begin.
func (d *Dashboard) takeTurn(v *visit) (end func(), _ error) {
	turns := d.heavy
	if v.query.Has("download") {
		turns = d.downloads
	}
	select {
	case turns <- struct{}{}:
		return func() { <-turns }, nil
	case <-v.ctx.Done():
		return nil, fmt.Errorf("other large reads are in progress; try again later: %w", v.ctx.Err())
	}
}

// pace is how often an open page is refreshed. It is slower where requests are billed.
func (d *Dashboard) pace() time.Duration {
	return min(max(2*time.Second, d.store.Traits.MaxPollInterval), 5*time.Second)
}
