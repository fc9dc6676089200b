package azure

import (
	"cmp"
	"context"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue"

	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
)

// A named queue of work items is a queue of its own. Its first message creates it.

const (
	namedQueueInfix = "-q-"
	maxQueueName    = 63
	// nameMetadata is the key under which a queue's metadata has its name, since a long name is shortened.
	nameMetadata = "name"
)

func (h *hub) namedQueueName(q storage.Queue) string {
	prefix := h.name + namedQueueInfix
	room := maxQueueName - len(prefix)
	if len(q.Name) <= room {
		return prefix + q.Name
	}
	digest := ids.Derive(q.Name)
	return prefix + digest[:min(room, len(digest))]
}

// isUncreated reports whether an error only says that a named queue has not had its first message.
func isUncreated(q storage.Queue, err error) bool {
	return q.Name != "" && hasCode(err, "QueueNotFound")
}

// unlessUncreated is safeError, but returns nil for a named queue that has not had its first message.
func unlessUncreated(q storage.Queue, err error) error {
	err = safeError(err)
	if isUncreated(q, err) {
		return nil
	}
	return err
}

// createNamedQueue first checks that the hub exists, so that a late message leaves no queue behind a deleted hub.
func (h queues) createNamedQueue(ctx context.Context, q storage.Queue) error {
	if _, err := h.Count(ctx, storage.WorkItems); err != nil {
		return err
	}
	options := &azqueue.CreateOptions{Metadata: map[string]*string{nameMetadata: &q.Name}}
	_, err := h.queueService.CreateQueue(ctx, h.queueName(q), options)
	return ignoreCodes(err, "QueueAlreadyExists")
}

func (h queues) List(ctx context.Context) (named []storage.Queue, _ error) {
	prefix := h.name + namedQueueInfix
	pager := h.queueService.NewListQueuesPager(&azqueue.ListQueuesOptions{
		Prefix:  &prefix,
		Include: azqueue.ListQueuesInclude{Metadata: true},
	})
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if err != nil {
			return nil, safeError(err)
		}
		for _, listed := range page.Queues {
			// An operator may have created the queue, without the metadata.
			name := cmp.Or(orZero(listed.Metadata[nameMetadata]), strings.TrimPrefix(*listed.Name, prefix))
			if q := storage.Named(name); h.queueName(q) == *listed.Name {
				named = append(named, q)
			}
		}
	}
	return storage.SortedByName(named), nil
}
