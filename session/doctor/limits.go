package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/flow"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/queue"
	"github.com/taskhub-go/durable/internal/storage"
	"github.com/taskhub-go/durable/session/commit"
	"github.com/taskhub-go/durable/session/internal/instance"
)

// A busy record of a limit changes all the time, so its revision cannot show that a fault is real. The checks here
// judge only what was asked for or granted before the run began. Such a thing is in a queue or in the record throughout
// a scan, unless it has been lost.

// judgedBefore returns the time before which a run judges requests and grants. Without transactions, a message can lie
// for a while in the outbox of a record that the diagnosis knows nothing of, such as that of a holder's parent.
func judgedBefore(hub *storage.Hub, runBegan time.Time) time.Time {
	if hub.CommitsAtomically() {
		return runBegan
	}
	return runBegan.Add(-overdueAfter)
}

// rememberedLimits bounds the records of limits that a run keeps, with their lines.
const rememberedLimits = 64

// limitReads lets all that wait under one key share one read of its record.
type limitReads struct {
	store *commit.Store
	// inUse has an entry while somebody uses records.
	inUse   chan struct{}
	records *simplelru.LRU[string, *instance.Record]
}

func newLimitReads(store *commit.Store) *limitReads {
	records, _ := simplelru.NewLRU[string, *instance.Record](rememberedLimits, nil) // The size is valid.
	return &limitReads{store: store, inUse: make(chan struct{}, 1), records: records}
}

func (l *limitReads) read(ctx context.Context, id string) (*instance.Record, error) {
	l.inUse <- struct{}{}
	defer func() { <-l.inUse }()
	if known, found := l.records.Get(id); found {
		return known, nil
	}
	r, err := l.store.Load(ctx, id)
	if err != nil {
		return nil, err
	}
	l.records.Add(id, r.Record)
	return r.Record, nil
}

// limitRecord returns the record of a key. After an error it returns an empty one.
func (d *diagnosis) limitRecord(key *history.LimitKey) *instance.Record {
	id := flow.RecordID(key)
	r, err := d.readLimit(id)
	if err != nil {
		d.readErr = cmp.Or(d.readErr, err)
		return instance.Empty(id)
	}
	return r
}

func anyMessage(queue.Scanned) bool { return true }

// mayWaitAtLimit reports whether a request that the instance has made at a time may be on its way to a limit, in the
// line there, or just being answered.
func (d *diagnosis) mayWaitAtLimit(key *history.LimitKey, placeID string, asked time.Time) bool {
	_, step, _ := flow.SplitActivityPlace(placeID) // The messages about an instance's place have the step 0.
	isOnItsWay := d.scan.HasBetween(d.ID(), flow.RecordID(key), history.PlaceRequested, step, anyMessage)
	if isOnItsWay || !asked.Before(d.judgedBefore) {
		return true
	}
	record := d.limitRecord(key)
	holder := record.PlaceHolders()[placeID]
	return record.IsWaiting(placeID) || (holder != nil && d.isRecent(holder)) || d.hasUnsent(record, d.ID(), step)
}

// hasUnsent reports whether the next turn of a limit's record will send a grant or a failure for an instance's step.
func (d *diagnosis) hasUnsent(limit *instance.Record, instanceID string, step int) bool {
	isForStep := func(m history.Message) bool { return m.To.InstanceID == instanceID && m.Event.Step == step }
	return slices.ContainsFunc(limit.Outbox(), isForStep) && d.scan.HasAnyTo(limit.ID())
}

// checkOwnPlace is for an instance that waits for its place, and has no message due.
func (d *diagnosis) checkOwnPlace() {
	in := d.Instance()
	if d.mayWaitAtLimit(in.Limit, d.OwnPlaceID(), in.UpdatedAt) {
		return
	}
	text := fmt.Sprintf("its request for a place under limit %s, or the answer, is lost", in.Limit.Name)
	d.noteMissing(fault{text: text, remedy: askAgainForPlace}, in.UpdatedAt, in.ID, flow.RecordID(in.Limit))
}

func (d *diagnosis) isRecent(holder *instance.PlaceHolder) bool {
	return !holder.Granted.Before(d.judgedBefore)
}

// checkLimit looks for places that nobody will give back, and for a line that nothing will move.
func (d *diagnosis) checkLimit() {
	holders := d.PlaceHolders()
	var leaked []string
	for _, placeID := range slices.Sorted(maps.Keys(holders)) {
		if d.hasLeaked(placeID, holders[placeID]) {
			leaked = append(leaked, placeID)
			d.noteLeak(placeID, holders[placeID])
		}
	}
	if len(leaked) > 0 {
		d.revisions = leaked
		return
	}
	// Without a holder, only a message can make the record take a turn.
	in := d.Instance()
	isIdle := len(holders) == 0 || !d.LimitWakeAt().IsZero()
	if d.IsLive() && isIdle && in.UpdatedAt.Before(d.judgedBefore) && !d.scan.HasAnyTo(in.ID) {
		text := fmt.Sprintf("a key of limit %s has calls waiting or a rate to keep, and no message will wake it",
			in.Name)
		d.noteMissing(fault{text: text, remedy: wakeLimit}, ids.Later(in.UpdatedAt, d.LimitWakeAt()), in.ID)
	}
}

func (d *diagnosis) hasLeaked(placeID string, holder *instance.PlaceHolder) bool {
	executionID, step, isActivity := flow.SplitActivityPlace(placeID)
	if d.isRecent(holder) || d.scan.HasBetween(holder.InstanceID, d.ID(), history.PlaceReleased, step, anyMessage) {
		return false
	}
	if !isActivity {
		other := d.other(holder.InstanceID)
		hasJustEnded := other.Exists() && !other.Instance().UpdatedAt.Before(d.judgedBefore)
		return other.OwnPlaceID() != placeID && !hasJustEnded && !d.awaitsMessage(other, ofKinds())
	}
	if !d.scan.SawAllWorkItems() {
		d.unverified = true
		return false
	}
	// The record audits a holder from the moment that it hears of a withdrawal.
	isBeingWithdrawn := d.scan.HasBetween(holder.InstanceID, d.ID(), history.PlacesWithdrawn, 0, anyMessage)
	willBeAudited := isBeingWithdrawn || (holder.MayOutlastCaller && d.scan.HasAnyTo(d.ID()))
	if willBeAudited || d.hasUnsent(d.Record, holder.InstanceID, step) {
		return false
	}
	isItsWorkItem := func(m queue.Scanned) bool { return m.IsFor(executionID) && !m.IsDeadLetter() }
	return !d.scan.HasBetween(holder.InstanceID, holder.InstanceID, history.TaskScheduled, step, isItsWorkItem)
}

func (d *diagnosis) noteLeak(placeID string, holder *instance.PlaceHolder) {
	key := d.LimitKey()
	release := history.Message{
		ID:   ids.New(),
		To:   flow.RecordAddress(key),
		From: holder.Address(),
		Event: history.Event{
			Kind:  history.PlaceReleased,
			Time:  d.hub.Now(),
			Limit: key,
			// With the time of its grant, the release cannot free a place that is granted again meanwhile.
			Place: &history.Place{ID: placeID, Granted: holder.Granted},
		},
	}
	text := fmt.Sprintf("a place under limit %s is held for %q, which will never give it back",
		key.Name, holder.InstanceID)
	d.noteMissing(fault{text: text, remedy: sendMessage, message: release}, holder.Granted, d.ID(), holder.InstanceID)
}
