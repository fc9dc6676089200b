package queue

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/kinds"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/internal/stored"
	"github.com/taskhub-go/durable/tracking"
)

// Where the queues hide a delayed message, a move of the hub could not read that message. A timer can be made again
// from its instance's record, but a delayed signal cannot. So such a message has a copy in a blob, which is stored
// before the message is sent, and deleted after the message.

// mayHaveCopy reports whether a message has a copy, if it was sent before its time.
func (c *Client) mayHaveCopy(m *history.Message) bool {
	return !m.Due.IsZero() && c.Hub.HidesMessages() && !kinds.Of(m.Event.Kind).Rebuildable
}

func copyName(m *history.Message) string {
	return fmt.Sprintf("%s%d_%s", storage.DelayedPrefix, m.Due.Unix(), ids.Derive(m.ID))
}

// DueTimeOfCopy reports whether a blob is the copy of a delayed message, and returns when that message is due.
func DueTimeOfCopy(blobName string) (_ time.Time, isCopy bool) {
	rest, isCopy := strings.CutPrefix(blobName, storage.DelayedPrefix)
	number, _, _ := strings.Cut(rest, "_")
	seconds, err := strconv.ParseInt(number, 10, 64)
	return time.Unix(seconds, 0), isCopy && err == nil
}

func copyOf(m *history.Message) (storage.Blob, error) {
	text, err := stored.AppendMessage(nil, m)
	return storage.Blob{Name: copyName(m), Data: storage.Compress(text)}, err
}

// CopyDelayed stores the copies of messages that are about to be hidden again. An earlier release may have sent them
// without any. If a write fails, a move notices the message that it cannot read.
func (c *Client) CopyDelayed(ctx context.Context, deliveries ...*Delivery) {
	for _, d := range deliveries {
		if !c.mayHaveCopy(&d.Message) {
			continue
		}
		blob, err := copyOf(&d.Message)
		if err == nil {
			err = c.Hub.Blobs.Put(ctx, blob)
		}
		if err != nil {
			c.warn(ctx, "cannot store the copy of a delayed message", err)
		}
	}
}

// deleteCopies follows the deletion of messages. The doctor removes a copy that stays behind.
func (c *Client) deleteCopies(ctx context.Context, deleted claimed) {
	for _, d := range deleted {
		if c.mayHaveCopy(&d.Message) {
			_ = c.Hub.Blobs.Delete(ctx, copyName(&d.Message))
		}
	}
}

// DelayedCopies yields the messages that have copies and are due after a time. It stops after an error.
func (c *Client) DelayedCopies(ctx context.Context, after time.Time) iter.Seq2[history.Message, error] {
	return func(yield func(history.Message, error) bool) {
		for blob, err := range storage.ListBlobs(ctx, c.Hub.Blobs, storage.DelayedPrefix) {
			due, isCopy := DueTimeOfCopy(blob.Name)
			if err == nil && (!isCopy || due.Before(after)) {
				continue
			}
			var m history.Message
			if err == nil {
				m, err = c.readCopy(ctx, blob.Name)
			}
			if !yield(m, err) || err != nil {
				return
			}
		}
	}
}

func (c *Client) readCopy(ctx context.Context, name string) (history.Message, error) {
	const maxBytes = limit.JSONGrowth * limit.PayloadBytes
	text, err := storage.ReadBlob(ctx, c.Hub.Blobs, name, maxBytes)
	if err != nil {
		return history.Message{}, err
	}
	var m history.Message
	if err := stored.Decode(text, &m); err != nil {
		return history.Message{}, fmt.Errorf("blob %q: %w", name, tracking.ErrCorrupt)
	}
	return m, nil
}
