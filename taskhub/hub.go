package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/largemessage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/follow"
	"github.com/taskhub-go/durable/tracking"
	"github.com/taskhub-go/durable/worker"
)

// Storage is a place where hubs are kept. Get one from a package under storage,
// such as sqlite.File, postgres.URL or azure.ConnectionString. It has no fields or methods.
type Storage = storage.Store

// closeDrain is how long Close lets running activities finish.
const closeDrain = 5 * time.Second

// Hub is an open hub. It is safe for concurrent use.
type Hub struct {
	hubEngine
	store     *storage.Hub
	queues    *queue.Client
	large     *largemessage.Store
	instances *commit.Store
	log       *zap.Logger
	watchers  watchers
	followers *follow.Followers
	notices   notices
	slots     slotPool
	// usualTimes stays empty unless the store bills its requests.
	usualTimes usualTimes
	// workerID is the default ID of the hub's workers.
	workerID string

	mu sync.Mutex
	// workers is nil once the hub is closing.
	workers map[string]*Worker

	closed chan struct{}
	close  func() error
}

// hubEngine lets package server reach the engine, and hides it from users.
type hubEngine = inside.Box[*commit.Store]

// Open opens a hub, and creates it if it does not exist. Many processes may do
// so at once. The context bounds this call only.
func Open(ctx context.Context, s Storage, options *Options) (*Hub, error) {
	o, err := orZero(options).withDefaults()
	if err != nil {
		return nil, fmt.Errorf("open hub: %w", err)
	}
	h, err := open(ctx, s, o)
	if err != nil {
		return nil, fmt.Errorf("open hub %s: %w", o.Name, err)
	}
	return h, nil
}

func open(ctx context.Context, s Storage, o Options) (*Hub, error) {
	log := o.Logger.With(zap.String("hub", o.Name))
	recorder, err := telemetry.New(o.Name, o.TracerProvider, o.MeterProvider)
	if err != nil {
		return nil, fmt.Errorf("set up its metrics: %w", err)
	}
	info := storage.Info{
		Name:           o.Name,
		Partitions:     cmp.Or(o.Partitions, storage.DefaultPartitions),
		CustomTracking: o.Tracking != nil,
		CreatedAt:      ids.Now(),
	}
	store, err := storage.Open(ctx, s, storage.Spec{Info: info, Create: !o.MustExist, Log: log, Telemetry: recorder})
	if err != nil {
		return nil, err
	}
	if err := o.check(store.Info); err != nil {
		return nil, errors.Join(err, store.Close())
	}
	if err := o.applyTo(ctx, store, log); err != nil {
		return nil, errors.Join(err, store.Close())
	}

	h := newHub(store, log)
	stopObserving, err := recorder.ObserveGauges(log, h.gaugeSources()...)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("set up its metrics: %w", err), store.Close())
	}
	h.close = sync.OnceValue(func() error {
		h.stopWorkers()
		h.notices.close()
		h.followers.Close()
		observeErr := stopObserving()
		close(h.closed)
		return errors.Join(observeErr, store.Close())
	})
	return h, nil
}

func newHub(store *storage.Hub, log *zap.Logger) *Hub {
	h := &Hub{
		store:    store,
		log:      log,
		slots:    make(slotPool, bulkSlots),
		workerID: defaultWorkerID(),
		workers:  map[string]*Worker{},
		closed:   make(chan struct{}),
	}
	h.notices.hub = h
	h.wireEngine()
	return h
}

// wireEngine connects the parts of the engine to h.store.
func (h *Hub) wireEngine() {
	h.large = largemessage.New(h.store)
	h.queues = queue.NewClient(h.store, h.large, h.log)
	h.instances = commit.NewStore(h.queues, h.large, h.observe)
	h.followers = follow.New(h.instances)
	*inside.Of(&h.hubEngine) = h.instances
}

// Name returns the hub's name.
func (h *Hub) Name() string { return h.store.Name }

// Close stops the workers started on h and frees its resources. Running
// activities get five seconds to finish, and are then handed back to run again;
// for a longer drain, call [Worker.Stop] first. Closing twice does no harm.
func (h *Hub) Close() error { return h.close() }

func (h *Hub) stopWorkers() {
	h.mu.Lock()
	workers := h.workers
	h.workers = nil
	h.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), closeDrain)
	defer cancel()
	var wg sync.WaitGroup
	for _, w := range workers {
		wg.Go(func() { _ = w.Stop(ctx) }) // Stop fails only to say that work was handed back.
	}
	wg.Wait()
}

// observe passes on what this process has done to an instance.
func (h *Hub) observe(in tracking.Instance, news commit.News) {
	awaitedHere := h.watchers.notify(in)
	// An instance seldom has waiting clients in two processes, and those elsewhere still poll a young one often.
	isLeftToPolls := awaitedHere && in.UpdatedAt.Sub(in.CreatedAt) < h.store.Traits.MaxPollInterval
	mayBeAwaitedElsewhere := in.Status.Finished() && !isLeftToPolls && !ids.IsEntity(in.ID)
	if h.store.Notifier != nil && (mayBeAwaitedElsewhere || news.ConcernsReaders) {
		h.store.Notifier.NotifyInstance(storage.DigestOf(in.ID))
	}
	if in.Status.Finished() || news.ConcernsReaders {
		h.followers.Notify(storage.DigestOf(in.ID), news.Documents)
	}
	if in.CancelRequested || in.Status == history.Terminated {
		h.eachWorker(func(w *worker.Worker) { w.Observe(in) })
	}
}

func (h *Hub) eachWorker(do func(*worker.Worker)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, w := range h.workers {
		do(w.engine())
	}
}

// usable fails once the hub is closed. A custom tracking store would not notice that itself.
func (h *Hub) usable() error {
	select {
	case <-h.closed:
		return ErrClosed
	default:
		return nil
	}
}

// DeleteOptions configures [Hub.Delete]. It has no fields yet.
type DeleteOptions struct{ _ growing }

// Delete removes the hub with all its instances, live ones too, and closes h.
// Workers in other processes stop with [ErrNoHub]. A custom tracking store is left as it is.
func (h *Hub) Delete(ctx context.Context, _ *DeleteOptions) error {
	if err := h.store.Delete(ctx); err != nil {
		return fmt.Errorf("delete hub %s: %w", h.store.Name, err)
	}
	return h.Close()
}
