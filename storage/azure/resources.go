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

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/poll"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// A container's name is the hub's, followed by one of these.
const (
	largeMessages = "-largemessages"
	blobLeases    = "-leases"
	appLease      = "-applease"
)

func (h *hub) container(suffix string) *container.Client {
	return h.blobService.NewContainerClient(h.name + suffix)
}

func (h *hub) queueName(q storage.Queue) string {
	if q.Name != "" {
		return h.namedQueueName(q)
	}
	return h.name + "-" + q.String()
}

func (h *hub) create(ctx context.Context, spec storage.Spec) error {
	err := h.createResources(ctx, spec)
	if errors.Is(err, storage.ErrNoHub) {
		return errors.New("its tables went missing as they were created; " +
			"try again, and on Azurite spell its name in the case that it first had")
	}
	if err != nil {
		return fmt.Errorf("create its queues, tables and containers: %w", err)
	}
	return nil
}

// createResources writes the partitions' rows last and together. So a hub exists only once it is whole, and of racing
// creators one decides what it is.
func (h *hub) createResources(ctx context.Context, spec storage.Spec) error {
	steps := []func(context.Context) error{h.history.create, h.instances.create, h.createAppLease}
	for _, q := range spec.FixedQueues() {
		steps = append(steps, func(ctx context.Context) error { return h.createQueue(ctx, q) })
	}
	warn := sync.OnceFunc(func() {
		spec.Log.Warn("an earlier hub of this name is still being deleted; waiting for that")
	})
	err := inParallel(ctx, steps, func(_ int, step func(context.Context) error) error {
		return retryWhileBeingDeleted(ctx, warn, step)
	})
	if err != nil {
		return err
	}

	id := identity{
		Format:         storage.FirstFormat,
		ID:             ids.New(),
		Name:           spec.Name,
		CreatedAt:      spec.CreatedAt,
		CustomTracking: spec.CustomTracking,
		CopiesDelayed:  true,
	}
	if spec.Fence.State != "" {
		id = id.withFence(spec.Fence)
	}
	return retryWhileBeingDeleted(ctx, warn, func(ctx context.Context) error {
		return h.createPartitions(ctx, spec.Partitions, id)
	})
}

// deletionWait bounds the wait for the name of a deleted resource, which takes 40 s or more to come free.
const deletionWait = 5 * time.Minute

// retryWhileBeingDeleted repeats a step while a resource of the name that it needs is still being deleted.
func retryWhileBeingDeleted(ctx context.Context, warn func(), step func(context.Context) error) error {
	pauses := poll.Backoff(time.Second, 5*time.Second)
	began := time.Now()
	for {
		err := step(ctx)
		r, refused := errors.AsType[*refusal](err)
		if !refused || !r.beingDeleted() {
			return err
		}
		if time.Since(began) > deletionWait {
			return fmt.Errorf("%s is still deleting the last hub of this name; try again later, or use another name",
				r.host)
		}
		warn()
		if err := poll.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
	}
}

// Each function that creates a resource also succeeds if the resource exists.

func (h *hub) createQueue(ctx context.Context, q storage.Queue) error {
	_, err := h.queueService.CreateQueue(ctx, h.queueName(q), nil)
	return ignoreCodes(err, "QueueAlreadyExists")
}

func createContainer(ctx context.Context, c *container.Client) error {
	_, err := c.Create(ctx, nil)
	return ignoreCodes(err, "ContainerAlreadyExists")
}

func createBlob(ctx context.Context, b *blockblob.Client, data []byte) error {
	_, err := b.Upload(ctx, reader(data), uploadIfMissing())
	return ignoreCodes(err, "BlobAlreadyExists", "ConditionNotMet")
}

func (h *hub) createLargeContainer(ctx context.Context) error {
	err := createContainer(ctx, h.largeContainer)
	if hasCode(err, "ContainerBeingDeleted") {
		return fmt.Errorf("container %s is still being deleted with the last hub of this name; try again in a minute",
			h.name+largeMessages)
	}
	return err
}

func (h *hub) createAppLease(ctx context.Context) error {
	if err := createContainer(ctx, h.container(appLease)); err != nil {
		return err
	}
	return createBlob(ctx, h.appBlob(), []byte("{}"))
}

func (h *hub) createPartitions(ctx context.Context, count int, id identity) error {
	if err := h.partitions.create(ctx); err != nil {
		return err
	}
	writes := make([]write, count)
	for p := range writes {
		writes[p] = write{Action: aztables.TransactionTypeAdd, Row: h.leaseRow(storage.Lease{Partition: p}, id)}
	}
	_, err := h.partitions.transact(ctx, writes)
	if errors.Is(asConflict(err), tracking.ErrConflict) {
		return nil
	}
	return err
}

// delete removes last what makes the hub exist, so that it can be repeated if it is cut off.
func (h *hub) delete(ctx context.Context) error {
	if err := h.dropQueues(ctx); err != nil {
		return err
	}
	for _, t := range []table{h.history, h.instances} {
		if err := t.drop(ctx); err != nil {
			return err
		}
	}
	for _, suffix := range []string{largeMessages, appLease, blobLeases} {
		if err := dropContainer(ctx, h.container(suffix)); err != nil {
			return err
		}
	}
	if err := h.partitions.drop(ctx); err != nil {
		return err
	}
	h.markDeleted()
	return nil
}

// dropContainer breaks a lease that is in the way, as often as a worker takes it again.
func dropContainer(ctx context.Context, c *container.Client) error {
	for {
		_, err := c.Delete(ctx, nil)
		err = ignoreCodes(err, noContainerCodes...)
		if !hasCode(err, "LeaseIdMissing") {
			return err
		}
		breaker, _ := lease.NewContainerClient(c, nil) // A break needs no lease ID.
		_, err = breaker.BreakLease(ctx, &lease.ContainerBreakOptions{BreakPeriod: new(int32(0))})
		err = ignoreCodes(err, "LeaseNotPresentWithLeaseOperation", "ContainerNotFound")
		if err != nil {
			return err
		}
	}
}

// dropQueues lists the control queues, since a creator that lost a race may have made more than the hub uses.
func (h *hub) dropQueues(ctx context.Context) error {
	named, err := queues{h}.List(ctx)
	if err != nil {
		return err
	}
	names := []string{h.queueName(storage.WorkItems)}
	for _, q := range named {
		names = append(names, h.queueName(q))
	}
	prefix := h.name + "-control-"
	pager := h.queueService.NewListQueuesPager(&azqueue.ListQueuesOptions{Prefix: &prefix})
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return safeError(err)
		}
		for _, q := range page.Queues {
			suffix := strings.TrimPrefix(*q.Name, prefix)
			isTwoDigits := len(suffix) == 2 && strings.Trim(suffix, "0123456789") == ""
			if isTwoDigits {
				names = append(names, *q.Name)
			}
		}
	}
	return inParallel(ctx, names, func(_ int, name string) error {
		_, err := h.queueService.DeleteQueue(ctx, name, nil)
		return ignoreCodes(err, "QueueNotFound", "QueueBeingDeleted")
	})
}
