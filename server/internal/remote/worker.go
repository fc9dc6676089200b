package remote

import (
	"slices"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	pb "github.com/taskhub-go/durable/internal/protocol"
)

// kind is what sort of work an item is.
type kind int

const (
	turn kind = iota
	activity
	batch
	kinds
)

func (k kind) String() string { return [...]string{"orchestration", "activity", "entity"}[k] }

// code is what a worker must have to run an item.
type code struct {
	kind          kind
	name, version string
	// named says that only a worker whose filters list it will do.
	named bool
}

// key names the code in a cache. No name or version holds a control character.
func (c code) key() string { return c.kind.String() + "\x00" + c.name + "\x00" + c.version }

// defaultSlots is for a worker that states no limit, and is more than the engine's own defaults.
const defaultSlots = 1024

// worker is one open stream.
type worker struct {
	peer string
	// names holds the versions of each name that it has, or none for all. It is nil if the worker takes everything.
	names   *[kinds]map[string][]string
	slots   [kinds]int
	streams bool // it can fetch a history
	out     chan *pb.WorkItem
	gone    chan struct{}

	// Guarded by Pool.mu.
	busy   [kinds]int
	echoes bool // it has sent a completion token back
	// lacks holds the keys of the code that it has answered it does not have.
	lacks  *simplelru.LRU[string, struct{}]
	silent bool // it has let a turn or a batch go unanswered, and answered nothing since
}

func newWorker(peer string, r *pb.GetWorkItemsRequest) *worker {
	w := &worker{
		peer: peer, out: make(chan *pb.WorkItem), gone: make(chan struct{}), lacks: cache[struct{}](),
		streams: slices.Contains(r.GetCapabilities(), pb.WorkerCapability_WORKER_CAPABILITY_HISTORY_STREAMING),
	}
	for k, n := range [kinds]int32{r.GetMaxConcurrentOrchestrationWorkItems(), r.GetMaxConcurrentActivityWorkItems(), r.GetMaxConcurrentEntityWorkItems()} {
		w.slots[k] = int(n)
		if n <= 0 {
			w.slots[k] = defaultSlots
		}
	}
	if f := r.GetWorkItemFilters(); f != nil {
		w.names = &[kinds]map[string][]string{{}, {}, {}}
		for _, o := range f.GetOrchestrations() {
			w.list(turn, o.GetName(), o.GetVersions())
		}
		for _, a := range f.GetActivities() {
			w.list(activity, a.GetName(), a.GetVersions())
		}
		for _, e := range f.GetEntities() {
			w.list(batch, strings.ToLower(e.GetName()), nil)
		}
	}
	return w
}

func (w *worker) list(k kind, name string, versions []string) {
	if before, listed := w.names[k][name]; len(versions) == 0 || (listed && len(before) == 0) {
		w.names[k][name] = nil
	} else {
		w.names[k][name] = append(before, versions...)
	}
}

// has reports whether the worker claims the code, and has not answered since that it lacks it. It needs Pool.mu.
func (w *worker) has(c code) bool {
	if w.lacks.Len() > 0 && w.lacks.Contains(c.key()) {
		return false
	}
	if w.names == nil {
		return !c.named
	}
	versions, listed := w.names[c.kind][c.name]
	return listed && (len(versions) == 0 || slices.Contains(versions, c.version) || (c.kind == activity && c.version == ""))
}

func (w *worker) orchestrates() bool {
	return w.names == nil || len(w.names[turn])+len(w.names[batch]) > 0
}

// before reports whether w is the better choice for an item. One without filters may only claim to have the code.
func (w *worker) before(other *worker, k kind) bool {
	switch {
	case w.silent != other.silent:
		return other.silent
	case (w.names == nil) != (other.names == nil):
		return other.names == nil
	default:
		return w.busy[k] < other.busy[k]
	}
}
