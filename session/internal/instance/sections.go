package instance

import (
	"maps"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/lazy"
)

// sectionLock is a section's progress in locking its entities. A section asks one entity at a time, in the order of
// their IDs, so no two sections can each hold what the other waits for. Its JSON form is stored.
//
//json:label stored/section-locks
type sectionLock struct {
	Step     int      `json:"step,omitzero"`
	Entities []string `json:"entities,omitzero"`
	// Granted counts the entities that have answered.
	Granted int `json:"got,omitzero"`

	// Lapsed says that the history has the locks as granted, but that a failure has freed them since. After a rewind
	// the section asks for them again once it has a step to send, and Asked then records that it has.
	Lapsed bool `json:"lapsed,omitzero"`
	Asked  bool `json:"asked,omitzero"`
	// Stale says that an entity had answered the section before that failure.
	Stale bool `json:"stale,omitzero"`
}

// awaited returns the entity that has been asked and has not answered, or "".
func (l sectionLock) awaited() string {
	if l.Granted == len(l.Entities) || (l.Lapsed && !l.Asked) {
		return ""
	}
	return l.Entities[l.Granted]
}

// noteLapsed takes note of a step whose outcome is from before a failure.
func noteLapsed(locks *map[string]sectionLock, step history.Event) {
	if step.Kind == history.LockRequested {
		lazy.Put(locks, step.Section, sectionLock{Step: step.Step, Entities: step.Entities, Lapsed: true})
		return
	}
	lock, inSection := (*locks)[step.Section]
	if inSection && step.Kind == history.EntityCalled {
		lock.Stale = true
		(*locks)[step.Section] = lock
	}
}

// sections takes and gives up the entity locks of an orchestration. The entity's side is in entity_turn.go.
type sections struct {
	*Checkpoint
}

func (c *Checkpoint) sections() sections { return sections{c} }

// open asks for the first lock of a LockRequested step.
func (s sections) open(step history.Event) {
	lazy.Put(&s.state.Locks, step.Section, sectionLock{Step: step.Step, Entities: step.Entities})
	s.askNext(step.Section)
}

// askAgain begins to take the locks that a failure has freed, unless that has begun.
func (s sections) askAgain(section string) {
	lock := s.state.Locks[section]
	if lock.Asked {
		return
	}
	lock.Asked = true
	s.state.Locks[section] = lock
	s.askNext(section)
}

func (s sections) askNext(section string) {
	lock := s.state.Locks[section]
	request := history.Event{Kind: history.LockRequested, Step: lock.Step, Section: section}
	s.sendToEntity(lock.awaited(), request, time.Time{})
}

// noteGranted counts one more lock, and reports whether the code is to hear that the section has them all.
func (s sections) noteGranted(section string) (tellCode bool) {
	s.changed = true
	lock := s.state.Locks[section]
	lock.Granted++
	if lock.awaited() != "" {
		s.state.Locks[section] = lock
		s.askNext(section)
		return false
	}
	// The code has heard of locks that had lapsed, before the failure.
	regained := lock.Lapsed
	lock.Lapsed = false
	s.state.Locks[section] = lock
	if regained {
		s.sendWaitingSteps()
	}
	return !regained
}

// release gives up the locks that a section has, and the one that it is waiting for.
func (s sections) release(section string) {
	lock := s.state.Locks[section]
	asked := lock.Granted
	if lock.awaited() != "" {
		asked++
	}
	for _, entity := range lock.Entities[:asked] {
		s.sendToEntity(entity, history.Event{Kind: history.LockReleased, Section: section}, time.Time{})
	}
	delete(s.state.Locks, section)
}

func (s sections) releaseAll() {
	for _, section := range slices.Sorted(maps.Keys(s.state.Locks)) {
		s.release(section)
	}
}
