// Package azure keeps hubs in an Azure Storage account, for workers on any number of machines.
//
//	hub, err := taskhub.Open(ctx, azure.ConnectionString(s), nil)
//
// The layout is that of the Azure Storage provider of the Durable Task Framework, here called the framework, with
// additions that the framework ignores. So its clients and tools can read and drive a hub of ours, and we can read,
// query and purge its hubs. Its workers and ours must not run on one hub at the same time.
//
// The package owns a hub's queues, tables and containers, and the formats of what they hold. Azure has no transaction
// across tables and queues, so a hub commits in steps. No reader sees part of a change to a history, however large. A
// crash may leave a large change half copied, which the next reader finishes, or blobs that nothing points at, which
// go when their instance is purged. A hub that was half created does not exist yet, and one that was half deleted can
// be deleted again.
//
// No error or log line of this package holds a key or a signature.
//
// The package has been tested on the Azurite emulator and against recorded samples of the
// framework's data, and never on Azure itself.
package azure

import (
	"context"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/taskhub"
)

// traits has the framework's sizes. Its timings keep an idle worker with four partitions under 65 requests a minute.
var traits = storage.Traits{
	MessageBytes:    45 << 10,
	PayloadBytes:    3 * columnUnits,
	PayloadUnits:    columnUnits,
	ReceiveBatch:    32,
	PeekLimit:       32,
	ReceiptsChange:  true,
	BillsRequests:   true,
	MaxDelay:        7 * 24 * time.Hour,
	DelayStep:       time.Second,
	FenceDelay:      fenceCheckInterval + 10*time.Second, // The margin is for a request that is under way.
	MinTimedLease:   15 * time.Second,
	MaxTimedLease:   time.Minute,
	LeaseDuration:   30 * time.Second,
	LockDuration:    30 * time.Second,
	MaxPollInterval: 9 * time.Second,
}

// ConnectionString returns the account that a connection string names. The string
// holds an account key or a shared access signature, or is
// "UseDevelopmentStorage=true" for the emulator. A fault in it is reported by [taskhub.Open].
func ConnectionString(s string, options ...Option) taskhub.Storage {
	return newStore(func() (account, error) { return parseConnectionString(s) }, options)
}

// AccountURL returns the account at a URL such as https://NAME.blob.core.windows.net,
// signed in to with a credential such as one from package azidentity. The credential
// may be nil if the URL ends in a shared access signature.
func AccountURL(url string, credential azcore.TokenCredential, options ...Option) taskhub.Storage {
	return newStore(func() (account, error) { return parseAccountURL(url, credential) }, options)
}

// Option configures access to an account.
type Option struct{ apply func(*settings) }

type settings struct{ transport policy.Transporter }

// Transport sends every request through t, such as a [net/http.Client] with a
// proxy or certificates of your own. It should keep about 100 idle connections per host.
func Transport(t policy.Transporter) Option {
	return Option{func(s *settings) { s.transport = t }}
}

func newStore(parse func() (account, error), options []Option) taskhub.Storage {
	var s settings
	for _, o := range options {
		if o.apply != nil {
			o.apply(&s)
		}
	}
	store := storage.NewStore(func(ctx context.Context, spec storage.Spec) (*storage.Hub, error) {
		a, err := parse()
		if err != nil {
			return nil, err
		}
		return open(ctx, a, s, spec)
	})
	return storage.WithTraits(store, traits)
}
