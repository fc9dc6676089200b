package dashboard

import (
	"errors"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/tracking"
)

// The parent's history names its children, so no store is searched for them. Each status that is shown takes one read.
const (
	maxShownChildren = 10
	childrenPerPage  = 25
	childReadsAtOnce = 8
)

// childOutcome is what a parent's history knows of a child. The children are listed in this order.
type childOutcome int

const (
	childFailed childOutcome = iota
	childAwaited
	childCompleted
	childDetached
)

type child struct {
	ID, Name    string
	incarnation string
	outcome     childOutcome
	// Instance is the child's own status, unless Absence says why there is none.
	Instance tracking.Instance
	Absence  string
}

// IsDetached reports whether the parent has only started the instance.
func (c child) IsDetached() bool { return c.outcome == childDetached }

// children is some of the children of an execution.
type children struct {
	Rows  []child
	Total int
}

// childrenOf returns the children that a history names. A call that was retried counts as its last attempt.
func childrenOf(events []history.Event) (all []child) {
	positionOfStep := map[int]int{}
	for _, e := range events {
		switch e.Kind {
		case history.ChildCreated:
			c := child{ID: e.Target.InstanceID, Name: e.Name, incarnation: e.Target.Incarnation, outcome: childAwaited}
			if e.Detached {
				c.outcome = childDetached
			}
			position, hasEarlier := positionOfStep[e.FirstStep]
			if e.Attempt > 1 && hasEarlier {
				all[position] = c
			} else {
				position = len(all)
				all = append(all, c)
			}
			positionOfStep[e.Step] = position
		case history.ChildCompleted, history.ChildFailed:
			if position, known := positionOfStep[e.Step]; known {
				all[position].outcome = outcomeOf(e)
			}
		default:
		}
	}
	slices.SortStableFunc(all, func(a, b child) int { return int(a.outcome - b.outcome) })
	return all
}

func outcomeOf(reply history.Event) childOutcome {
	if reply.Kind == history.ChildFailed {
		return childFailed
	}
	return childCompleted
}

// readChildren reads the statuses of the children in a range, which may reach past the last.
func (d *Dashboard) readChildren(x *exchange, all []child, from, to int) (children, error) {
	rows := all[from:min(to, len(all))]
	var group errgroup.Group
	group.SetLimit(childReadsAtOnce)
	for i := range rows {
		group.Go(func() error { return d.readChild(x, &rows[i]) })
	}
	return children{Rows: rows, Total: len(all)}, group.Wait()
}

func (d *Dashboard) readChild(x *exchange, c *child) error {
	head, err := d.store.Instances().Head(x.ctx, c.ID)
	in := head.Instance
	isOther := c.incarnation != "" && in.Incarnation != "" && in.Incarnation != c.incarnation
	switch {
	case errors.Is(err, tracking.ErrCorrupt):
		c.Absence = "Damaged"
	case err != nil:
		return err
	case isOther:
		c.Absence = "Another run has its ID"
	case in.Status != "":
		c.Instance = in
	case c.outcome == childAwaited:
		c.Absence = "Not begun"
	case c.outcome == childCompleted:
		c.Absence = "Purged"
	default:
		c.Absence = "Not begun, or purged"
	}
	return nil
}

type childrenPage struct {
	ID string
	children
	Pager pager
}

func (d *Dashboard) showChildren(x *exchange) error {
	head, err := d.readHead(x)
	if err != nil {
		return err
	}
	if d.answerIfUnchanged(x, d.tagOf(x, head, time.Now())) {
		return nil
	}
	free, err := d.takeReadSlot(x)
	if err != nil {
		return err
	}
	defer free()
	record, err := d.readRecord(x, head)
	if err != nil {
		return err
	}
	all := childrenOf(record.History)
	from, to, pager := pageByNumber("children", x.query, len(all), childrenPerPage)
	p := childrenPage{ID: head.Instance.ID, Pager: pager}
	p.children, err = d.readChildren(x, all, from, to)
	if err != nil {
		return err
	}
	x.frame.Title = "Children of " + p.ID
	return render(x, http.StatusOK, "children", p)
}
