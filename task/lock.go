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
	s, entitiesErr := newSection(x.current, entities)
	p := ctx.newPromise("lock")
	step := history.Event{Kind: history.LockRequested, Entities: s.entities}
	nestingErr := x.current.section.admit(&step)
	p.refuse(cmp.Or(entitiesErr, nestingErr, s.checkOpenCalls(x.current.calls)))
	if p.done {
		return func() {}, p.err
	}

	s.name = strconv.Itoa(x.stepCount)
	step.Section = s.name
	x.takeStep(step, p.succeed)
	p.await()
	if p.err != nil {
		s.release() // The request was canceled, and may have got some of its locks by now.
		return func() {}, p.err
	}
	x.current.section = s
	return s.release, nil
}

// section is the set of locks that one call of [Lock] takes.
type section struct {
	// name is the number of the step that has asked for the locks.
	name string
	// entities is sorted, and has no duplicates.
	entities []string
	owner    *branch
	released bool
}

// newSection returns a section that has no name yet. It does so even with an error.
func newSection(owner *branch, entities []Lockable) (*section, error) {
	s := &section{owner: owner}
	var invalidID error
	for _, e := range entities {
		s.entities = append(s.entities, e.entityID())
		invalidID = cmp.Or(invalidID, limit.CheckEntity(e.entityID()))
	}
	slices.Sort(s.entities)
	s.entities = slices.Compact(s.entities)
	if n := len(s.entities); n == 0 || n > limit.LockSet {
		return s, fmt.Errorf("it names %d entities; name 1 to %d", n, limit.LockSet)
	}
	return s, invalidID
}

func (s *section) release() {
	x := s.owner.x
	x.enter()
	if s.released {
		return
	}
	s.released = true
	x.takeStep(history.Event{Kind: history.LockReleased, Section: s.name}, nil)
}

// releaseOwnLocks releases the locks that the branch has taken, but not those that it shares with its parent.
func (b *branch) releaseOwnLocks() {
	if b.section != nil && b.section.owner == b {
		b.section.release()
	}
}

// checkOpenCalls refuses the section if an earlier call that is still open could come to wait for its locks.
func (s *section) checkOpenCalls(calls []*call) error {
	for _, c := range calls {
		if !c.done && !s.has(c.step.Target.InstanceID) {
			return fmt.Errorf(
				"%s is still open, and could deadlock with it; await that first, or lock in a branch of its own",
				c.what)
		}
	}
	return nil
}

func (s *section) has(entity string) bool {
	_, found := slices.BinarySearch(s.entities, entity)
	return found
}

// admit refuses a step that could deadlock while the locks are held, and marks any other step as part of the section.
// The section is nil in a branch that has never held locks.
func (s *section) admit(step *history.Event) error {
	if s == nil || s.released {
		return nil
	}
	switch {
	case step.Kind == history.EntityCalled && !s.has(step.Target.InstanceID):
		return errors.New(
			"a holder of locks can call only the entities that it has locked; lock this one too, or signal it")
	case step.Kind == history.LockRequested:
		return errors.New("a holder of locks cannot take more; name all the entities in one call of Lock")
	case step.Kind == history.ChildCreated && !step.Detached:
		return errors.New("a holder of locks cannot wait for a child; unlock first, or use Start")
	}
	step.Section = s.name
	return nil
}
