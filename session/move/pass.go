package move

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"sync"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
)

// Counts counts what a hub holds.
type Counts struct {
	// Instances counts the orchestrations, and Live those of them that have not finished.
	Instances, Live int
	Entities        int
	// Schedules and LimitKeys count the hub's own records.
	Schedules, LimitKeys int
	// Messages includes timers and activities.
	Messages, DeadLetters, Blobs int
	// Dropped counts the hidden messages that nothing accounts for, and that are left behind.
	Dropped int
}

func (c Counts) total() int {
	return c.Instances + c.Entities + c.Schedules + c.LimitKeys + c.Messages + c.DeadLetters + c.Blobs
}

// pass goes once through all that the source holds.
type pass struct {
	source *commit.Store
	// target is nil in a pass that only reads.
	target *writer
	// checkOwnFence fails if another move or undo has taken over.
	checkOwnFence func(context.Context) error
	dropHidden    bool
	onProgress    func(stage Stage, done, total int)
	stage         Stage
	total         int
	seen          *seenSets

	// mu guards the rest while records are copied.
	mu     sync.Mutex
	counts Counts
	queued queuedMessages
	hidden hiddenCount
	// listed sums up the status rows of the source.
	listed digest
}

func (m *mover) newPass(target *writer, stage Stage, total int) *pass {
	return &pass{
		source:        m.Source,
		target:        target,
		checkOwnFence: m.checkOwnFence,
		dropHidden:    m.DropHidden,
		onProgress:    m.OnProgress,
		stage:         stage,
		total:         total,
		seen:          newSeenSets(),
		queued:        newQueuedMessages(),
	}
}

// run keeps to this order. A record may delete blobs, and what it needs sent depends on the messages in the queues.
func (p *pass) run(ctx context.Context) error {
	p.onProgress(p.stage, 0, p.total)
	for _, part := range []func(context.Context) error{
		p.copyResults, p.copyBoard, p.copyBlobs, p.copyMessages, p.copyDeadLetters, p.copyRecords,
	} {
		if err := part(ctx); err != nil {
			return err
		}
	}
	if err := p.checkHidden(); err != nil {
		return err
	}
	if p.target == nil {
		return nil
	}
	return p.target.flush(ctx)
}

// count adds one to some of the counts, and reports the progress.
func (p *pass) count(counters ...*int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, counter := range counters {
		*counter++
	}
	done := p.counts.total()
	if p.total > 0 {
		p.total = max(p.total, done) // The total is from before the fence.
	}
	p.onProgress(p.stage, done, p.total)
}

// verify compares the target as a whole with what was written to it. Each record and blob has been read back already.
func (p *pass) verify(ctx context.Context) error {
	records := p.target.records.count
	var listed digest
	for row, err := range allRows(ctx, p.target.Hub) {
		if err != nil {
			return err
		}
		listed.add(row.Instance.ID)
		p.onProgress(Verifying, min(listed.count, records), records)
	}
	if listed != p.target.records {
		return differs(fmt.Sprintf("it lists %d records in place of %d, or others", listed.count, records))
	}
	if err := p.target.verifyMessages(ctx); err != nil {
		return err
	}
	return p.verifySourceUnchanged(ctx)
}

// verifySourceUnchanged is for a source whose fence cannot hold off every writer.
func (p *pass) verifySourceUnchanged(ctx context.Context) error {
	hub := p.source.Hub
	if hub.Traits.FenceDelay == 0 {
		return nil
	}
	var listed digest
	for row, err := range allRows(ctx, hub) {
		if err != nil {
			return err
		}
		listed.addRow(row)
	}
	messages, err := countMessages(ctx, hub)
	if err == nil && (listed != p.listed || messages != p.hidden.inQueues) {
		return limit.Refuse("the hub has changed while it was copied; " +
			"stop the clients and workers of an earlier release, and those of the Durable Task Framework")
	}
	return err
}

var errDiffers = errors.New("the copy differs from the hub")

func differs(how string) error { return fmt.Errorf("%w: %s", errDiffers, how) }

// digest sums up a set of texts, in any order.
type digest struct {
	count int
	sum   uint64
}

var digestSeed = maphash.MakeSeed()

func (d *digest) add(text string) {
	d.count++
	d.sum += maphash.String(digestSeed, text)
}

func countMessages(ctx context.Context, hub *storage.Hub) (total int, _ error) {
	queues, err := hub.AllQueues(ctx)
	if err != nil {
		return 0, err
	}
	for _, q := range queues {
		count, err := hub.Queues.Count(ctx, q)
		if err != nil {
			return 0, err
		}
		total += count
	}
	return total, nil
}
