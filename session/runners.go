package session

import "sync"

// runQueue holds the sessions that wait for a turn, and the goroutines that take those turns. Manager.mu guards it.
//
// A runner that has nothing to do waits for as long as the worker holds a partition. A turn needs a deep stack, and to
// grow that on a new goroutine for each turn would cost a tenth of the processor's time.
type runQueue struct {
	// The lists are in order. The evicted sessions go first, since each of the others may bring more into the cache.
	// Those whose messages have overtaken a backlog come next, or they would wait for that backlog here.
	evicted, overtaking, ready []*session
	// overtakesInARow counts the sessions that have been taken from overtaking since the last from ready.
	overtakesInARow int

	runners, maxRunners int
	// waiting counts the runners that wait on hasWork, and have not been woken.
	waiting int
	hasWork sync.Cond
}

// maxOvertakesInARow leaves a share of the turns to the backlog.
const maxOvertakesInARow = 7

func (q *runQueue) push(s *session) {
	if len(s.inbox) > 0 && s.inbox[0].Overtook {
		q.overtaking = append(q.overtaking, s)
	} else {
		q.ready = append(q.ready, s)
	}
}

// pop returns the session whose turn it is, or nil.
func (q *runQueue) pop() *session {
	var list *[]*session
	switch {
	case len(q.evicted) > 0:
		list = &q.evicted
	case len(q.overtaking) > 0 && (q.overtakesInARow < maxOvertakesInARow || len(q.ready) == 0):
		list = &q.overtaking
		q.overtakesInARow++
	default:
		list = &q.ready
		q.overtakesInARow = 0
	}
	if len(*list) == 0 {
		return nil
	}
	s := (*list)[0]
	(*list)[0] = nil
	*list = (*list)[1:]
	return s
}

// hasFreeRunner reports whether a session that is pushed now would have its turn without waiting for another's.
func (q *runQueue) hasFreeRunner() bool { return q.waiting > 0 || q.runners < q.maxRunners }

// wakeAll has the waiting runners look whether they are still needed.
func (q *runQueue) wakeAll() {
	q.waiting = 0
	q.hasWork.Broadcast()
}

// wakeOne reports false if no runner is waiting.
func (q *runQueue) wakeOne() bool {
	if q.waiting == 0 {
		return false
	}
	q.waiting--
	q.hasWork.Signal()
	return true
}

// addRunner wakes a runner or starts one, unless all that the queue may have are busy. It needs m.mu.
func (m *Manager) addRunner(q *runQueue) {
	woken := q.wakeOne()
	if !woken && q.runners < q.maxRunners {
		q.runners++
		go m.runTurns(q)
	}
}

// nextSession waits for a session whose turn it is. It returns nil if there is none and the worker holds no partition,
// or if the queue has a runner too many. It needs m.mu.
func (m *Manager) nextSession(q *runQueue) *session {
	if q.runners > q.maxRunners {
		q.wakeOne() // The caller may have counted on taking the next turn.
		return nil
	}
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
		gathering := s.planGathering()
		m.mu.Lock()

		s.inbox = append(left, s.inbox...)
		s.inTurnCount = 0
		s.gathering = gathering
		m.endBlocked(s)
		m.setWeight(s, weight)
		m.afterTurn(s, pause)
		m.trimCache()
	}
	q.runners--
}
