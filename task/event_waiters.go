package task

import "slices"

// eventWaiters lists the branches to run again when an event of one name arrives. It acts as [waiters] does: each
// branch has its turn in the order of the list, and joins the list anew if it must still wait. Histories depend on that
// order.
//
// One event mostly lets one branch go on, and the others would only find the queue empty. Such a branch keeps its place
// without running, so an event costs about the same however many branches wait for its name.
type eventWaiters struct {
	order []*branch
	// idle has a key for each branch in order. The value says that nothing has woken the branch since it parked, and
	// that it would only join the list again if it found the queue empty.
	idle map[*branch]bool
	// notIdle counts the values in idle that are false.
	notIdle int
}

// add lists a branch, which then runs at the next event whatever it would find.
func (w *eventWaiters) add(b *branch) {
	if _, listed := w.idle[b]; listed {
		return
	}
	if w.idle == nil {
		w.idle = map[*branch]bool{}
	}
	w.order = append(w.order, b)
	w.idle[b] = false
	w.notIdle++
}

// addIdle lists a branch that is about to park, and for which an empty queue changes nothing.
func (w *eventWaiters) addIdle(b *branch) {
	if w.idle[b] {
		return
	}
	w.add(b)
	w.idle[b] = true
	w.notIdle--
	b.idleIn = append(b.idleIn, w)
}

// remove forgets a branch whose turn has come.
func (w *eventWaiters) remove(b *branch) {
	b.endIdling()
	delete(w.idle, b)
	w.notIdle--
}

// endIdling has a branch run at its next turn in each list of event waiters.
func (b *branch) endIdling() {
	for _, w := range b.idleIn {
		w.idle[b] = false
		w.notIdle++
	}
	b.idleIn = b.idleIn[:0]
}

// runEventWaiters gives each waiter of a queue its turn, after an event has joined that queue. The branches that they
// wake run afterwards.
func (x *execution) runEventWaiters(q *eventQueue) {
	w := &q.waiters
	before := w.order
	w.order = nil
	turns := 0
	for _, b := range before {
		isEmpty := len(q.events) == 0
		if x.hasStopped() || (isEmpty && w.notIdle == 0) {
			break
		}
		turns++
		if isEmpty && w.idle[b] {
			w.order = append(w.order, b)
			continue
		}
		w.remove(b)
		x.runOutOfTurn(b)
	}
	w.order = slices.Replace(before, 0, turns, w.order...)
}

// runOutOfTurn runs a branch ahead of the woken ones. If it is among those, this run takes the place of that one.
func (x *execution) runOutOfTurn(b *branch) {
	if b.woken {
		i := slices.Index(x.woken, b)
		x.woken = slices.Delete(x.woken, i, i+1)
		b.woken = false
	}
	x.switchTo(b)
}
