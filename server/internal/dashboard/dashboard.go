// Package dashboard serves a hub's pages. The server decides who may see them.
//
// Every page is directly below the root and every link is relative, so the pages work under any path, behind any
// proxy. IDs go in the query, where no ID has a special meaning. A page is complete without its script, which only
// refreshes it and opens its forms in place. Only a POST changes anything.
//
// The package stores nothing. The backlog's chart is kept in memory, and starts again with the process.
package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/taskhub-go/durable/internal/codec"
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
	// Worker, unless nil, has the orchestrations that the form for a start suggests.
	Worker *worker.Worker
	// ReadOnlyErr, unless nil, is the answer to every action.
	ReadOnlyErr error
	// StatusOf returns the HTTP status for an error, and logs an error that is the server's fault.
	StatusOf func(error) int
}

// Dashboard serves one hub. It is safe for concurrent use.
type Dashboard struct {
	Config
	letters *deadletter.Store
	store   *storage.Hub
	large   *largemessage.Store
	reads   *hubReads
	// pageSlots and downloadSlots have an entry for each request that holds a history or a large payload.
	// Downloads have their own slots because one lasts as long as its reader takes.
	pageSlots, downloadSlots chan struct{}
}

const (
	maxLargeReads = 4
	// pageTimeout bounds the reads and writes of one page.
	pageTimeout = 30 * time.Second
	// refreshHeader marks a request that the script makes for an open page. It holds the page's tag, or else "-".
	refreshHeader = "X-Refresh"
	// formHeader marks a form that the script sends, and so also the request that follows the form's redirect. The
	// script needs only the address of that page, and then has the browser go there.
	formHeader = "X-Form"
)

// New returns the dashboard of a hub.
func New(cfg Config) *Dashboard {
	engine := *inside.Of(cfg.Hub)
	return &Dashboard{
		Config:        cfg,
		letters:       engine.Queues.DeadLetters,
		store:         engine.Hub,
		large:         engine.Large,
		reads:         newHubReads(cfg.Hub, engine.Hub),
		pageSlots:     make(chan struct{}, maxLargeReads),
		downloadSlots: make(chan struct{}, maxLargeReads),
	}
}

// Run records the backlog until ctx ends. It returns at once on a store where each read may be billed.
func (d *Dashboard) Run(ctx context.Context) { d.reads.recordBacklog(ctx) }

// exchange is one request and its reply.
type exchange struct {
	*http.Request
	w http.ResponseWriter
	// ctx ends after pageTimeout, unlike the request's own context.
	ctx   context.Context
	query url.Values
	frame frame
}

// Serve answers a request that has been let in. SignedIn says that the request has a valid cookie.
func (d *Dashboard) Serve(w http.ResponseWriter, r *http.Request, signedIn bool) {
	ctx, cancel := context.WithTimeout(r.Context(), pageTimeout)
	defer cancel()
	page, _ := PageOf(r)
	route, hasRoute := routes[page]
	x := &exchange{Request: r, w: w, ctx: ctx, query: r.URL.Query()}
	x.frame = frame{Hub: d.Hub.Name(), Section: route.section, ReadOnly: d.isReadOnly(), SignedIn: signedIn}
	var err error
	switch {
	case r.Method == http.MethodPost && postRoutes[page] != nil:
		err = postRoutes[page](d, x)
	case r.Method == http.MethodGet && r.Header.Get(formHeader) != "":
		w.WriteHeader(http.StatusNoContent)
	case hasRoute && (r.Method == http.MethodGet || r.Method == http.MethodHead):
		x.ctx = codec.WithPlaceholders(ctx)
		err = d.show(x, page, route)
	default:
		err = limit.Refuse("that page takes no such request; open it by a link")
	}
	if err != nil {
		x.fail(d.StatusOf(err), err)
	}
}

func (d *Dashboard) show(x *exchange, page string, r route) error {
	if parseTrail(x.query[trailParameter]).isLost() {
		return d.restoreTrail(x, page)
	}
	x.frame.Notice = x.takeNotice(page)
	return r.get(d, x)
}

func (d *Dashboard) isReadOnly() bool { return d.ReadOnlyErr != nil }

// takeReadSlot waits until one more large read may begin.
func (d *Dashboard) takeReadSlot(x *exchange) (free func(), _ error) {
	slots := d.pageSlots
	if x.query.Has("download") {
		slots = d.downloadSlots
	}
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-x.ctx.Done():
		return nil, fmt.Errorf("other large reads are in progress; try again later: %w", x.ctx.Err())
	}
}

// refreshInterval is how often an open page is refreshed. It is longer where requests are billed.
func (d *Dashboard) refreshInterval() time.Duration {
	return min(max(2*time.Second, d.store.Traits.MaxPollInterval), 5*time.Second)
}
