package session

import "sync"

// runQueue holds the sessions that wait for a turn, and the goroutines that take those turns. Manager.mu guards it.
//
// A runner that has nothing to do waits for as long as the worker holds a partition. A turn needs a deep stack, and to
// grow that on a new goroutine for each turn would cost a tenth of the processor's time.
type runQueue struct {
	// Both lists are in order. The evicted sessions go first, since each of the others may bring more into the cache.
	evicted, ready []*session

	runners, maxRunners int
	// waiting counts the runners that wait on hasWork, and have not been woken.
	waiting int
	hasWork sync.Cond
}

// pop returns the session whose turn it is, or nil.
func (q *runQueue) pop() *session {
	list := &q.ready
	if len(q.evicted) > 0 {
		list = &q.evicted
	}
	if len(*list) == 0 {
		return nil
	}
	s := (*list)[0]
	(*list)[0] = nil
	*list = (*list)[1:]
	return s
}

// wakeAll has the waiting runners look whether they are still needed.
func (q *runQueue) wakeAll() {
	q.waiting = 0
	q.hasWork.Broadcast()
}

// addRunner wakes a runner or starts one, unless all that the queue may have are busy. It needs m.mu.
func (m *Manager) addRunner(q *runQueue) {
	if q.waiting > 0 {
		q.waiting--
		q.hasWork.Signal()
	} else if q.runners < q.maxRunners {
		q.runners++
		go m.runTurns(q)
	}
}

// nextSession waits for a session whose turn it is. It returns nil if there is none, and the worker holds no partition.
// It needs m.mu.
func (m *Manager) nextSession(q *runQueue) *session {
	for {
		s := q.pop()
		if s != nil || len(m.partitions) == 0 {
			return s
		}
		q.waiting++
		q.hasWork.Wait()
	}
}

// runTurns is the goroutine of a runner. [Manager.Serve] waits for the sessions, and not for this goroutine.
func (m *Manager) runTurns(q *runQueue) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for s := m.nextSession(q); s != nil; s = m.nextSession(q) {
		work := s.takeWork()

		m.mu.Unlock()
		left, pause := m.advance(s, work)
		weight := s.weigh()
		m.mu.Lock()

		s.inbox = append(left, s.inbox...)
		m.setWeight(s, weight)
		m.afterTurn(s, pause)
		m.trimCache()
	}
	q.runners--
}
