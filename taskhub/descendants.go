package taskhub

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// The calls that act on children all find them here. A history lists the children of the current execution, and for
// most instances that is all of them. A search by ancestor is needed in only two cases: the instance has had earlier
// executions, or it has been purged or replaced and so has no history any more.

// member is one instance in a walk of a family.
type member struct {
	// Instance has no status if the instance has been purged or replaced, or has not started yet.
	tracking.Instance
	link
	// children are those that the history lists.
	children []link
	// damaged says that the history cannot be read.
	damaged bool
}

// link is what a parent knows of a child.
type link struct {
	// address names no execution, since the child may have continued as new.
	address history.Address
	// parentExecution tells the child from a later user of its ID, if the address has no incarnation. The Durable Task
	// Framework's histories name none.
	parentExecution string
	// awaited says that a live parent is waiting for the child, and so passes a terminate or a cancel on by itself.
	awaited bool
	// cancelable says that the child is known not to have been started under WithoutCancel.
	cancelable bool
}

// walk visits the descendants of an instance, several at a time.
type walk struct {
	hub    *Hub
	search *ancestorSearch
	// thorough also searches for the children of earlier executions that an earlier release has run. It kept no note
	// of whether they had any.
	thorough bool
	// before, unless nil, is called for a descendant before its own children, and reports whether to go on to those.
	before func(context.Context, member) (bool, error)
	// after, unless nil, is called for a descendant when its children are done.
	after func(context.Context, member) error

	// visited has a key for each address, since a search may find what a history lists too.
	visited sync.Map
}

// readMember reads the instance that a link leads to.
func (h *Hub) readMember(ctx context.Context, to link) (member, error) {
	m := member{link: to}
	record, err := h.store.Instances().Load(ctx, to.address.InstanceID)
	if errors.Is(err, tracking.ErrCorrupt) {
		m.damaged = true
		record.History = nil
		record.Head, err = h.store.Instances().Head(ctx, to.address.InstanceID)
	}
	if err != nil {
		return m, err
	}
	in := record.Head.Instance
	isStranger := to.address.Incarnation == "" && to.parentExecution != "" &&
		orZero(in.Parent).ExecutionID != to.parentExecution
	if in.Status == "" || isStranger || !ids.Selects(to.address, in) {
		return member{link: to}, nil
	}
	m.Instance = withoutPayloads(in)
	m.address.Incarnation = in.Incarnation
	m.children = listedChildren(in, record.History)
	return m, nil
}

func listedChildren(parent tracking.Instance, events []history.Event) (children []link) {
	answered := map[int]bool{}
	for _, e := range events {
		if e.Kind.Answers() == history.ChildCreated {
			answered[e.Step] = true
		}
	}
	for _, e := range events {
		created := e.Kind == history.ChildCreated
		kept := e.Kind == history.StepKept && e.Target.InstanceID != "" && !ids.IsEntity(e.Target.InstanceID)
		if (!created && !kept) || e.Detached {
			continue
		}
		children = append(children, link{
			address:         history.Address{InstanceID: e.Target.InstanceID, Incarnation: e.Target.Incarnation},
			parentExecution: parent.ExecutionID,
			awaited:         created && !answered[e.Step] && parent.Status.Live(),
			cancelable:      created && !e.Shielded,
		})
	}
	// A rewind lists a child as kept, and again if the code has started it again. The later entry says more.
	return lastOfEach(children)
}

func lastOfEach(links []link) (last []link) {
	positions := map[history.Address]int{}
	for _, l := range links {
		if i, repeated := positions[l.address]; repeated {
			last[i] = l
			continue
		}
		positions[l.address] = len(last)
		last = append(last, l)
	}
	return last
}

// from visits the descendants of an instance, if that is an orchestration.
func (w *walk) from(ctx context.Context, root tracking.Instance) error {
	if ids.IsEntity(root.ID) {
		return nil
	}
	m, err := w.hub.readMember(ctx, link{address: history.Address{InstanceID: root.ID, Incarnation: root.Incarnation}})
	if err != nil {
		return err
	}
	return w.below(ctx, m)
}

// below visits the descendants of parent. One that cannot be read does not keep it from the others.
func (w *walk) below(ctx context.Context, parent member) error {
	damage := w.visitAll(ctx, parent.children)
	if damage != nil && !errors.Is(damage, tracking.ErrCorrupt) {
		return damage
	}
	unlisted, err := w.unlistedChildren(ctx, parent)
	if err != nil {
		return err
	}
	return cmp.Or(w.visitAll(ctx, unlisted), damage)
}

// unlistedChildren returns the children that the history of parent may lack, and the descendants whose own parent is
// gone. Some may have been visited already.
func (w *walk) unlistedChildren(ctx context.Context, parent member) ([]link, error) {
	incarnation := parent.address.Incarnation
	if incarnation == "" {
		return nil, nil
	}
	needed, err := w.needsSearch(ctx, parent)
	if err != nil || !needed {
		return nil, err
	}
	found, err := w.search.find(ctx, incarnation)
	if err != nil {
		return nil, err
	}
	present := map[string]bool{}
	for _, d := range found {
		present[d.address.Incarnation] = true
	}
	var links []link
	for _, d := range found {
		if !present[d.parent] { // The others are reached through their parents.
			links = append(links, link{address: d.address, cancelable: d.unshielded && d.parent == incarnation})
		}
	}
	return links, nil
}

func (w *walk) needsSearch(ctx context.Context, m member) (bool, error) {
	switch {
	case m.Status == "":
		return !m.awaited, nil // A child that is awaited has most likely not started yet.
	case m.damaged:
		return true, nil
	case m.ExecutionID == m.Incarnation: // This is its first execution.
		return false, nil
	case w.thorough:
		return true, nil
	}
	extent, err := w.hub.instances.Extent(ctx, m.ID)
	return extent.EarlierChildren, err
}

// visitAll visits a child on a goroutine of its own if the hub has a slot free, and otherwise on this one.
func (w *walk) visitAll(ctx context.Context, children []link) error {
	var (
		running         sync.WaitGroup
		mu              sync.Mutex
		failure, damage error
	)
	visit := func(child link) {
		err := w.visit(ctx, child)
		mu.Lock()
		defer mu.Unlock()
		if errors.Is(err, tracking.ErrCorrupt) {
			damage = cmp.Or(damage, err)
		} else {
			failure = cmp.Or(failure, err)
		}
	}
	failed := func() bool {
		mu.Lock()
		defer mu.Unlock()
		return failure != nil
	}
	for i, child := range children {
		if failed() {
			break
		}
		isLast := i == len(children)-1
		hasSlot := !isLast && w.hub.slots.tryTake()
		if !hasSlot {
			visit(child)
			continue
		}
		running.Go(func() {
			defer w.hub.slots.free()
			visit(child)
		})
	}
	running.Wait()
	return cmp.Or(failure, damage)
}

func (w *walk) visit(ctx context.Context, child link) error {
	if _, repeated := w.visited.LoadOrStore(child.address, true); repeated {
		return nil
	}
	m, err := w.hub.readMember(ctx, child)
	if err != nil {
		return err
	}
	if w.before != nil {
		goOn, err := w.before(ctx, m)
		if err != nil || !goOn {
			return err
		}
	}
	if err := w.below(ctx, m); err != nil || w.after == nil {
		return err
	}
	return w.after(ctx, m)
}
