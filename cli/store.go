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
	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/taskhub"
)

var (
	fileURL  = regexp.MustCompile(`(?i)^\s*(sqlite3?|file)://`)
	storeURL = regexp.MustCompile(`(?i)^\s*[a-z][a-z0-9+]+://|\.(blob|queue|table)\.core\.|[?&]sig=`)
	// Anything like a connection string may hold a secret, so it must not become a file's name.
	connectionString = regexp.MustCompile(`(?i)(^|[;"'\s\x{FEFF}])(UseDevelopmentStorage|DefaultEndpointsProtocol|AccountName|AccountKey|SharedAccessSignature|[a-z]+Endpoint)\s*=`)
	secret           = regexp.MustCompile(`(?i)\b(AccountKey|SharedAccessSignature|sig)(\s*=\s*)[^;&"\s]+`)
)

// redact is for errors, which may quote an argument that was meant for --store.
func redact(text string) string { return secret.ReplaceAllString(text, "$1$2…") }

func (a *app) onAzure() bool {
	return connectionString.MatchString(a.store) || storeURL.MatchString(a.store)
}

// storage returns what --store names.
func (a *app) storage() (taskhub.Storage, error) {
	switch {
	case connectionString.MatchString(a.store):
		return azure.ConnectionString(a.store, a.azure...), nil
	case !storeURL.MatchString(a.store):
		return sqlite.File(a.store), nil
	case fileURL.MatchString(a.store):
		return taskhub.Storage{}, limit.Refuse("--store takes a SQLite file by its path, not by a URL; give one such as shop.db")
	case strings.Contains(a.store, "?"):
		return azure.AccountURL(a.store, nil, a.azure...), nil
	}
	credential, err := a.credential()
	if err != nil {
		return taskhub.Storage{}, fmt.Errorf("sign in to Azure: %w", err)
	}
	return azure.AccountURL(a.store, credential, a.azure...), nil
}

func defaultCredential() (azcore.TokenCredential, error) {
	return azidentity.NewDefaultAzureCredential(nil)
}

// withHub opens the hub of the flags for the length of fn.
func (a *app) withHub(ctx context.Context, o taskhub.Options, fn func(*taskhub.Hub) error) error {
	return a.withServedHub(ctx, o, nil, fn)
}

// withServedHub is withHub for a command with a server, whose options it completes.
func (a *app) withServedHub(ctx context.Context, o taskhub.Options, served *server.Options, fn func(*taskhub.Hub) error) error {
	store, err := a.storage()
	if err != nil {
		return err
	}
	o.Name, o.Logger = a.hub, a.log
	if served != nil {
		served.Logger = a.log
	}
	flush, err := a.instrument(ctx, &o, served)
	if err != nil {
		return err
	}
	defer flush()
	if a.options.Tracking != nil {
		o.Tracking, err = a.options.Tracking(ctx, a.hub)
		if err != nil {
			return fmt.Errorf("open the tracking store: %w", err)
		}
	}
	hub, err := taskhub.Open(ctx, store, &o)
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
