package azure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/taskhub-go/durable/internal/storage"
)

// hub is one opening of a hub. Each part of a [storage.Hub] is a type that embeds it.
type hub struct {
	clients
	// ownTransport carries the requests, unless the user has given a transport.
	ownTransport *http.Client
	// name is in lower case, as queues and containers have it.
	name                           string
	history, instances, partitions table
	// largeContainer holds the large messages and payloads. Its URL, largeURL, ends in a slash.
	largeContainer *container.Client
	largeURL       string

	// The next three are set by discover. The identity is zero in a hub that the framework created.
	info                 storage.Info
	identity             identity
	lacksPartitionsTable bool

	// formatRaised says that a read of the leases has found the latest format version. Each write of a lease follows
	// such a read and is conditional on it, so none puts the earlier version back.
	formatRaised atomic.Bool
	// mayLackCopies says that such a read has found the identity without CopiesDelayed.
	mayLackCopies atomic.Bool
	// hasFolders is nil until it is known whether the account has a hierarchical namespace.
	hasFolders atomic.Pointer[bool]
	fenceCheck fenceCheck
	// ended holds the error of every call once the hub is closed, or known to be deleted.
	ended atomic.Pointer[error]
}

func open(ctx context.Context, a account, s settings, spec storage.Spec) (*storage.Hub, error) {
	h, err := newHub(a, s, spec)
	if err != nil {
		return nil, err
	}
	if err := h.discoverOrCreate(ctx, a, spec); err != nil {
		_ = h.Close()
		return nil, err
	}
	h.fenceCheck.isOn.Store(!spec.PastFence)
	return &storage.Hub{
		Info:           h.info,
		Location:       a.blob,
		Traits:         traits,
		MayLackCopies:  !h.identity.CopiesDelayed,
		EnvelopeFormat: envelopeFormat{},
		Queues:         queues{h},
		Leases:         leases{h},
		TimedLeases:    timedLeases{h, newLeaseCache()},
		Blobs:          blobs{h},
		Folders:        folders{h},
		Board:          board{h},
		Fences:         fences{h},
		Format:         format{h},
		Tracking:       trackingStore{h},
		RowTimes:       trackingStore{h},
		Delete:         h.delete,
		Close:          h.Close,
	}, nil
}

// newHub makes the clients, and no request.
func newHub(a account, s settings, spec storage.Spec) (*hub, error) {
	h := &hub{name: strings.ToLower(spec.Name), ownTransport: newTransport()}
	h.fenceCheck.pastFence = spec.PastFence
	transport := s.transport
	if transport == nil {
		transport = h.ownTransport
	}
	var err error
	h.clients, err = newClients(a, newClientOptions(transport, h.refuseIfUnusable, spec.Telemetry))
	if err != nil {
		return nil, err
	}
	h.fenceCheck.untilClosed, h.fenceCheck.end = context.WithCancel(context.Background())
	h.history = table{h.tableService.NewClient(spec.Name + "History")}
	h.instances = table{h.tableService.NewClient(spec.Name + "Instances")}
	h.partitions = table{h.tableService.NewClient(spec.Name + "Partitions")}
	h.largeContainer = h.container(largeMessages)
	h.largeURL = a.blob + "/" + h.name + largeMessages + "/"
	return h, nil
}

func (h *hub) Close() error {
	h.ended.Store(&storage.ErrClosed)
	h.fenceCheck.end()
	h.ownTransport.CloseIdleConnections()
	return nil
}

// markDeleted makes every later call fail. A hub that is closed keeps that error.
func (h *hub) markDeleted() { h.ended.CompareAndSwap(nil, &storage.ErrNoHub) }

func (h *hub) refuseIfUnusable(req *policy.Request) (*http.Response, error) {
	if err := h.ended.Load(); err != nil {
		return nil, *err
	}
	if err := h.checkFenceIfDue(req.Raw().Context()); err != nil {
		return nil, err
	}
	return req.Next()
}

func (h *hub) discoverOrCreate(ctx context.Context, a account, spec storage.Spec) error {
	err := h.probe(ctx, a, spec)
	if !errors.Is(err, storage.ErrNoHub) || !spec.Create {
		return err
	}
	if err := h.create(ctx, spec); err != nil {
		return err
	}
	return h.discover(ctx, spec.Name)
}

// openTimeout bounds the first requests, so that a wrong address fails soon.
const openTimeout = 8 * time.Second

// probe discovers the hub, and gives a clear and early error if the account cannot be used.
func (h *hub) probe(ctx context.Context, a account, spec storage.Spec) error {
	if a.credential != nil {
		// Signing in may take longer than openTimeout, and its own error says best why it failed.
		scope := policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}}
		if _, err := a.credential.GetToken(ctx, scope); err != nil {
			return fmt.Errorf("sign in to %s: %w", a.blob, err)
		}
	}

	bounded, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	endpoint, err := h.tryServices(bounded, a, spec)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return fmt.Errorf("%s did not answer within %v; check the address and the network", endpoint, openTimeout)
	}
	r, refused := errors.AsType[*refusal](err)
	if refused && r.status == http.StatusBadRequest && r.code != "InvalidHeaderValue" {
		return fmt.Errorf("%w; check that %s is the right service, and on an emulator ends in the account's name",
			err, endpoint)
	}
	return err
}

// tryServices discovers the hub through the table service. If the hub is opened for more than reading, it also makes
// one request to each of the other services. It returns the endpoint that it asked last.
func (h *hub) tryServices(ctx context.Context, a account, spec storage.Spec) (endpoint string, _ error) {
	err := h.discover(ctx, spec.Name)
	if err != nil || !spec.Create {
		return a.table, err
	}
	_, err = queues{h}.Count(ctx, storage.WorkItems)
	if err != nil && !errors.Is(err, storage.ErrNoHub) {
		return a.queue, err
	}
	_, _, err = blobs{h}.List(ctx, "", "", 1)
	return a.blob, err
}
