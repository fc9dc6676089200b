package taskhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/zap"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/logging"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Options configures [Open].
type Options struct {
	// Name tells apart the hubs of one store, without regard to case: a letter,
	// then 2 to 44 letters or digits. The default is "taskhub".
	Name string
	// Partitions is the number of control queues, from 1 to 64, and so the most
	// workers that can run orchestrations at once. Only [Move] can change it once the
	// hub is created. Zero accepts the hub's own count, and gives a new hub 4.
	Partitions int
	// MustExist makes Open fail with [ErrNoHub] rather than create anything.
	MustExist bool
	// Tracking keeps the instances in a store of your own. Every process that
	// opens the hub must then pass the same one.
	Tracking tracking.Store
	// Codec changes all that your code supplies on its way to and from the store; see [Encrypt]. What was stored
	// without it stays readable. From the first write on, the hub refuses a writer that has no codec.
	Codec Codec
	// LargePayloadBytes is the size past which a payload or message is
	// compressed and kept apart. The default suits the store, and is the most
	// that it allows: a larger value has no effect.
	LargePayloadBytes int
	// MaxPollInterval is the longest that an idle process takes to notice what
	// another process has done. The default suits the store: 250 ms on SQLite and PostgreSQL,
	// and 9 s on Azure, where each poll of each queue is a request that is billed. If hundreds of
	// callers wait in one process, the polls that only make up for a lost notice are further apart.
	MaxPollInterval time.Duration
	// Logger gets the logs of the hub and its workers. By default warnings and errors go
	// to [log/slog.Default]. For silence, pass [zap.NewNop].
	Logger *zap.Logger
	// TracerProvider gets their spans. The default is OpenTelemetry's global one.
	TracerProvider trace.TracerProvider
	// MeterProvider gets their metrics. The default is OpenTelemetry's global one.
	MeterProvider metric.MeterProvider

	_ growing
}

const defaultActivities = 128

// problems collects what is wrong with a set of options, so that all is reported at once.
type problems []error

// add ignores a nil error.
func (p *problems) add(err error) { *p = append(*p, err) }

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
	o.Name = cmp.Or(o.Name, storage.DefaultName)
	o.Logger = cmp.Or(o.Logger, logging.Default())
	if o.TracerProvider == nil {
		o.TracerProvider = otel.GetTracerProvider()
	}
	if o.MeterProvider == nil {
		o.MeterProvider = otel.GetMeterProvider()
	}
	var p problems
	p.add(limit.CheckHub(o.Name, o.Partitions))
	p.checkCount("LargePayloadBytes", o.LargePayloadBytes)
	p.checkDuration("MaxPollInterval", o.MaxPollInterval, time.Millisecond)
	return o, errors.Join(p...)
}

// check compares the options with what the hub was created with.
func (o Options) check(info storage.Info) error {
	switch {
	case o.Partitions != 0 && o.Partitions != info.Partitions:
		return fmt.Errorf("it has %d partitions, not the %d asked for; "+
			"leave the count unset, or move the hub to change it", info.Partitions, o.Partitions)
	case info.CustomTracking && o.Tracking == nil:
		return errors.New("it keeps its instances in a custom tracking store; " +
			"open it with that store in Options.Tracking")
	case !info.CustomTracking && o.Tracking != nil:
		return errors.New("it was created without a custom tracking store; " +
			"leave Options.Tracking unset, or use another hub name")
	}
	return nil
}

// applyTo attaches a custom tracking store and the codec, and overrides the traits that the options set.
func (o Options) applyTo(ctx context.Context, store *storage.Hub, log *zap.Logger) error {
	if o.Tracking != nil {
		store.Tracking = o.Tracking
		store.RowTimes = nil
	}
	traits := &store.Traits
	traits.MaxPollInterval = cmp.Or(o.MaxPollInterval, traits.MaxPollInterval)
	if err := attachCodec(ctx, store, o.Codec, log); err != nil {
		return err
	}
	if o.LargePayloadBytes > 0 {
		traits.PayloadBytes = min(traits.PayloadBytes, o.LargePayloadBytes)
		traits.MessageBytes = min(traits.MessageBytes, o.LargePayloadBytes)
	}
	return nil
}

// growing keeps a struct free to gain any field. A program can neither compare two structs that have such a field, nor
// leave out the names in a literal.
type growing [0]func()

// orZero returns what options points at, or the zero value for nil.
func orZero[T any](options *T) (v T) {
	if options != nil {
		v = *options
	}
	return v
}
