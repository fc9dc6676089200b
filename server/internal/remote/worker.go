package remote

import (
	"net"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	pb "github.com/taskhub-go/durable/internal/protocol"
)

// kind is a sort of work.
type kind int

const (
	turn kind = iota
	activity
	batch
	kindCount
)

// String returns the sort of code that does the work.
func (k kind) String() string { return [...]string{"orchestration", "activity", "entity"}[k] }

// code is what a worker must have to run a job.
type code struct {
	kind          kind
	name, version string
	// queue is the one that an activity came from.
	queue string
	// mustBeListed says that a worker without filters does not count as having the code.
	mustBeListed bool
	// anySpelling says that a worker which ignores case may have listed the code in another spelling.
	anySpelling bool
}

// key names the code in a cache. No name or version holds a control character.
func (c code) key() string { return c.kind.String() + "\x00" + c.name + "\x00" + c.version }

// defaultSlots is for a worker that states no limit. It is more than the engine's own defaults.
const defaultSlots = 1024

// Origin says where a worker's stream comes from.
type Origin struct {
	// Peer is the address of the connection.
	Peer string
	// UserAgent names the worker's gRPC library.
	UserAgent string
}

// connectionKey includes the library, since a proxy may carry several workers on one connection.
func (o Origin) connectionKey() string { return o.Peer + " " + o.UserAgent }

func (o Origin) hostKey() string {
	host, _, _ := net.SplitHostPort(o.Peer) // All the peers without a port count as one host.
	return host + " " + o.UserAgent
}

// worker is an SDK's worker that has an open stream, or is expected to open another.
type worker struct {
	origin Origin
	// queues names those whose activities the worker runs.
	queues []string
	// filters is nil if the worker claims all code.
	filters *[kindCount]filter
	// foldedFilters is the same without case. It is nil unless the worker ignores case.
	foldedFilters   *[kindCount]filter
	slots           [kindCount]int
	canFetchHistory bool
	toSend          chan *pb.WorkItem
	// gone is closed when the worker's stream has ended.
	gone chan struct{}

	// Pool.mu guards the fields below.

	// joinedAt is when the worker's stream opened.
	joinedAt time.Time
	// busy counts the slots that are taken.
	busy [kindCount]int
	// usesTokens says that the worker has sent a completion token back. Some SDKs never do.
	usesTokens bool
	// lacks holds the keys of the code that the worker has answered it does not have.
	lacks *simplelru.LRU[string, struct{}]
	// silent says that the worker has let a turn or a batch go unanswered, and has answered nothing since.
	silent bool
	sizes  messageSizes
	// away says that the worker has closed its stream on a message that may be too large, and is expected back.
	away bool
}

func newWorker(origin Origin, queues []string, r *pb.GetWorkItemsRequest) *worker {
	w := &worker{
		origin:  origin,
		queues:  queues,
		filters: filtersOf(r.GetWorkItemFilters()),
		slots: [kindCount]int{
			turn:     slotsFor(r.GetMaxConcurrentOrchestrationWorkItems()),
			activity: slotsFor(r.GetMaxConcurrentActivityWorkItems()),
			batch:    slotsFor(r.GetMaxConcurrentEntityWorkItems()),
		},
		canFetchHistory: slices.Contains(r.GetCapabilities(), pb.WorkerCapability_WORKER_CAPABILITY_HISTORY_STREAMING),
		toSend:          make(chan *pb.WorkItem),
		gone:            make(chan struct{}),
		lacks:           newCache[struct{}](),
	}
	if origin.ignoresCase() {
		w.foldedFilters = filtersWithoutCase(w.filters)
	}
	return w
}

func slotsFor(statedLimit int32) int {
	if statedLimit <= 0 {
		return defaultSlots
	}
	return int(statedLimit)
}

// filter holds the versions that a worker has of each name. An empty list stands for all versions.
type filter map[string][]string

func filtersOf(stated *pb.WorkItemFilters) *[kindCount]filter {
	if stated == nil {
		return nil
	}
	filters := &[kindCount]filter{{}, {}, {}}
	for _, o := range stated.GetOrchestrations() {
		filters[turn].add(o.GetName(), o.GetVersions())
	}
	for _, a := range stated.GetActivities() {
		filters[activity].add(a.GetName(), a.GetVersions())
	}
	for _, e := range stated.GetEntities() {
		filters[batch].add(strings.ToLower(e.GetName()), nil)
	}
	return filters
}

func (f filter) add(name string, versions []string) {
	before, listed := f[name]
	hadAllVersions := listed && len(before) == 0
	if hadAllVersions || len(versions) == 0 {
		f[name] = nil
		return
	}
	f[name] = append(before, versions...)
}

func (f filter) lists(k kind, name, version string) bool {
	versions, listed := f[name]
	anyVersionWillDo := len(versions) == 0 || (k == activity && version == "")
	return listed && (anyVersionWillDo || slices.Contains(versions, version))
}

func (w *worker) hasFilters() bool { return w.filters != nil }

// has reports whether the worker claims the code, and has not answered since that it lacks it. It needs Pool.mu.
func (w *worker) has(c code) bool {
	// The test of the length saves making a key for nearly every worker.
	if w.lacks.Len() > 0 && w.lacks.Contains(c.key()) {
		return false
	}
	return w.claims(c)
}

// claims reports whether the worker has said, as it connected, that it runs the code.
func (w *worker) claims(c code) bool {
	if c.kind == activity && !slices.Contains(w.queues, c.queue) {
		return false
	}
	if !w.hasFilters() {
		return !c.mustBeListed
	}
	if c.anySpelling && w.takesAnySpelling() {
		return w.foldedFilters[c.kind].lists(c.kind, withoutCase(c.name), withoutCase(c.version))
	}
	return w.filters[c.kind].lists(c.kind, c.name, c.version)
}

func (w *worker) orchestrates() bool {
	return !w.hasFilters() || len(w.filters[turn]) > 0 || len(w.filters[batch]) > 0
}

// hasRoomFor reports whether the worker can be sent a job now. It needs Pool.mu.
func (w *worker) hasRoomFor(j *job, now time.Time) bool {
	hasSlot := !w.away && w.busy[j.kind] < w.slots[j.kind]
	return hasSlot && !w.sizes.mustAwaitTrial(j.requestFor(w).bytes, now)
}

// isBetterThan reports whether w is the better choice for a job. It needs Pool.mu.
func (w *worker) isBetterThan(other *worker, j *job) bool {
	switch {
	case w.silent != other.silent:
		return !w.silent
	case w.mayRefuse(j) != other.mayRefuse(j):
		return !w.mayRefuse(j)
	case w.hasFilters() != other.hasFilters():
		// A worker without filters claims code that it may not have.
		return w.hasFilters()
	default:
		return w.busy[j.kind] < other.busy[j.kind]
	}
}

// mayRefuse reports whether a job is too large for the worker, unless that has raised its limit. It needs Pool.mu.
func (w *worker) mayRefuse(j *job) bool {
	return j.requestFor(w).bytes > defaultMessageBytes && !w.sizes.hasRaisedLimit()
}
