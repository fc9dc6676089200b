package mail

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/tracking"
)

// Dead letters are blobs, so every back end keeps them alike. No escaped
// instance ID starts like this.
const deadPrefix = "^dead/"

// DeadLetters returns the prefix of the blobs that hold an incarnation's dead letters.
func DeadLetters(incarnation string) string { return deadPrefix + ids.Derive(incarnation)[:16] + "/" }

// DeadLetter is a message that was set aside.
//
//json:label stored/dead-letter
type DeadLetter struct {
	ID         string        `json:"-"`
	Queue      storage.Queue `json:"queue"`
	InstanceID string        `json:"instanceId,omitzero"`
	Kind       history.Kind  `json:"kind,omitzero"`
	Name       string        `json:"name,omitzero"`
	Reason     string        `json:"reason"`
	Time       time.Time     `json:"time"`
	Body       []byte        `json:"body"`
	// Unreadable says that the dead letter itself is damaged. Only ID and Reason are then
	// known, and Body is whatever the store holds.
	Unreadable bool `json:"-"`
}

const unreadableReason = "the dead letter cannot be read; restore the store from a backup, or drop it"

// Bury sets a message aside as a dead letter. After an error it is still held.
func (o *Office) Bury(ctx context.Context, d *Delivery, reason string) error {
	d.lock()
	queue, body, blob := d.item.Queue, d.item.Body, d.blob
	if d.reply != nil {
		queue = d.reply.Queue
	}
	unread := d.ID == "" || (blob != "" && d.Event.Time.IsZero())
	if unread {
		d.blob = "" // the body is kept as it is, and needs its blob
	}
	d.unlock()

	var err error
	if unread {
		err = o.bury(ctx, d.Message, queue, body, ids.Derive(queue.String(), d.key.key), reason, nil)
	} else {
		err = o.BuryLetter(ctx, Letter{d.Message, Route{Queue: queue}}, reason)
	}
	if err != nil {
		return err
	}
	return o.Delete(ctx, d)
}

// BuryLetter stores a letter as a dead letter in place of sending it.
func (o *Office) BuryLetter(ctx context.Context, l Letter, reason string) error {
	return o.BuryFailed(ctx, l, reason, nil)
}

// BuryFailed is BuryLetter with a failure to add to the reason. Its text may quote a payload, so it is not logged.
func (o *Office) BuryFailed(ctx context.Context, l Letter, reason string, f *history.Failure) error {
	body, err := o.Hub.EnvelopeFormat.Encode(storage.Envelope{Message: l.Message})
	if err != nil {
		return err
	}
	return o.bury(ctx, l.Message, l.Route.Queue, body, ids.Derive(l.ID), reason, f)
}

// bury names the blob after the message, so that doing it twice makes one dead letter.
func (o *Office) bury(ctx context.Context, m history.Message, q storage.Queue, body []byte, id, reason string, f *history.Failure) error {
	detail, stack := "", zap.Skip()
	if f != nil {
		if detail = fmt.Sprintf(": %.1000s", f.Message); executor.IsEngines(f, executor.Panic) { // an SDK's stack begins with the text
			stack = zap.String("stack", f.Stack)
		}
	}
	data, err := json.Marshal(DeadLetter{
		Queue: q, InstanceID: m.To.InstanceID, Kind: m.Event.Kind, Name: m.Event.Name,
		Reason: reason + detail, Time: o.Hub.Now(), Body: body,
	})
	if err != nil {
		return err
	}
	name := DeadLetters(m.To.Incarnation) + id[:16]
	if err := o.Hub.Blobs.Put(ctx, storage.Blob{Name: name, Data: data}); err != nil {
		return fmt.Errorf("store a dead letter: %w", err)
	}
	o.Hub.Telemetry.Buried()
	o.log.Error("message set aside as a dead letter", zap.String("dead_letter", deadID(name)),
		zap.Stringer("queue", q), zap.String("instance", m.To.InstanceID), zap.String("reason", reason), stack)
	return nil
}

func deadID(blob string) string {
	return strings.Replace(strings.TrimPrefix(blob, deadPrefix), "/", "-", 1)
}
func deadBlob(id string) string { return deadPrefix + strings.Replace(id, "-", "/", 1) }

// ListDead yields every dead letter.
func (o *Office) ListDead(ctx context.Context) iter.Seq2[DeadLetter, error] {
	return func(yield func(DeadLetter, error) bool) {
		for b, err := range storage.ListBlobs(ctx, o.Hub.Blobs, deadPrefix) {
			var dl DeadLetter
			if err == nil {
				dl, err = o.Dead(ctx, deadID(b.Name))
			}
			if !errors.Is(err, storage.ErrNoBlob) && (!yield(dl, err) || err != nil) {
				return
			}
		}
	}
}

// PageDead returns some dead letters without their bodies, and the token of the next page.
func (o *Office) PageDead(ctx context.Context, token string, limit int) (page []DeadLetter, next string, _ error) {
	blobs, next, err := o.Hub.Blobs.List(ctx, deadPrefix, token, limit)
	for _, b := range blobs {
		dl, err := o.Dead(ctx, deadID(b.Name))
		if dl.Body = nil; err == nil {
			page = append(page, dl)
		} else if !errors.Is(err, storage.ErrNoBlob) {
			return nil, "", err
		}
	}
	return page, next, err
}

// CountDead returns the number of dead letters.
func (o *Office) CountDead(ctx context.Context) (n int, err error) {
	for _, err := range storage.ListBlobs(ctx, o.Hub.Blobs, deadPrefix) {
		if err != nil {
			return 0, err
		}
		n++
	}
	return n, nil
}

// Dead returns a dead letter, or fails with storage.ErrNoBlob. A damaged one is no error, so that it hides no other.
func (o *Office) Dead(ctx context.Context, id string) (DeadLetter, error) {
	data, err := o.Hub.Blobs.Get(ctx, deadBlob(id))
	if err != nil && !errors.Is(err, tracking.ErrCorrupt) {
		return DeadLetter{}, err
	}
	dl := DeadLetter{ID: id}
	err = json.Unmarshal(data, &dl)
	hasQueue := dl.Queue >= storage.WorkItems && int(dl.Queue) < o.Hub.Partitions
	if err == nil && hasQueue && dl.Reason != "" {
		return dl, nil
	}
	return DeadLetter{ID: id, Reason: unreadableReason, Body: data, Unreadable: true}, nil
}

// RetryDead sends a dead letter again, with a clean record. It fails with
// storage.ErrNoBlob if there is none.
func (o *Office) RetryDead(ctx context.Context, id string) error {
	dl, err := o.Dead(ctx, id)
	if err != nil {
		return err
	}
	if dl.Unreadable {
		return fmt.Errorf("%w: %s", tracking.ErrCorrupt, dl.Reason)
	}
	if e, undecodable := o.Hub.EnvelopeFormat.Decode(dl.Body); undecodable == nil && e.Blob == "" {
		// With its old ID it could be buried again under the name about to be
		// deleted, and with its old stamp it could be too old to accept.
		e.ID, e.Keyed, e.Event.Time = ids.Derive(e.ID, "retry", dl.Time.String()), true, o.Hub.Now()
		err = o.Send(ctx, Letter{e.Message, Route{Queue: dl.Queue}})
	} else {
		_, err = o.Hub.Queues.Send(ctx, []storage.Outgoing{{Queue: dl.Queue, Body: dl.Body}})
	}
	if err != nil {
		return err
	}
	return o.Hub.Blobs.Delete(ctx, deadBlob(id))
}

// DropDead deletes a dead letter. It fails with storage.ErrNoBlob if there is none.
func (o *Office) DropDead(ctx context.Context, id string) error {
	if _, err := o.Dead(ctx, id); err != nil {
		return err
	}
	return o.Hub.Blobs.Delete(ctx, deadBlob(id))
}
