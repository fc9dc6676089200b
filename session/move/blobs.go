package move

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/controlqueue"
	"github.com/taskhub-go/durable/internal/codec"
	"github.com/taskhub-go/durable/internal/deadletter"
	"github.com/taskhub-go/durable/internal/maintenance"
	"github.com/taskhub-go/durable/internal/series"
	"github.com/taskhub-go/durable/internal/signout"
	"github.com/taskhub-go/durable/internal/storage"
)

// blobsAtOnce is low, since one blob can have many megabytes.
const blobsAtOnce = 4

// keepsItsName reports whether a blob is copied as it is: a payload, a reply, a page of a stream, progress, or a
// sign-out. The others hold messages, which the target stores in its own form, or belong to Azure's rows.
func (p *pass) keepsItsName(name string) bool {
	_, isDocument := series.Parse(name)
	if isDocument || signout.IsBlobName(name) {
		return true
	}
	_, _, hasOwner := storage.BlobOwner(name)
	return hasOwner && !p.source.Large.HoldsMessage(name) && !deadletter.IsBlobName(name)
}

func (p *pass) copyBlobs(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(blobsAtOnce)
	for blob, err := range storage.ListBlobs(ctx, p.source.Hub.Blobs, "") {
		if err != nil {
			return firstError(group, err)
		}
		if p.keepsItsName(blob.Name) {
			group.Go(func() error { return p.copyBlob(ctx, blob.Name) })
		}
	}
	return group.Wait()
}

// firstError waits for a group, whose failure may be the cause of err.
func firstError(group *errgroup.Group, err error) error {
	if groupErr := group.Wait(); groupErr != nil {
		return groupErr
	}
	return err
}

// copyBlob does nothing for a blob that is gone.
func (p *pass) copyBlob(ctx context.Context, name string) error {
	data, err := p.source.Hub.Blobs.Get(ctx, name)
	if errors.Is(err, storage.ErrNoBlob) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read blob %q: %w", name, err)
	}
	p.count(&p.counts.Blobs)
	if p.target == nil {
		return nil
	}
	return p.target.putBlobs(ctx, storage.Blob{Name: name, Data: data})
}

func (p *pass) copyDeadLetters(ctx context.Context) error {
	for letter, err := range p.source.Queues.DeadLetters.All(ctx) {
		if err == nil {
			err = p.copyDeadLetter(ctx, letter)
		}
		if err != nil {
			return fmt.Errorf("copy the dead letters: %w", err)
		}
		p.count(&p.counts.DeadLetters)
	}
	return nil
}

// copyDeadLetter keeps as it is whatever cannot be read, as the source has done.
func (p *pass) copyDeadLetter(ctx context.Context, letter deadletter.Letter) error {
	e, decodeErr := p.source.Hub.EnvelopeFormat.Decode(letter.Body)
	if errors.Is(decodeErr, codec.ErrNoKey) {
		return decodeErr
	}
	if p.target == nil {
		return nil
	}
	if letter.Unreadable {
		return p.target.putBlobs(ctx, storage.Blob{Name: letter.BlobName(), Data: letter.Body})
	}
	if letter.Queue().IsControl() {
		letter.QueueNumber = controlqueue.For(p.target.Hub, letter.InstanceID).Number
	}
	if decodeErr != nil {
		return p.target.Queues.DeadLetters.Put(ctx, letter)
	}

	if e.Blob != "" {
		if err := p.copyBlob(ctx, e.Blob); err != nil {
			return err
		}
	}
	e.Message = p.withoutArrivedPredecessor(e.Message)
	body, err := p.target.Hub.EnvelopeFormat.Encode(e)
	if err != nil {
		return err
	}
	letter.Body = body
	return p.target.Queues.DeadLetters.Put(ctx, letter)
}

// copyBoard carries the retention, the bounds of limits, the declared schedules and the jobs' last runs. It leaves out
// what is about the workers of the source.
func (p *pass) copyBoard(ctx context.Context) error {
	board, err := maintenance.Read(ctx, p.source.Hub)
	if err != nil || p.target == nil {
		return err
	}
	board.Busy = nil
	board.Stalls = maintenance.Stalls{} // The target counts for itself.
	for name, job := range board.Jobs {
		job.Running = nil
		board.Jobs[name] = job
	}
	return maintenance.Update(ctx, p.target.Hub, func(b *maintenance.Board) bool {
		*b = board
		return true
	})
}
