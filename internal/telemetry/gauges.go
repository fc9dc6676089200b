package telemetry

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
)

// Gauges show what is in the store, so they fail or hang when the store does. OpenTelemetry's periodic reader exports
// nothing after a callback has returned an error or has used up the export's time, and Prometheus gives up on a slow
// scrape. So the store is read on other goroutines, and the one callback waits only briefly and never fails.

// patience is how long after the start of a read a collection still waits for it.
const patience = 2 * time.Second

// Source reads some of a hub's gauges from the store.
type Source struct {
	// Name labels the source in the gauge that says whether it is failing.
	Name string
	// Timeout bounds one read.
	Timeout time.Duration
	// Read adds its figures to the reading. It is never called while an earlier call is running.
	Read func(context.Context, *Reading) error
}

// gauges are the instruments that sources fill.
type gauges struct {
	backlog, inProgress      metric.Int64ObservableGauge
	age                      metric.Float64ObservableGauge
	limitInUse, limitWaiting metric.Int64ObservableGauge
	stalled, deadLetters     metric.Int64ObservableGauge
	failing                  metric.Int64ObservableGauge
}

func newGauges(build *instruments) gauges {
	return gauges{
		backlog:      build.gauge("queue.backlog", "Messages that are due and not taken."),
		inProgress:   build.gauge("queue.in_progress", "Messages that workers have taken."),
		age:          build.secondsGauge("queue.oldest", "How long the oldest of the backlog has been due."),
		limitInUse:   build.gauge("limit.in_use", "Places that are held under a limit, over all its keys."),
		limitWaiting: build.gauge("limit.waiting", "Calls and instances that wait under a limit, over all its keys."),
		stalled:      build.gauge("instance.stalled", "Instances that cannot advance."),
		deadLetters:  build.gauge("dead_letter.stored", "Dead letters that wait for a retry or a drop."),
		failing:      build.gauge("gauge.failing", "1 while a source of gauges cannot be read from the store."),
	}
}

func (g gauges) all() []metric.Observable {
	return []metric.Observable{
		g.backlog, g.inProgress, g.age, g.limitInUse, g.limitWaiting, g.stalled, g.deadLetters, g.failing,
	}
}

// Reading holds the figures of one read of a source, until collections report them.
type Reading struct {
	recorder     *Recorder
	observations []func(metric.Observer)
}

// Queue adds the state of one queue.
func (r *Reading) Queue(name string, backlog, inProgress int, oldest time.Duration) {
	g := r.recorder.gauges
	labels := metric.WithAttributes(r.recorder.hub, attribute.String("queue", name))
	r.add(g.backlog, backlog, labels)
	r.add(g.inProgress, inProgress, labels)
	observeAge := func(o metric.Observer) { o.ObserveFloat64(g.age, oldest.Seconds(), labels) }
	r.observations = append(r.observations, observeAge)
}

// Limit adds the use of one limit.
func (r *Reading) Limit(name string, inUse, waiting int) {
	labels := metric.WithAttributes(r.recorder.hub, attribute.String("limit", name))
	r.add(r.recorder.gauges.limitInUse, inUse, labels)
	r.add(r.recorder.gauges.limitWaiting, waiting, labels)
}

// Stalled adds the number of stalled instances.
func (r *Reading) Stalled(count int) {
	r.add(r.recorder.gauges.stalled, count, metric.WithAttributes(r.recorder.hub))
}

// DeadLetters adds the number of dead letters.
func (r *Reading) DeadLetters(count int) {
	r.add(r.recorder.gauges.deadLetters, count, metric.WithAttributes(r.recorder.hub))
}

func (r *Reading) add(gauge metric.Int64Observable, value int, labels metric.ObserveOption) {
	r.observations = append(r.observations, func(o metric.Observer) { o.ObserveInt64(gauge, int64(value), labels) })
}

// ObserveGauges has each collection of metrics read the sources, until stop is called. Stop waits for their reads.
func (r *Recorder) ObserveGauges(log *zap.Logger, sources ...Source) (stop func() error, _ error) {
	lifetime, cancel := context.WithCancel(noCall)
	var readers []*sourceReader
	for _, source := range sources {
		readers = append(readers, &sourceReader{source: source, recorder: r, log: log})
	}
	observe := func(ctx context.Context, o metric.Observer) error {
		var reads []*sourceRead
		for _, reader := range readers {
			reads = append(reads, reader.startOrJoin(lifetime))
		}
		awaitBriefly(ctx, reads)
		for _, reader := range readers {
			reader.report(o)
		}
		return nil
	}
	registration, err := r.meter.RegisterCallback(observe, r.gauges.all()...)
	if err != nil {
		cancel()
		return nil, err
	}
	return func() error {
		cancel()
		err := registration.Unregister()
		for _, reader := range readers {
			reader.goroutines.Wait()
		}
		return err
	}, nil
}

// awaitBriefly waits until each read has ended or has outlasted the patience. It leaves half of ctx's time for the
// export.
func awaitBriefly(ctx context.Context, reads []*sourceRead) {
	if deadline, hasDeadline := ctx.Deadline(); hasDeadline {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	for _, read := range reads {
		select {
		case <-read.ended:
		case <-time.After(patience - time.Since(read.began)):
		case <-ctx.Done():
		}
	}
}

// sourceReader runs the reads of one source, one at a time, and keeps the outcome of the last.
type sourceReader struct {
	source     Source
	recorder   *Recorder
	log        *zap.Logger
	goroutines sync.WaitGroup

	mu sync.Mutex
	// running is nil between reads.
	running *sourceRead
	// last is empty until a read has succeeded, and while the source is failing.
	last      Reading
	isFailing bool
}

// sourceRead is one call of a source's Read.
type sourceRead struct {
	began time.Time
	ended chan struct{}
}

// startOrJoin starts a read unless one is running, so that collections cannot pile reads onto a slow store.
func (s *sourceReader) startOrJoin(lifetime context.Context) *sourceRead {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running == nil {
		read := &sourceRead{began: time.Now(), ended: make(chan struct{})}
		s.running = read
		s.goroutines.Go(func() {
			defer close(read.ended)
			s.read(lifetime)
		})
	}
	return s.running
}

func (s *sourceReader) read(lifetime context.Context) {
	ctx, cancel := context.WithTimeout(lifetime, s.source.Timeout)
	defer cancel()
	reading := Reading{recorder: s.recorder}
	err := s.source.Read(ctx, &reading)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = nil
	switch {
	case lifetime.Err() != nil:
		// The hub is closing, which is no failure of the store.
	case err != nil:
		s.fail(err)
	default:
		s.last = reading
		s.isFailing = false
	}
}

// fail drops the last reading, so that an old figure never passes for a current one. The caller holds s.mu.
func (s *sourceReader) fail(cause error) {
	if !s.isFailing {
		s.log.Warn("cannot read some gauges; the metrics go without them until the store answers",
			zap.String("source", s.source.Name), zap.Error(cause))
	}
	s.last = Reading{}
	s.isFailing = true
}

var errReadHangs = errors.New("the read has not returned after its timeout")

// report gives a collection the last reading, and says whether the source is failing.
func (s *sourceReader) report(o metric.Observer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil && time.Since(s.running.began) > s.source.Timeout {
		s.fail(errReadHangs)
	}
	for _, observe := range s.last.observations {
		observe(o)
	}
	var failing int64
	if s.isFailing {
		failing = 1
	}
	labels := metric.WithAttributes(s.recorder.hub, attribute.String("source", s.source.Name))
	o.ObserveInt64(s.recorder.gauges.failing, failing, labels)
}
