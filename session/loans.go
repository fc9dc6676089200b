package session

import (
	"context"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/mail"
)

// In the stepwise protocol an activity that can run in this process is lent to it, and is not
// sent. Most are answered within moments, and so cost no request at all.
//
// A loan is unsent, so every commit carries it in the outbox, and the record is not settled. No
// message of the instance is then deleted, whichever led to the activity: after a crash one of
// them comes again, and whoever loads the record sends the outbox. Settling stores the loans.
const (
	// loanTime bounds how long a record stays unsettled, and so how far its row lags.
	loanTime = time.Second
	// maxLoans bounds the loans, and also the messages that wait to be deleted.
	maxLoans = 16
)

// debts is what a session has put off. It outlasts a drop of the record.
type debts struct {
	loans []mail.Loan
	// consumed holds the messages that have taken effect, and are to be deleted once the record is settled.
	consumed []*mail.Delivery
	due      time.Time
}

// carried returns the loans that a commit must keep in the outbox, if it takes in these messages.
func (d *debts) carried(consumed []*mail.Delivery) (messages []history.Message) {
	for _, l := range d.loans {
		if !slices.ContainsFunc(consumed, l.Is) && l.Outstanding() {
			messages = append(messages, l.Message)
		}
	}
	return messages
}

// conclude follows a commit, or a turn that needed none. It settles the record and
// deletes what was consumed, unless there are loans to put that off for.
func (m *Manager) conclude(ctx context.Context, s *session, consumed []*mail.Delivery) error {
	l, r, now := m.cfg.Ledger, s.record, time.Now()
	if len(s.consumed) == 0 {
		s.due = now.Add(loanTime)
	}
	for _, d := range consumed {
		if d.Lent() {
			_ = l.office.Delete(ctx, d) // it is in no queue, so this cannot fail
		} else if !d.Done() {
			s.consumed = append(s.consumed, d)
		}
	}
	s.loans = slices.DeleteFunc(s.loans, func(l mail.Loan) bool { return !l.Outstanding() })
	activities := slices.DeleteFunc(slices.Clone(r.owed.unsent), func(m history.Message) bool { return !isActivity(m) })
	if !s.mayPutOff(len(activities), now) {
		return m.payOff(ctx, s)
	}
	r.owed.unsent = slices.DeleteFunc(slices.Clone(r.owed.unsent), isActivity)
	for i, activity := range activities {
		loan, lent := l.office.Lend(l.letter(activity))
		if !lent {
			r.owed.unsent = append(r.owed.unsent, activities[i:]...)
			return m.payOff(ctx, s)
		}
		s.loans = append(s.loans, loan)
	}
	err := stepwise{l}.send(ctx, r)
	r.owed.putOff = err == nil
	return m.noteSettling(s, err)
}

// mayPutOff reports whether the record can stay unsettled, with so many more loans.
func (s *session) mayPutOff(more int, now time.Time) bool {
	waiting, loans := len(s.consumed), len(s.loans)+more
	switch {
	case waiting == 0 || loans == 0:
		return false // nothing would wake the instance, or nothing is gained
	case slices.ContainsFunc(s.consumed, (*mail.Delivery).HoldsRequest):
		return false // a crash would repeat an activity whose result is recorded
	default:
		// All are lent or none: a crash would repeat the others for as long as the record is unsettled.
		return max(waiting, loans) <= maxLoans && now.Before(s.due) && s.record.inst.Status.Live() && len(s.record.notes.Garbage) == 0
	}
}

func isActivity(m history.Message) bool { return m.Event.Kind == history.TaskScheduled }

// payOff settles the record, and deletes the messages that have waited for that.
func (m *Manager) payOff(ctx context.Context, s *session) error {
	if s.record != nil {
		s.record.owed.putOff = false
	}
	if _, err := m.prepare(ctx, s, nil); err != nil {
		return err
	}
	if err := m.cfg.Ledger.office.Delete(ctx, s.consumed...); err != nil {
		return err
	}
	s.consumed = nil
	return nil
}

// writeOff leaves the debts to whoever next gets the messages.
func (m *Manager) writeOff(ctx context.Context, s *session) {
	m.cfg.Ledger.office.HandBack(ctx, s.consumed...)
	s.debts, s.sent = debts{}, ""
	s.drop()
}
