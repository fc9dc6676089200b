package storagetest

import (
	"math"

	"github.com/taskhub-go/durable/internal/storage"
)

func (s suite) endedLocks() {
	hub := s.open("hub")
	if !hub.NoticesDeaths() {
		return
	}
	const dead storage.Sign = 5
	named := storage.Named("other")
	sendLocked := func(q storage.Queue, label string, readerID int64) {
		s.send(hub, storage.Outgoing{Queue: q, Body: []byte(label), Lock: reader(readerID)})
	}
	sendLocked(work, "below", (dead - 1).Reader(math.MaxInt64))
	sendLocked(work, "above", (dead + 1).Reader(0))
	sendLocked(work, "unsigned", -dead.Reader(1))
	sendLocked(work, "handed-over", dead.Reader(0))
	sendLocked(named, "named", dead.Reader(math.MaxInt64))
	s.sendAll(hub, work, "received")
	s.expect(hub, work, reader(dead.Reader(1)), 10, "received")

	s.is(hub.Signs.EndLocks(s.Context(), dead), nil)
	s.expect(hub, named, reader(1), 10, "named")
	for _, item := range s.expect(hub, work, reader(1), 10, "handed-over received") {
		same(s, "deliveries, which count the death", item.Deliveries, 2)
	}
}
