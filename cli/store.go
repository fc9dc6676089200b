package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/spf13/cobra"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/storage/azure"
	"github.com/taskhub-go/durable/storage/postgres"
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
	"github.com/taskhub-go/durable/tracking"
)

// These tell what kind of store --store names. Anything that looks like a connection string or a URL may hold a secret,
// so it must not become the name of a file.
var (
	connectionString = regexp.MustCompile(`(?i)(^|[;"'\s\x{FEFF}])` +
		`(UseDevelopmentStorage|DefaultEndpointsProtocol|AccountName|AccountKey|SharedAccessSignature|[a-z]+Endpoint)` +
		`\s*=`)
	storeURL        = regexp.MustCompile(`(?i)^\s*[a-z][a-z0-9+]+://|\.(blob|queue|table)\.core\.|[?&]sig=`)
	postgresAddress = regexp.MustCompile(`(?i)postgres(ql)?(\+\w+)?:/|(^|[;"'\s])(host|dbname|password|service)\s*=`)
	// withoutScheme matches an address such as user:password@host/database.
	withoutScheme = regexp.MustCompile(`^\s*[\w.-]{2,}:[^/].*@[\w.-]+(:\d+)?(/|$)`)
	anyURL        = regexp.MustCompile(`(?i)^\s*[a-z][a-z0-9+]+://`)
	httpURL       = regexp.MustCompile(`(?i)^\s*https?://`)
	fileURL       = regexp.MustCompile(`(?i)^\s*(sqlite3?|file)://`)
)

// These find secrets. The first group of each is the text that comes before the secret.
var (
	azureSecret     = regexp.MustCompile(`(?i)\b((?:AccountKey|SharedAccessSignature|sig)\s*=\s*)[^;&"\s]+`)
	passwordSetting = regexp.MustCompile(`(?i)(password\s*=\s*)(?:'[^']*'?|[^\s"]+)`)
	passwordInURL   = regexp.MustCompile(`(://[^:/@\s"]*:)\S*(@)`)
	// A quote that was cut short may end inside the password.
	passwordInCutURL = regexp.MustCompile(`("postgres(?:ql)?://[^:/@\s"]*:)[^@"]*(")`)
)

// redact hides the secrets in the text of an error, which may quote an argument that was meant for --store.
func redact(text string) string {
	secrets := []*regexp.Regexp{azureSecret, passwordSetting, passwordInURL, passwordInCutURL, encryptionKey}
	for _, secret := range secrets {
		text = secret.ReplaceAllString(text, "$1…$2")
	}
	return text
}

func (a *app) onSQLite() bool {
	return !postgresAddress.MatchString(a.store) && !connectionString.MatchString(a.store) &&
		!storeURL.MatchString(a.store)
}

// storage returns what --store names.
func (a *app) storage() (taskhub.Storage, error) {
	return a.storageAt("--store", a.store, a.listenStore)
}

// storageAt returns the store at the address that a flag has given. ListenAt may be empty.
func (a *app) storageAt(flag, address, listenAt string) (taskhub.Storage, error) {
	isPostgres := postgresAddress.MatchString(address)
	switch {
	case isPostgres && listenAt != "":
		return postgres.URL(address, postgres.ListenAt(listenAt)), nil
	case isPostgres:
		return postgres.URL(address), nil
	case listenAt != "":
		return taskhub.Storage{}, limit.Refuse("--listen-store is for a PostgreSQL store; leave it out")
	case connectionString.MatchString(address):
		return azure.ConnectionString(address, a.azure...), nil
	case withoutScheme.MatchString(address):
		refusal := flag + " looks like the address of a database; begin it with postgres://"
		return taskhub.Storage{}, limit.Refuse(refusal)
	case !storeURL.MatchString(address):
		return sqlite.File(address), nil
	case fileURL.MatchString(address):
		refusal := flag + " takes a SQLite file by its path, not by a URL; give one such as shop.db"
		return taskhub.Storage{}, limit.Refuse(refusal)
	case anyURL.MatchString(address) && !httpURL.MatchString(address):
		refusal := flag + " is a URL of no known store; begin it with postgres:// or https://"
		return taskhub.Storage{}, limit.Refuse(refusal)
	case strings.Contains(address, "?"): // The URL carries a signature, so it needs no credential.
		return azure.AccountURL(address, nil, a.azure...), nil
	}
	credential, err := a.credential()
	if err != nil {
		return taskhub.Storage{}, fmt.Errorf("sign in to Azure: %w", err)
	}
	return azure.AccountURL(address, credential, a.azure...), nil
}

func defaultCredential() (azcore.TokenCredential, error) {
	return azidentity.NewDefaultAzureCredential(nil)
}

// onHub returns a command's action that calls fn with the hub of the flags, which must exist.
func (a *app) onHub(fn func(ctx context.Context, hub *taskhub.Hub, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		return a.withExistingHub(ctx, func(hub *taskhub.Hub) error { return fn(ctx, hub, args) })
	}
}

// withExistingHub is withHub for a command that must create nothing.
func (a *app) withExistingHub(ctx context.Context, fn func(*taskhub.Hub) error) error {
	return a.withHub(ctx, taskhub.Options{MustExist: true}, fn)
}

// withHub opens the hub of the flags, calls fn, and closes the hub.
func (a *app) withHub(ctx context.Context, o taskhub.Options, fn func(*taskhub.Hub) error) error {
	return a.withServedHub(ctx, o, nil, fn)
}

// withServedHub is withHub for a command with a server. It gives the server's options their logger and metrics.
func (a *app) withServedHub(
	ctx context.Context, o taskhub.Options, served *server.Options, fn func(*taskhub.Hub) error,
) error {
	store, err := a.storage()
	if err != nil {
		return err
	}
	o.Codec, err = a.codec()
	if err != nil {
		return err
	}
	o.Name = a.hub
	o.Logger = a.log
	if served != nil {
		served.Logger = a.log
	}
	stopTelemetry, err := a.startTelemetry(ctx, &o, served)
	if err != nil {
		return err
	}
	defer stopTelemetry()
	o.Tracking, err = a.openTracking(ctx)
	if err != nil {
		return err
	}

	hub, err := taskhub.Open(ctx, store, &o)
	if errors.Is(err, taskhub.ErrNoHub) {
		return fmt.Errorf("%w; check --store and --hub, or create it with '%s hub create'", err, a.name)
	}
	if err != nil {
		return err
	}
	err = fn(hub)
	return errors.Join(err, hub.Close())
}

// openTracking returns nil unless the program has a custom tracking store.
func (a *app) openTracking(ctx context.Context) (tracking.Store, error) {
	if a.options.Tracking == nil {
		return nil, nil
	}
	store, err := a.options.Tracking(ctx, a.hub)
	if err != nil {
		return nil, fmt.Errorf("open the tracking store: %w", err)
	}
	return store, nil
}
