package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
)

// What looks like a URL or a connection string may hold a secret, so it must not become a file's name.
var remoteStore = regexp.MustCompile(`(?i)^[a-z][a-z0-9+]+://|(^|;)\s*(UseDevelopmentStorage|DefaultEndpointsProtocol|AccountName|AccountKey|SharedAccessSignature|[a-z]+Endpoint)=`)

// withHub opens the hub of the flags for the length of fn.
func (a *app) withHub(ctx context.Context, o taskhub.Options, fn func(*taskhub.Hub) error) (err error) {
	if remoteStore.MatchString(a.store) {
		return limit.Refuse("--store looks like a URL or a connection string; give the path of a SQLite file")
	}
	if o.Name = a.hub; o.Logger == nil {
		o.Logger = a.logger(zapcore.WarnLevel)
	}
	if a.options.Tracking != nil {
		if o.Tracking, err = a.options.Tracking(ctx, a.hub); err != nil {
			return fmt.Errorf("open the tracking store: %w", err)
		}
	}
	hub, err := taskhub.Open(ctx, sqlite.File(a.store), &o)
	if errors.Is(err, taskhub.ErrNoHub) {
		return fmt.Errorf("%w; check --store and --hub, or create it with '%s hub create'", err, a.name)
	} else if err != nil {
		return err
	}
	return errors.Join(fn(hub), hub.Close())
}

// onHub makes a command's action of one that needs the hub to exist, and so creates nothing.
func (a *app) onHub(fn func(ctx context.Context, hub *taskhub.Hub, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		return a.withHub(cmd.Context(), taskhub.Options{MustExist: true}, func(hub *taskhub.Hub) error {
			return fn(cmd.Context(), hub, args)
		})
	}
}

func (a *app) logger(level zapcore.Level) *zap.Logger {
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime, config.EncodeDuration = zapcore.RFC3339TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(config)
	if !a.json {
		config.EncodeLevel, config.ConsoleSeparator, config.NameKey = zapcore.CapitalLevelEncoder, " ", ""
		encoder = zapcore.NewConsoleEncoder(config)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(a.stderr)), level))
}
