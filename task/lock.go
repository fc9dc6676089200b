package task

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
)

// Lockable is an [EntityID] of any type.
type Lockable interface{ entityID() string }

// Lock blocks until the caller has the entities to itself. Until unlock is
// called they run its operations only, and all others wait. The locks also end
// with the branch that took them, and with the execution, however that ends.
// They are no transaction: what an operation has done stays done.
//
//	unlock, err := task.Lock(ctx, from, to)
//	if err != nil {
//		return err
//	}
//	defer unlock()
//
// Locks are taken in one fixed order. A holder cannot take more, and cannot have a
// call open to a child or to an entity that it has not locked. So holders never wait
// for each other in a circle. Branches that a holder starts share its locks and these
// rules. It must not wait for an event or an earlier branch that needs its entities.
func Lock(ctx *Context, entities ...Lockable) (unlock func(), err error) {
	x := ctx.x
	x.enter()
	s := &section{owner: x.current}
	var invalid error
	for _, e := range entities {
		s.entities, invalid = append(s.entities, e.entityID()), cmp.Or(invalid, limit.CheckEntity(e.entityID()))
	}
	slices.Sort(s.entities)
	s.entities = slices.Compact(s.entities)
	if len(entities) == 0 || len(s.entities) > limit.LockSet {
		invalid = fmt.Errorf("it names %d entities; name 1 to %d", len(s.entities), limit.LockSet)
	}
	p, step := ctx.promise("lock"), history.Event{Kind: history.LockRequested, Entities: s.entities}
	p.refuse(cmp.Or(invalid, x.current.section.admit(&step), s.checkOpen(x.current.calls)))
	if p.done {
		return func() {}, p.err
	}
	s.name = strconv.Itoa(x.steps)
	step.Section = s.name
	x.take(step, func(history.Event) { p.settle(storedValue{}, nil) })
	x.await(p.ready, nil, p)
	if p.err != nil {
		s.release() // whatever it has got so far
		return func() {}, p.err
	}
	x.current.section = s
	return s.release, nil
}

// section is a set of locks.
type section struct {
	name     string
	entities []string
	owner    *branch
	released bool
}

func (s *section) release() {
	s.owner.x.enter()
	if !s.released {
		s.released = true
		s.owner.x.take(history.Event{Kind: history.LockReleased, Section: s.name}, nil)
	}
}

// checkOpen refuses s if an earlier call that is still open could come to wait for it.
func (s *section) checkOpen(calls []*call) error {
	for _, c := range calls {
		if !c.done && !s.has(c.step.Target.InstanceID) {
			return fmt.Errorf("%s is still open, and could deadlock with it; await that first, or lock in a branch of its own", c.what)
		}
	}
	return nil
}

func (s *section) has(entity string) bool {
	_, found := slices.BinarySearch(s.entities, entity)
	return found
}

// admit refuses a step that could deadlock within s, which may be nil, and marks any other as part of it.
func (s *section) admit(step *history.Event) error {
	if s == nil || s.released {
		return nil
	}
	switch {
	case step.Kind == history.EntityCalled && !s.has(step.Target.InstanceID):
		return errors.New("a holder of locks can call only the entities that it has locked; lock this one too, or signal it")
	case step.Kind == history.LockRequested:
		return errors.New("a holder of locks cannot take more; name all the entities in one call of Lock")
	case step.Kind == history.ChildCreated && !step.Detached:
		return errors.New("a holder of locks cannot wait for a child; unlock first, or use Start")
	}
	step.Section = s.name
	return nil
}
