package dashboard

import (
	"context"
	"errors"
	"net/url"
	"strconv"

	"github.com/taskhub-go/durable/internal/bulk"
	"github.com/taskhub-go/durable/taskhub"
)

// A restart runs every step again, so it must happen once, however many tabs send it and whichever server each
// reaches. The ID of a copy therefore derives from the run that is restarted and from the copy's number. A form names
// the first number that was free when it was opened, and lists the earlier copies. So two forms that were open at once
// make the same copy, as a restart of many does, and a person who knows of that copy can still make another.

// copyNumberField is the hidden field with the number of the copy that a form would make.
const copyNumberField = "copy"

var restartAction = action{
	Verb:  "restart",
	Label: "Restart",
	About: "It runs from the top as a new instance, with the same input and tags. " +
		"Every step runs again, payments too.",
	Irreversible: true,
	Fields:       []field{{Name: "replace", Label: "Reuse this ID, and delete this run's history", Kind: "check"}},
	notice:       "Restarted.",
	isOffered:    isFinished,
	describe:     describeRestart,
	do:           restart,
}

// runOfForm returns the run that the address of a form names.
func runOfForm(address url.Values) bulk.Run {
	return bulk.Run{ID: address.Get("id"), Incarnation: shownRunOf(address).Incarnation}
}

// describeSuccessors names the instances that already do the work of a form's run. It reports whether there are any.
func describeSuccessors(d *Dashboard, x *exchange, p *formPage) (bool, error) {
	successors, err := bulk.SuccessorIDs(x.ctx, d.Hub, runOfForm(x.query))
	for _, id := range successors {
		p.Facts = append(p.Facts, fact{Label: "It was already restarted as", InstanceID: id})
	}
	return len(successors) > 0, err
}

// describeRestart lists the earlier copies of the run, and gives the form the first number that is free.
func describeRestart(d *Dashboard, x *exchange, p *formPage) error {
	wasRestarted, err := describeSuccessors(d, x, p)
	if err != nil {
		return err
	}
	if !wasRestarted {
		p.Hidden[copyNumberField] = "1"
		return nil
	}
	p.Submit = "Restart again"
	for n := 1; ; n++ {
		_, err := d.Hub.Status(x.ctx, bulk.NthRestartID(runOfForm(x.query), n), &noPayloads)
		if errors.Is(err, taskhub.ErrNotFound) {
			p.Hidden[copyNumberField] = strconv.Itoa(n)
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func restart(ctx context.Context, hub *taskhub.Hub, f form) (string, error) {
	number, _ := strconv.Atoi(f.Get(copyNumberField)) // Text that is no number stands for the first copy.
	newID := bulk.NthRestartID(runOfForm(f.address), max(number, 1))
	if err := checkNotRestarted(ctx, hub, f, newID); err != nil {
		return "", err
	}
	o := taskhub.RestartOptions{ID: newID, Key: f.key(), Expect: f.shownRun}
	if f.Has("replace") {
		o.ID = f.id
	}
	err := hub.Restart(ctx, f.id, &o)
	if err == nil {
		return instanceLink(o.ID), nil
	}
	// Another form may have won a race with this one.
	if repeated, isRepeated := errors.AsType[alreadyDone](checkNotRestarted(ctx, hub, f, newID)); isRepeated {
		return "", repeated
	}
	return "", err
}

// checkNotRestarted fails with [alreadyDone] if the run that a form names has been restarted, whether as the
// copy newID or under its own ID.
func checkNotRestarted(ctx context.Context, hub *taskhub.Hub, f form, newID string) error {
	_, err := hub.Status(ctx, newID, &noPayloads)
	if err == nil {
		const notice = "It was already restarted, so nothing more was done. This is the new instance."
		return alreadyDone{next: instanceLink(newID), notice: notice}
	}
	if !errors.Is(err, taskhub.ErrNotFound) {
		return err
	}
	current, err := hub.Status(ctx, f.id, &noPayloads)
	if err == nil && f.shownRun.Incarnation != "" && current.Incarnation != f.shownRun.Incarnation {
		const notice = "It was already restarted or replaced, so nothing more was done. This is the new run."
		return alreadyDone{next: instanceLink(f.id), notice: notice}
	}
	return err
}
