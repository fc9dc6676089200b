package taskhub

import (
	"context"
	"sync"

	"github.com/taskhub-go/durable/internal/storage"
)

// notices has a hub hear what other processes do, where the store can tell it. The hub listens from the first time that
// it has a worker or a waiting client, so a program that only starts instances needs no connection for that.
type notices struct {
	hub *Hub

	begin sync.Once
	// stop is nil unless the hub has begun to listen.
	stop func()
}

// listen does nothing the second time, nor after close.
func (n *notices) listen() {
	notifier := n.hub.store.Notifier
	if notifier == nil {
		return
	}
	n.begin.Do(func() {
		ctx, cancel := context.WithCancel(context.Background())
		var listening sync.WaitGroup
		listening.Go(func() { notifier.Listen(ctx, n) })
		n.stop = func() {
			cancel()
			listening.Wait()
		}
	})
}

func (n *notices) close() {
	n.begin.Do(func() {})
	if n.stop != nil {
		n.stop()
	}
}

// SetConnected has every reader and waiting client look for what it may have missed.
func (n *notices) SetConnected(connected bool) {
	n.hub.followers.SetListening(connected) // This comes first, since it sets the pace of the clients that then wake.
	n.hub.watchers.notifyAll()
	n.hub.queues.SetListening(connected)
}

func (n *notices) OnQueue(notice storage.QueueNotice) { n.hub.queues.Hear(notice) }

func (n *notices) OnInstance(instance storage.Digest) {
	n.hub.watchers.notifyEndElsewhere(instance) // The notice does not say whether it is of an end.
	n.hub.followers.Notify(instance, nil)
}
