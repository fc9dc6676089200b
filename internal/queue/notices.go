package queue

import "github.com/taskhub-go/durable/internal/storage"

// Where the store has a notifier, the sender of a message wakes its readers in other processes. They still poll, at
// their longest interval, in case a notice is lost.

// notifyOthers tells the other processes of a message that can be received now, unless only this one reads its queue.
func (c *Client) notifyOthers(q storage.Queue) { c.notify(storage.QueueNotice{Queue: q.Number}) }

func (c *Client) notify(notice storage.QueueNotice) {
	q := storage.Queue{Number: notice.Queue}
	if c.Hub.Notifier != nil && (!q.IsControl() || !c.Reads(q)) {
		c.Hub.Notifier.NotifyQueue(notice)
	}
}

// AnnounceUncommitted tells a queue's readers, here and elsewhere, of a message in a caller's transaction.
func (c *Client) AnnounceUncommitted(q storage.Queue) {
	notice := storage.QueueNotice{Queue: q.Number, Uncommitted: true}
	c.Hear(notice)
	c.notify(notice)
}

// Hear passes a notice to the readers in this process. Nobody sees a caller's commit, so after the notice of an
// uncommitted message they poll often at first, and then ever more slowly.
func (c *Client) Hear(notice storage.QueueNotice) {
	for _, r := range c.readers.ofNumber(notice.Queue) {
		if notice.Uncommitted {
			r.loop.WakeIn(0)
		} else {
			r.loop.Nudge()
		}
	}
}

// SetListening says whether notices arrive from now on. The readers look for any message whose notice they have missed.
func (c *Client) SetListening(listening bool) {
	c.listening.Store(listening)
	for _, q := range c.readers.queues() {
		c.wake(q, 0)
	}
}
