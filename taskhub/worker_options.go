package taskhub

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
)

// PartitionManager is a way for workers to share partitions. All the live workers
// of a hub must use the same one. Each works on every store.
type PartitionManager string

// The managers.
const (
	// TableManager keeps the leases in a table. A partition moves only once its
	// owner has drained it. It is the default, and makes the fewest requests.
	TableManager PartitionManager = "table"
	// BlobManager keeps two leases on each partition: one that asks for it, and one
	// that its owner gives up once drained. On Azure they are blob leases.
	BlobManager PartitionManager = "blob"
	// LegacyBlobManager keeps one, which is taken without asking. Both workers then
	// read the partition for a moment, so an activity is likelier to run twice.
	LegacyBlobManager PartitionManager = "legacy-blob"
)

// WorkerOptions configures [Hub.StartWorker].
type WorkerOptions struct {
	// ID names the worker in leases and logs. The default is made of the host's
	// name, and is the same for one Hub value and different for every other.
	ID string
	// App names the deployment that the worker is part of, such as "blue". Of several
	// on one hub, only the one that holds the app lease runs anything, until it
	// dies or [Hub.Swap] is called. The others stand by. A worker that has only
	// activities needs the name of the app that it works for. The default is "default".
	App string
	// PartitionManager must be that of the hub's live workers. The default is [TableManager].
	PartitionManager PartitionManager
	// Queues names the queues whose activities the worker runs, in the slots that they all share. Without any it serves
	// the default queue. To serve that beside others, name it as "default".
	Queues []string
	// MaxActivities bounds the activities that run at once. The default is 128. One that runs on
	// after its timeout, a cancel or a terminate gives up its slot. When four times
	// MaxActivities (at least 32) do so, the worker begins no more until some return.
	MaxActivities int
	// ActivityLimits bounds, by name, how many of an activity this worker runs at
	// once. The others wait, for this worker or any other, without holding up the rest.
	// For a bound across all workers, see [task.Limit].
	ActivityLimits map[string]int
	// MaxEntities bounds the entities whose operations run at once. The default is 128.
	MaxEntities int
	// MaxOrchestrations bounds the instances whose code runs at once. An instance that is waiting does not count.
	// The default is 128. Go code that runs for over half a second without waiting stops counting. For each name of
	// an orchestration, the same number of such slow instances can run.
	MaxOrchestrations int
	// CacheSize bounds the waiting instances that stay in memory. One that has
	// left it is replayed when it next runs. The default is 4096, and a negative
	// number keeps none. Whatever the number, the cache holds at most about 512 MiB.
	CacheSize int
	// LeaseDuration is how long a worker that has gone silent keeps its partitions, and
	// LockDuration how long it keeps its messages. A live worker renews both. On SQLite and
	// PostgreSQL the other workers notice most deaths sooner.
	// The defaults suit the store: 4 s on SQLite, 10 s on PostgreSQL, and 30 s on Azure,
	// where the blob managers need a lease of 15 to 60 s.
	LeaseDuration, LockDuration time.Duration

	_ growing
}

// Check returns the error with which [Hub.StartWorker] would refuse these options on a hub in s.
// It opens nothing, so a program can call it before [Open] creates the hub.
func (o WorkerOptions) Check(s Storage) error {
	_, err := o.withDefaults("unchecked", storage.TraitsOf(s))
	return err
}

const (
	defaultEntities       = 128
	defaultOrchestrations = 128
	defaultCacheSize      = 4096
	// shortestLease bounds the durations of leases and of locks.
	shortestLease = 100 * time.Millisecond
)

func (o WorkerOptions) withDefaults(defaultID string, traits storage.Traits) (WorkerOptions, error) {
	o.ID = cmp.Or(o.ID, defaultID)
	o.App = cmp.Or(o.App, storage.DefaultApp)
	o.PartitionManager = cmp.Or(o.PartitionManager, TableManager)
	err := o.check(traits)

	o.MaxActivities = cmp.Or(o.MaxActivities, defaultActivities)
	o.MaxEntities = cmp.Or(o.MaxEntities, defaultEntities)
	o.MaxOrchestrations = cmp.Or(o.MaxOrchestrations, defaultOrchestrations)
	o.CacheSize = max(cmp.Or(o.CacheSize, defaultCacheSize), 0)
	o.LeaseDuration = cmp.Or(o.LeaseDuration, traits.LeaseDuration)
	o.LockDuration = cmp.Or(o.LockDuration, traits.LockDuration)
	return o, err
}

func (o WorkerOptions) check(traits storage.Traits) error {
	p := problems{limit.CheckName("worker ID", o.ID), limit.CheckName("app name", o.App), o.checkManager(traits)}
	p.add(limit.CheckQueues(o.Queues))
	p.checkCount("MaxActivities", o.MaxActivities)
	for _, name := range slices.Sorted(maps.Keys(o.ActivityLimits)) {
		slots := o.ActivityLimits[name]
		p.add(limit.CheckName("name in the activity limits", name))
		p.addIf(slots < 1, fmt.Sprintf("the limit of activity %.60q is %d; use at least 1", name, slots))
	}
	p.checkCount("MaxEntities", o.MaxEntities)
	p.checkCount("MaxOrchestrations", o.MaxOrchestrations)
	p.checkDuration("the lease duration", o.LeaseDuration, shortestLease)
	p.checkDuration("the lock duration", o.LockDuration, shortestLease)
	p.addIf(o.LockDuration > traits.MaxDelay,
		fmt.Sprintf("the lock duration is %v; this store allows at most %v", o.LockDuration, traits.MaxDelay))
	return errors.Join(p...)
}

func (o WorkerOptions) checkManager(traits storage.Traits) error {
	switch o.PartitionManager {
	case TableManager:
		return nil
	case BlobManager, LegacyBlobManager:
		if o.LeaseDuration == 0 || o.LeaseDuration == traits.TimedLeaseDuration(o.LeaseDuration) {
			return nil
		}
		return limit.Refuse(fmt.Sprintf("the lease duration is %v; on this store the %s manager needs %v to %v",
			o.LeaseDuration, o.PartitionManager, traits.MinTimedLease, traits.MaxTimedLease))
	default:
		return limit.Refuse(fmt.Sprintf("the partition manager is %.40q; use %s, %s or %s",
			o.PartitionManager, TableManager, BlobManager, LegacyBlobManager))
	}
}

// queuesNamed returns the queues that users have named, each once, or else the default queue.
func queuesNamed(names []string) (queues []storage.Queue) {
	for _, name := range names {
		if q := storage.Named(name); !slices.Contains(queues, q) {
			queues = append(queues, q)
		}
	}
	if len(queues) == 0 {
		return []storage.Queue{storage.WorkItems}
	}
	return queues
}

func defaultWorkerID() string {
	host, _ := os.Hostname() // The random part is enough without the name.
	return fmt.Sprintf("%.64s-%d-%s", cmp.Or(host, "worker"), os.Getpid(), ids.New()[:4])
}
