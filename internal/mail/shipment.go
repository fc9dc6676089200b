package mail

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/storage"
)

// shipment is a set of letters in the form that a back end takes.
type shipment struct {
	office  *Office
	letters []Letter
	out     []storage.Outgoing // by position, as is readers
	readers []*Reader          // nil for a letter that goes through the queue
	blobs   []storage.Blob
	packed  time.Time
}

// pack encodes letters and takes room for them with readers in this process.
// The caller ends with cancel or handOver.
func (o *Office) pack(letters []Letter) (*shipment, error) {
	s := &shipment{
		office: o, letters: letters, packed: time.Now(),
		out: make([]storage.Outgoing, len(letters)), readers: make([]*Reader, len(letters)),
	}
	for i, l := range letters {
		body, blob, err := o.packer.Wrap(storage.Envelope{Message: l.Message, Counts: storage.Counts{Begun: l.Route.Resent}})
		if err != nil {
			s.cancel()
			return nil, fmt.Errorf("encode %s message: %w", l.Event.Kind, err)
		}
		s.out[i] = storage.Outgoing{Queue: l.Route.Queue, Body: body, Delay: l.Route.Delay}
		if l.To.Incarnation != "" && l.Event.Kind != history.ExecutionStarted {
			s.out[i].Instance = l.To.InstanceID // the others may be for the ID's next incarnation
		}
		if blob != nil {
			s.blobs = append(s.blobs, *blob)
		} else if r := o.reserve(l, len(body)); r != nil {
			s.readers[i], s.out[i].Lock = r, r.lock()
			// Azure does not count a write under a lock as a delivery.
			if o.Hub.Atomic == nil && l.Route.Queue == storage.WorkItems {
				if marked, fits := o.begun(l); fits {
					r.budget.Charge(len(marked) - len(body))
					s.out[i].Body = marked
				}
			}
		}
	}
	return s, nil
}

// begun returns the body of an activity that this process is about to run, if that needs no blob.
func (o *Office) begun(l Letter) (body []byte, fits bool) {
	body, blob, err := o.packer.Wrap(storage.Envelope{Message: l.Message, Counts: storage.Counts{Begun: true}})
	return body, err == nil && blob == nil
}

func (s *shipment) cancel() {
	for i, r := range s.readers {
		if r != nil {
			r.budget.Free(1, len(s.out[i].Body))
		}
	}
}

// handOver tells readers in this process of the letters, once they are stored.
func (s *shipment) handOver(ctx context.Context, items []storage.Item) {
	var refused []*Delivery
	woken := map[storage.Queue]time.Duration{}
	for i, l := range s.letters {
		r := s.readers[i]
		if r == nil {
			wanted := slices.ContainsFunc(s.office.readersOf(l.Route.Queue), func(r *Reader) bool { return r.wants(l.Event.Name) })
			if last, ok := woken[l.Route.Queue]; wanted && (!ok || last != l.Route.Delay) {
				woken[l.Route.Queue] = l.Route.Delay
				s.office.wake(l.Route.Queue, l.Route.Delay)
			}
			continue
		}
		if d := r.hold(items[i], s.packed, len(s.out[i].Body)); d != nil {
			d.JustSent = true
			d.setEnvelope(storage.Envelope{Message: l.Message})
			if !r.offer(d) {
				refused = append(refused, d)
			}
		}
	}
	s.office.HandBack(ctx, refused...)
}
