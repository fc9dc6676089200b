package taskhub

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Options configures [Open].
type Options struct {
	// Name tells apart the hubs of one store, without regard to case: a letter,
	// then 2 to 44 letters or digits. The default is "taskhub".
	Name string
	// Partitions is the number of control queues, from 1 to 64, and so the most
	// workers that can run orchestrations at once. It is fixed when the hub is
	// created. Zero accepts the hub's own count, and gives a new hub 4.
	Partitions int
	// MustExist makes Open fail with [ErrNoHub] rather than create anything.
	MustExist bool
	// Tracking keeps the instances in a store of your own. Every process that
	// opens the hub must then pass the same one.
	Tracking tracking.Store
	// LargePayloadBytes is the size past which a payload or message is
	// compressed and kept apart. The default suits the store, and is the most
	// that it allows: a larger value has no effect.
	LargePayloadBytes int
	// MaxPollInterval is the longest that an idle process takes to notice what
	// another process has done. The default suits the store: 250 ms on SQLite,
	// and 9 s on Azure, where each poll of each queue is a request that is billed.
	MaxPollInterval time.Duration
	// Logger gets the logs of the hub and its workers. The default is silent.
	Logger *zap.Logger

	// TracerProvider and MeterProvider get its spans and metrics. The defaults are OpenTelemetry's global ones.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

const defaultPartitions, defaultActivities = 4, 128

// The strictest of the stores' rules, so that a name works on all of them.
var hubName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{2,44}$`)

// problems collects what is wrong with a set of options, so that all is reported at once.
type problems []error

func (p *problems) addIf(bad bool, text string) {
	if bad {
		*p = append(*p, limit.Refuse(text))
	}
}

// checkDuration accepts zero, for the default, and anything from least up.
func (p *problems) checkDuration(name string, d, least time.Duration) {
	p.addIf(d != 0 && d < least, fmt.Sprintf("%s is %v; use at least %v, or leave it unset", name, d, least))
}

func (p *problems) checkCount(name string, n int) {
	p.addIf(n < 0, fmt.Sprintf("%s is %d; use a positive number, or leave it unset", name, n))
}

func (o Options) withDefaults() (Options, error) {
	o.Name = cmp.Or(o.Name, "taskhub")
	o.Logger = cmp.Or(o.Logger, zap.NewNop())
	if o.TracerProvider == nil {
		o.TracerProvider = otel.GetTracerProvider()
	}
	if o.MeterProvider == nil {
		o.MeterProvider = otel.GetMeterProvider()
	}
	var p problems
	p.addIf(!hubName.MatchString(o.Name), fmt.Sprintf("hub name %.60q is invalid; use a letter and then 2 to 44 letters or digits", o.Name))
	p.addIf(o.Partitions < 0 || o.Partitions > limit.Partitions,
		fmt.Sprintf("the partition count is %d; use 1 to %d", o.Partitions, limit.Partitions))
	p.checkCount("LargePayloadBytes", o.LargePayloadBytes)
	p.checkDuration("MaxPollInterval", o.MaxPollInterval, time.Millisecond)
	return o, errors.Join(p...)
}

// check compares the options with what the hub was created with.
func (o Options) check(info storage.Info) error {
	switch {
	case o.Partitions != 0 && o.Partitions != info.Partitions:
		return fmt.Errorf("it has %d partitions, not the %d asked for, and the count cannot change; leave it unset, or use another hub name",
			info.Partitions, o.Partitions)
	case info.CustomTracking && o.Tracking == nil:
		return errors.New("it keeps its instances in a custom tracking store; open it with that store in Options.Tracking")
	case !info.CustomTracking && o.Tracking != nil:
		return errors.New("it was created without a custom tracking store; leave Options.Tracking unset, or use another hub name")
	}
	return nil
}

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
	// on one hub, only the one that holds the app lease runs orchestrations, until
	// it dies or [Hub.Swap] is called. All run activities. The default is "default".
	App string
	// PartitionManager must be that of the hub's live workers. The default is [TableManager].
	PartitionManager PartitionManager
	// MaxActivities bounds the activities that run at once. The default is 128.
	MaxActivities int
	// ActivityLimits bounds, by name, how many of an activity this worker runs at
	// once. The others wait, for this worker or any other, without holding up the rest.
	ActivityLimits map[string]int
	// MaxEntities bounds the entities whose operations run at once. The default is 128.
	MaxEntities int
	// MaxOrchestrations bounds the episodes in progress at once; an instance that
	// is waiting does not count. The default is 128.
	MaxOrchestrations int
	// CacheSize bounds the waiting instances that stay in memory. One that has
	// left it is replayed when it next runs. The default is 4096, and a negative
	// number keeps none.
	CacheSize int
	// LeaseDuration is how long a dead worker keeps its partitions, and
	// LockDuration how long it keeps its messages. A live worker renews both.
	// The defaults suit the store: 4 s on SQLite, and 30 s on Azure, where the
	// blob managers need a lease of 15 to 60 s.
	LeaseDuration, LockDuration time.Duration
}

func (o WorkerOptions) withDefaults(id string, traits storage.Traits) (WorkerOptions, error) {
	o.ID, o.App, o.PartitionManager = cmp.Or(o.ID, id), cmp.Or(o.App, storage.DefaultApp), cmp.Or(o.PartitionManager, TableManager)
	p := problems{limit.CheckName("worker ID", o.ID), limit.CheckName("app name", o.App)}
	blobs := o.PartitionManager == BlobManager || o.PartitionManager == LegacyBlobManager
	p.addIf(!blobs && o.PartitionManager != TableManager,
		fmt.Sprintf("the partition manager is %.40q; use %s, %s or %s", o.PartitionManager, TableManager, BlobManager, LegacyBlobManager))
	p.addIf(blobs && o.LeaseDuration != 0 && o.LeaseDuration != traits.SeatTime(o.LeaseDuration),
		fmt.Sprintf("the lease duration is %v; on this store the %s manager needs %v to %v", o.LeaseDuration, o.PartitionManager, traits.MinSeat, traits.MaxSeat))
	p.checkCount("MaxActivities", o.MaxActivities)
	for _, name := range slices.Sorted(maps.Keys(o.ActivityLimits)) {
		p = append(p, limit.CheckName("name in the activity limits", name))
		p.addIf(o.ActivityLimits[name] < 1, fmt.Sprintf("the limit of activity %.60q is %d; use at least 1", name, o.ActivityLimits[name]))
	}
	p.checkCount("MaxEntities", o.MaxEntities)
	p.checkCount("MaxOrchestrations", o.MaxOrchestrations)
	p.checkDuration("the lease duration", o.LeaseDuration, 100*time.Millisecond)
	p.checkDuration("the lock duration", o.LockDuration, 100*time.Millisecond)
	p.addIf(o.LockDuration > traits.MaxDelay, fmt.Sprintf("the lock duration is %v; this store allows at most %v", o.LockDuration, traits.MaxDelay))

	o.MaxActivities = cmp.Or(o.MaxActivities, defaultActivities)
	o.MaxEntities = cmp.Or(o.MaxEntities, 128)
	o.MaxOrchestrations = cmp.Or(o.MaxOrchestrations, 128)
	o.CacheSize = max(cmp.Or(o.CacheSize, 4096), 0)
	o.LeaseDuration = cmp.Or(o.LeaseDuration, traits.LeaseDuration)
	o.LockDuration = cmp.Or(o.LockDuration, traits.LockDuration)
	return o, errors.Join(p...)
}

func defaultWorkerID() string {
	host, _ := os.Hostname() // the random part is enough without it
	return fmt.Sprintf("%.64s-%d-%s", cmp.Or(host, "worker"), os.Getpid(), ids.New()[:4])
}

// orZero returns what options points at, or the zero value for nil.
func orZero[T any](options *T) (v T) {
	if options != nil {
		v = *options
	}
	return v
}
