package mail

import "github.com/taskhub-go/durable/internal/poll"

// LeaveBudget gives a request's room back to its reader, which can then receive another message.
// The request stays held. The caller bounds the number of such requests.
func (d *Delivery) LeaveBudget() {
	d.lock()
	defer d.unlock()
	if d.Done() || d.reply != nil {
		return
	}
	d.budget.Free(1, d.size)
	d.budget, d.size = poll.NewBudget(0, 0), 0
}
