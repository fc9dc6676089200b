package remote

import (
	"fmt"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/taskhub-go/durable/internal/poll"
)

// A worker does not say how large a message it accepts. On one that is too large it closes its stream, and opens
// another on the same connection. So the pool learns the limit of each connection:
//
//   - A stream keeps its order. A worker that answers an item has thus accepted all that was sent before the item.
//   - A worker that closes its stream, and has not accepted the largest message on it, has refused that message.
//     Its connection gets no more messages of that size. Other connections are still tried.
//   - The worker may have closed its stream for another cause. So a refusal lapses, and a late answer takes it back.
const (
	// defaultMessageBytes is the size of the largest message that gRPC clients accept by default.
	defaultMessageBytes = 4 << 20
	// smallMessageBytes is a size that every worker is taken to accept.
	smallMessageBytes = 64 << 10
	// refusalTime is how long a worker is given to refuse a message.
	refusalTime = 2 * time.Second
	// returnTime is how long a worker that has refused a message is expected back. Its other work waits meanwhile.
	returnTime = 10 * time.Second

	// The first refusal of a connection holds for firstConnectionPause, and each further one sixteen times as long.
	firstConnectionPause   = time.Minute
	longestConnectionPause = 4 * time.Hour

	// Behind some proxies each stream has a new connection. So once this many connections of one host have refused
	// a message, the others of that host are spared too. That pause stays short, since it also holds back a worker that
	// has been restarted with a higher limit.
	refusalsOfAHost  = 3
	firstHostPause   = 30 * time.Second
	longestHostPause = 5 * time.Minute
)

// tooLargeError says that each worker which has the code has refused a message as large as the job's.
type tooLargeError struct{ bytes int }

func (e *tooLargeError) Error() string {
	return fmt.Sprintf("needs a message of %.1f MiB, which is too large for the SDK workers that have it; "+
		"raise their gRPC limit for received messages, which is 4 MiB by default "+
		"(in Python, max_receive_message_length in channel_options)", float64(e.bytes)/(1<<20))
}

// sizeRecord is what is known of the messages that a connection or a host accepts. Pool.mu guards it.
type sizeRecord struct {
	// accepted is the size of the largest message that has arrived.
	accepted int
	// doubted, unless 0, is a size within the default limit on which one stream has closed.
	doubted int
	// refused is the smallest size that the latest refusal covers. That refusal holds until refusedUntil.
	refused      int
	refusedUntil time.Time
	// refusals counts those that have not been taken back.
	refusals int
}

// recordIn returns the record that a cache has under a key, and adds one if there is none.
func recordIn(cache *simplelru.LRU[string, *sizeRecord], key string) *sizeRecord {
	r, known := cache.Get(key)
	if !known {
		r = new(sizeRecord)
		cache.Add(key, r)
	}
	return r
}

func (r *sizeRecord) refuses(bytes int, now time.Time) bool {
	return bytes >= r.refused && now.Before(r.refusedUntil)
}

func (r *sizeRecord) noteAccepted(bytes int) {
	r.accepted = max(r.accepted, bytes)
	if bytes >= r.doubted {
		r.doubted = 0
	}
	if bytes >= r.refused {
		r.refusedUntil = time.Time{}
		r.refusals = 0
	}
}

// messageSizes follows the sizes of the messages on one worker's stream. Pool.mu guards it.
type messageSizes struct {
	// These records outlast the stream.
	connection, host *sizeRecord
	// largestSent is the size of the largest message on the stream, which was sent at largestSentAt.
	largestSent   int
	largestSentAt time.Time
	// largestTried is the size of the largest job that the worker has been chosen for. No other large job is sent until
	// trialEnds, so that a refusal costs one stream, and shows which size is too large.
	largestTried int
	trialEnds    time.Time
}

// hasRaisedLimit reports whether the worker is known to accept more than the default.
func (s *messageSizes) hasRaisedLimit() bool { return s.connection.accepted > defaultMessageBytes }

func (s *messageSizes) refuses(bytes int, now time.Time) bool {
	return s.connection.refuses(bytes, now) || (!s.hasRaisedLimit() && s.host.refuses(bytes, now))
}

// isUnproven reports whether a message is over the default limit, and larger than any that the worker has accepted.
func (s *messageSizes) isUnproven(bytes int) bool {
	return bytes > max(defaultMessageBytes, s.connection.accepted)
}

func (s *messageSizes) mustAwaitTrial(bytes int, now time.Time) bool {
	return s.isUnproven(bytes) && s.isUnproven(s.largestTried) && now.Before(s.trialEnds)
}

// noteChosen reports whether a job of this size begins a trial.
func (s *messageSizes) noteChosen(bytes int, now time.Time) (beginsTrial bool) {
	if !s.isUnproven(bytes) || bytes <= s.largestTried {
		return false
	}
	s.largestTried = bytes
	s.trialEnds = now.Add(refusalTime)
	return true
}

func (s *messageSizes) noteSent(bytes int, now time.Time) {
	if bytes > s.largestSent {
		s.largestSent = bytes
		s.largestSentAt = now
	}
}

func (s *messageSizes) noteAccepted(bytes int) {
	s.connection.noteAccepted(bytes)
	s.host.noteAccepted(bytes)
}

// noteClosed is called when the worker has closed its stream. It reports whether a message may be the cause.
func (s *messageSizes) noteClosed(now time.Time) (mayHaveRefused bool) {
	bytes := s.largestSent
	switch {
	case bytes <= max(smallMessageBytes, s.connection.accepted):
		return false
	case bytes > defaultMessageBytes:
		if s.connection.refusals == 0 {
			s.noteRefusalOfHost(bytes, now)
		}
		s.noteRefusalOfConnection(bytes, now)
	// Few workers have lowered their limit, so a smaller message must close two streams, and each at once.
	case now.Sub(s.largestSentAt) > refusalTime:
		return false
	case s.connection.doubted == 0:
		s.connection.doubted = bytes
	default:
		s.noteRefusalOfConnection(bytes, now)
	}
	return true
}

// smallestRefused returns the size from which messages count as refused, after one has been. It is a little less than
// that message's, since the size of a turn changes with its times, and similar instances have similar sizes.
func (s *messageSizes) smallestRefused(bytes int) int {
	likelyAccepted := s.connection.accepted
	if bytes > defaultMessageBytes {
		likelyAccepted = max(likelyAccepted, defaultMessageBytes)
	}
	return max(bytes-bytes/32, likelyAccepted+1)
}

func (s *messageSizes) noteRefusalOfConnection(bytes int, now time.Time) {
	r := s.connection
	r.refused = s.smallestRefused(bytes)
	r.refusedUntil = now.Add(poll.Doubled(firstConnectionPause, 4*r.refusals, longestConnectionPause))
	r.refusals++
}

func (s *messageSizes) noteRefusalOfHost(bytes int, now time.Time) {
	r := s.host
	r.refused = s.smallestRefused(bytes)
	r.refusals++
	if r.refusals >= refusalsOfAHost {
		r.refusedUntil = now.Add(poll.Doubled(firstHostPause, r.refusals-refusalsOfAHost, longestHostPause))
	}
}
