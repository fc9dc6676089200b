package azure

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue"
	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// What follows the hub's name in those of its containers.
const (
	largeMessages = "-largemessages"
	blobLeases    = "-leases"
	appLease      = "-applease"
)

// deletionWait bounds the wait for the name of a deleted hub, which takes 40 s or more to come free.
const deletionWait = 5 * time.Minute

func (h *hub) container(suffix string) *container.Client {
	return h.blobService.NewContainerClient(h.name + suffix)
}

func (h *hub) queueName(q storage.Queue) string { return h.name + "-" + q.String() }

// create makes the hub's resources. The partitions' rows come last and together,
// so a hub exists only once it is whole, and of racing creators one decides what it is.
func (h *hub) create(ctx context.Context, spec storage.Spec) error {
	steps := []func(context.Context) error{h.history.create, h.instances.create, h.createAppLease}
	for q := storage.WorkItems; int(q) < spec.Partitions; q++ {
		steps = append(steps, func(ctx context.Context) error {
			_, err := h.queueService.CreateQueue(ctx, h.queueName(q), nil)
			return allow(err, "QueueAlreadyExists")
		})
	}
	warn := sync.OnceFunc(func() { spec.Log.Warn("an earlier hub of this name is still being deleted; waiting for that") })
	id := identity{Format: format, ID: ids.New(), Name: spec.Name, CreatedAt: spec.CreatedAt, CustomTracking: spec.CustomTracking}
	err := each(ctx, steps, func(ctx context.Context, _ int, step func(context.Context) error) error {
		return onceFree(ctx, warn, step)
	})
	if err == nil {
		err = onceFree(ctx, warn, func(ctx context.Context) error { return h.createPartitions(ctx, spec.Partitions, id) })
	}
	if errors.Is(err, storage.ErrNoHub) {
		return errors.New("its tables went missing as they were created; try again, and on Azurite spell its name in the case that it first had")
	} else if err != nil {
		return fmt.Errorf("create its queues, tables and containers: %w", err)
	}
	return nil
}

// onceFree repeats a step while the name that it needs is still being deleted.
func onceFree(ctx context.Context, warn func(), step func(context.Context) error) error {
	for pauses, began := poll.Backoff(time.Second, 5*time.Second), time.Now(); ; {
		err := step(ctx)
		if r, ok := errors.AsType[*refusal](err); !ok || !r.beingDeleted() {
			return err
		} else if time.Since(began) > deletionWait {
			return fmt.Errorf("%s is still deleting the last hub of this name; try again later, or use another name", r.host)
		}
		warn()
		if err := poll.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
	}
}

func (t table) create(ctx context.Context) error {
	_, err := t.client.CreateTable(ctx, nil)
	return allow(err, "TableAlreadyExists")
}

func (t table) drop(ctx context.Context) error {
	_, err := t.client.Delete(ctx, nil)
	return allow(err, "TableNotFound", "ResourceNotFound", "TableBeingDeleted")
}

func createContainer(ctx context.Context, c *container.Client) error {
	_, err := c.Create(ctx, nil)
	return allow(err, "ContainerAlreadyExists")
}

func createBlob(ctx context.Context, b *blockblob.Client, data []byte) error {
	_, err := b.Upload(ctx, reader(data), ifAbsent)
	return allow(err, "BlobAlreadyExists", "ConditionNotMet")
}

func (h *hub) createAppLease(ctx context.Context) error {
	if err := createContainer(ctx, h.container(appLease)); err != nil {
		return err
	}
	return createBlob(ctx, h.appBlob(), []byte("{}"))
}

// createPartitions succeeds too if another has done it.
func (h *hub) createPartitions(ctx context.Context, count int, id identity) error {
	if err := h.partitions.create(ctx); err != nil {
		return err
	}
	writes := make([]write, count)
	for p := range writes {
		writes[p] = write{Action: aztables.TransactionTypeAdd, Row: h.leaseRow(storage.Lease{Partition: p}, id)}
	}
	if _, err := h.partitions.transact(ctx, writes); !errors.Is(asConflict(err), tracking.ErrConflict) {
		return err
	}
	return nil
}

// delete removes last what makes the hub exist, so that it can be repeated if it is cut off.
func (h *hub) delete(ctx context.Context) error {
	dropContainer := func(suffix string) func(context.Context) error {
		return func(ctx context.Context) error { return h.dropContainer(ctx, suffix) }
	}
	for _, step := range []func(context.Context) error{
		h.dropQueues, h.history.drop, h.instances.drop,
		dropContainer(largeMessages), dropContainer(appLease), dropContainer(blobLeases), h.partitions.drop,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	h.ended.CompareAndSwap(nil, &storage.ErrNoHub)
	return nil
}

// dropContainer breaks a lease that is in the way, as often as a worker takes it again.
func (h *hub) dropContainer(ctx context.Context, suffix string) error {
	for {
		_, err := h.container(suffix).Delete(ctx, nil)
		if err = allow(err, "ContainerNotFound", "ContainerBeingDeleted"); !hasCode(err, "LeaseIdMissing") {
			return err
		}
		holder, _ := lease.NewContainerClient(h.container(suffix), nil) // a break needs no ID
		_, err = holder.BreakLease(ctx, &lease.ContainerBreakOptions{BreakPeriod: new(int32(0))})
		if err = allow(err, "LeaseNotPresentWithLeaseOperation", "ContainerNotFound"); err != nil {
			return err
		}
	}
}

// dropQueues lists the control queues, since a creator that lost a race may have made more than the hub uses.
func (h *hub) dropQueues(ctx context.Context) error {
	names := []string{h.queueName(storage.WorkItems)}
	prefix := h.name + "-control-"
	for pager := h.queueService.NewListQueuesPager(&azqueue.ListQueuesOptions{Prefix: &prefix}); pager.More(); {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return explain(err)
		}
		for _, q := range page.Queues {
			if number := strings.TrimPrefix(*q.Name, prefix); len(number) == 2 && strings.Trim(number, "0123456789") == "" {
				names = append(names, *q.Name)
			}
		}
	}
	return each(ctx, names, func(ctx context.Context, _ int, name string) error {
		_, err := h.queueService.DeleteQueue(ctx, name, nil)
		return allow(err, "QueueNotFound", "QueueBeingDeleted")
	})
}

// allow explains an error of the SDK, and drops it if it has one of these codes.
func allow(err error, codes ...string) error {
	if err = explain(err); hasCode(err, codes...) {
		return nil
	}
	return err
}

// parallelCalls bounds the requests that one call of ours has in flight.
const parallelCalls = 16

// each calls fn for the items side by side, and after an error starts no more.
func each[T any](ctx context.Context, items []T, fn func(context.Context, int, T) error) error {
	if len(items) == 1 {
		return fn(ctx, 0, items[0])
	}
	// Those in flight keep the outer context: cutting one short would leave its outcome unknown.
	group, healthy := errgroup.WithContext(context.WithoutCancel(ctx))
	group.SetLimit(parallelCalls)
	for i := 0; i < len(items) && healthy.Err() == nil; i++ {
		group.Go(func() error { return fn(ctx, i, items[i]) })
	}
	return group.Wait()
}
