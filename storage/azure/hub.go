package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/taskhub-go/durable/internal/storage"
)

// format is the version of our additions to the layout.
const format = 1

// identity is what a hub of ours records of itself, on every partition's row.
//
//json:label azure/identity
type identity struct {
	Format         int       `json:"format"`
	ID             string    `json:"id"` // new each time that the hub is created
	Name           string    `json:"name"`
	CreatedAt      time.Time `json:"createdAt"`
	CustomTracking bool      `json:"customTracking,omitzero"`
}

// hub is one opening of a hub.
type hub struct {
	clients
	own                            *http.Client // the transport, unless the user has given one
	name                           string       // in lower case, as queues and containers have it
	history, instances, partitions table
	largeContainer                 *container.Client
	largeURL                       string

	// These are set by discover.
	info     storage.Info
	identity identity // zero in a hub that the framework created
	// tableless says that the hub was found without a partitions table.
	tableless bool

	// ended holds the error of every call once the hub is closed, or known to be deleted.
	ended atomic.Pointer[error]
}

// openTimeout bounds the first request, so that a wrong address fails soon.
const openTimeout = 8 * time.Second

func open(ctx context.Context, a account, s settings, spec storage.Spec) (_ *storage.Hub, err error) {
	h := &hub{name: strings.ToLower(spec.Name), own: newTransport()}
	defer func() {
		if err != nil {
			_ = h.Close()
		}
	}()
	h.clients, err = connect(a, cmp.Or(s.transport, policy.Transporter(h.own)), policyFunc(h.gate), spec.Telemetry)
	if err != nil {
		return nil, err
	}
	h.history, h.instances = table{h.tableService.NewClient(spec.Name + "History")}, table{h.tableService.NewClient(spec.Name + "Instances")}
	h.partitions = table{h.tableService.NewClient(spec.Name + "Partitions")}
	h.largeContainer, h.largeURL = h.container(largeMessages), a.blob+"/"+h.name+largeMessages+"/"

	if err = h.probe(ctx, a, spec); errors.Is(err, storage.ErrNoHub) && spec.Create {
		if err = h.create(ctx, spec); err == nil {
			err = h.discover(ctx, spec.Name)
		}
	}
	if err != nil {
		return nil, err
	}
	return &storage.Hub{
		Info: h.info, Location: a.blob, Traits: traits, EnvelopeFormat: envelopeFormat{},
		Queues: queues{h}, Leases: leases{h}, TimedLeases: timedLeases{h, new(sync.Map)}, Blobs: blobs{h}, Board: board{h}, Tracking: trackingStore{h},
		Delete: h.delete, Close: h.Close,
	}, nil
}

func (h *hub) Close() error {
	h.ended.Store(&storage.ErrClosed)
	h.own.CloseIdleConnections()
	return nil
}

func (h *hub) gate(req *policy.Request) (*http.Response, error) {
	if err := h.ended.Load(); err != nil {
		return nil, *err
	}
	return req.Next()
}

// probe is discover, with a clear and early error if the account cannot be used.
func (h *hub) probe(ctx context.Context, a account, spec storage.Spec) error {
	if a.credential != nil {
		// Signing in may take longer than a request should, and its error says why it failed.
		scope := policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}}
		if _, err := a.credential.GetToken(ctx, scope); err != nil {
			return fmt.Errorf("sign in to %s: %w", a.blob, err)
		}
	}
	soon, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	asked, err := a.table, h.discover(soon, spec.Name)
	if err == nil && spec.Create { // it is for more than reading
		asked = a.queue
		if _, err = (queues{h}).Count(soon, storage.WorkItems); err == nil || errors.Is(err, storage.ErrNoHub) {
			asked = a.blob
			_, _, err = blobs{h}.List(soon, "", "", 1)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return fmt.Errorf("%s did not answer within %v; check the address and the network", asked, openTimeout)
	} else if r, ok := errors.AsType[*refusal](err); ok && r.status == http.StatusBadRequest && r.code != "InvalidHeaderValue" {
		return fmt.Errorf("%w; check that %s is the right service, and on an emulator ends in the account's name", err, asked)
	}
	return err
}

// discover reads what the hub is: from the partitions table, or else from the blob
// that the framework's blob-lease managers write in its place.
func (h *hub) discover(ctx context.Context, name string) error {
	rows, err := h.partitionRows(ctx)
	h.tableless = errors.Is(err, storage.ErrNoHub)
	if h.tableless {
		h.info, err = h.readInfoBlob(ctx)
		return err
	} else if err != nil {
		return err
	}
	h.identity, err = identityOf(rows)
	if err != nil {
		return err
	}
	h.info = storage.Info{
		Name: cmp.Or(h.identity.Name, name), Partitions: len(rows),
		CustomTracking: h.identity.CustomTracking, CreatedAt: h.identity.CreatedAt,
	}
	return nil
}

func (h *hub) partitionRows(ctx context.Context) ([]tableRow, error) {
	rows, err := h.partitions.all(ctx, query{})
	if err == nil && len(rows) == 0 {
		err = storage.ErrNoHub // its creator has not finished
	}
	return rows, err
}

func identityOf(rows []tableRow) (id identity, err error) {
	for _, row := range rows {
		if !row.has(extraColumn) {
			continue
		}
		if json.Unmarshal([]byte(row.text(extraColumn)), &id) != nil || id.Format > format {
			return id, fmt.Errorf("the hub is not of format %d or earlier; open it with the newer release that wrote it", format)
		}
		break
	}
	return id, nil
}

const infoBlob = "taskhub.json"

// hubBlob is the content of infoBlob.
//
//json:label azure/hub-blob
type hubBlob struct {
	TaskHubName, CreatedAt string
	PartitionCount         int
}

func (h *hub) readInfoBlob(ctx context.Context) (storage.Info, error) {
	data, err := download(ctx, h.container(blobLeases), infoBlob)
	if errors.Is(err, storage.ErrNoBlob) {
		return storage.Info{}, storage.ErrNoHub
	} else if err != nil {
		return storage.Info{}, err
	}
	var stored hubBlob
	if json.Unmarshal(data, &stored) != nil || stored.PartitionCount < 1 || stored.PartitionCount >= transactionWrites {
		return storage.Info{}, fmt.Errorf("blob taskhub.json in container %s gives no partition count; repair it", h.name+blobLeases)
	}
	created, _ := parseTime(stored.CreatedAt)
	return storage.Info{Name: cmp.Or(stored.TaskHubName, h.name), Partitions: stored.PartitionCount, CreatedAt: created}, nil
}
