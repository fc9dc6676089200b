package remote

import (
	"fmt"
	"math"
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

	// Behind some proxies each stream has a new connection. So once this many connections of one host have refused
	// a message, the others of that host are spared too. That pause stays short, since it also holds back a worker that
	// has been restarted with a higher limit.
	refusalsOfAHost  = 3
	firstHostPause   = 30 * time.Second
	longestHostPause = 5 * time.Minute
)

// connectionPauses says how long a connection's first, second and each later refusal holds.
var connectionPauses = [...]time.Duration{time.Minute, 16 * time.Minute, 4 * time.Hour}

// tooLargeError says that each worker which has the code has refused a message as large as the job's.
type tooLargeError struct{ bytes int }

func (e *tooLargeError) Error() string {
	// The size is rounded up, so that a message just over a limit does not seem to be within it.
	mebibytes := math.Ceil(float64(e.bytes)*10/(1<<20)) / 10
	return fmt.Sprintf("needs a message of %.1f MiB, which is too large for the SDK workers that have it; "+
		"raise their gRPC limit for received messages, which is 4 MiB by default "+
		"(in Python, max_receive_message_length in channel_options)", mebibytes)
}

// sizeRecord is what is known of the messages that a connection or a host accepts. Pool.mu guards it.
type sizeRecord struct {
	// largestAccepted is the size of the largest message that has arrived.
	largestAccepted int
	// unconfirmedRefusal, unless 0, is the size of a message within the default limit on which one stream has closed.
	// It blocks nothing until a second stream closes on such a message.
	unconfirmedRefusal int
	// Messages of blockedFrom bytes or more are not sent before blockedUntil. A refusal sets both.
	blockedFrom  int
	blockedUntil time.Time
	// refusals counts the refusals that have not been taken back.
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
	return bytes >= r.blockedFrom && now.Before(r.blockedUntil)
}

func (r *sizeRecord) noteAccepted(bytes int) {
	r.largestAccepted = max(r.largestAccepted, bytes)
	if bytes >= r.unconfirmedRefusal {
		r.unconfirmedRefusal = 0
	}
	if bytes >= r.blockedFrom {
		r.blockedUntil = time.Time{}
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
	// trial is the latest one on the stream.
	trial sizeTrial
}

// sizeTrial is the sending of a message that is over the default limit, and larger than any that the worker has
// accepted. One trial runs at a time, so that a refusal costs one stream, and shows which size is too large.
type sizeTrial struct {
	// bytes is the size of the message.
	bytes int
	// deadline is when the next trial may begin, even if the worker has neither answered nor refused the message.
	deadline time.Time
}

// hasRaisedLimit reports whether the worker is known to accept more than the default.
func (s *messageSizes) hasRaisedLimit() bool {
	return s.connection.largestAccepted > defaultMessageBytes
}

func (s *messageSizes) refuses(bytes int, now time.Time) bool {
	return s.connection.refuses(bytes, now) || (!s.hasRaisedLimit() && s.host.refuses(bytes, now))
}

// isUnproven reports whether a message is over the default limit, and larger than any that the worker has accepted.
func (s *messageSizes) isUnproven(bytes int) bool {
	return bytes > max(defaultMessageBytes, s.connection.largestAccepted)
}

func (s *messageSizes) mustAwaitTrial(bytes int, now time.Time) bool {
	return s.isUnproven(bytes) && s.isUnproven(s.trial.bytes) && now.Before(s.trial.deadline)
}

// noteChosen reports whether a job of this size begins a trial.
func (s *messageSizes) noteChosen(bytes int, now time.Time) (beginsTrial bool) {
	if !s.isUnproven(bytes) || bytes <= s.trial.bytes {
		return false
	}
	s.trial = sizeTrial{bytes: bytes, deadline: now.Add(refusalTime)}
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
	case bytes <= max(smallMessageBytes, s.connection.largestAccepted):
		return false
	case bytes > defaultMessageBytes:
		if s.connection.refusals == 0 {
			s.noteRefusalOfHost(bytes, now)
		}
		s.noteRefusalOfConnection(bytes, now)
	// Few workers have lowered their limit, so a smaller message must close two streams, and each at once.
	case now.Sub(s.largestSentAt) > refusalTime:
		return false
	case s.connection.unconfirmedRefusal == 0:
		s.connection.unconfirmedRefusal = bytes
	default:
		s.noteRefusalOfConnection(bytes, now)
	}
	return true
}

// largestLikelyArrived returns the size up to which messages count as having arrived, on a stream that has closed on
// a refusal. The largest message need not be the refused one: the worker may have refused an earlier one.
func (s *messageSizes) largestLikelyArrived() int {
	mayHaveLoweredLimit := s.largestSent <= defaultMessageBytes || s.connection.unconfirmedRefusal != 0
	if mayHaveLoweredLimit {
		return max(smallMessageBytes, s.connection.largestAccepted)
	}
	return max(defaultMessageBytes, s.connection.largestAccepted)
}

// smallestRefused returns the size from which messages count as refused, after one has been. It is a little less than
// that message's, since the size of a turn changes with its times, and similar instances have similar sizes.
func (s *messageSizes) smallestRefused(bytes int) int {
	likelyAccepted := s.connection.largestAccepted
	if bytes > defaultMessageBytes {
		likelyAccepted = max(likelyAccepted, defaultMessageBytes)
	}
	return max(bytes-bytes/32, likelyAccepted+1)
}

func (s *messageSizes) noteRefusalOfConnection(bytes int, now time.Time) {
	r := s.connection
	r.blockedFrom = s.smallestRefused(bytes)
	pause := connectionPauses[min(r.refusals, len(connectionPauses)-1)]
	r.blockedUntil = now.Add(pause)
	r.refusals++
}

func (s *messageSizes) noteRefusalOfHost(bytes int, now time.Time) {
	r := s.host
	r.blockedFrom = s.smallestRefused(bytes)
	r.refusals++
	if r.refusals >= refusalsOfAHost {
		r.blockedUntil = now.Add(poll.Doubled(firstHostPause, r.refusals-refusalsOfAHost, longestHostPause))
	}
}
