// Package limit states the bounds on what users hand to a hub, and checks them.
// They are the same on every back end, and are checked before anything is written.
package limit

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/tracking"
)

// The bounds.
const (
	PayloadBytes = 32 << 20
	// NameChars bounds an ID, a name or the key of a tag.
	NameChars = 256
	TagBytes  = 128 << 10
	// HistoryEvents allows a fan-out of 100,000, which needs at most 400,000 events.
	HistoryEvents = 500_000
	HistoryBytes  = 1 << 30
	Partitions    = 64
	// Branches bounds the branches that one execution runs at a time.
	Branches = 10_000
	// LockSet bounds the entities in one lock.
	LockSet = 1000
	// Sends and SendBytes bound the messages that one operation sends.
	Sends     = 10_000
	SendBytes = 256 << 20
	// Ancestors bounds the ancestors that a child records beside its parent.
	Ancestors = 8
	// UnreadNames bounds the names of the events that a status counts as unread.
	UnreadNames = 100
	// PageSize bounds the instances in one page.
	PageSize        = 1000
	DefaultPageSize = 100
	// Priority bounds a priority, above and below zero.
	Priority = 1_000_000
	// QueueChars bounds the name of a queue, and LimitChars that of a limit.
	QueueChars = 40
	LimitChars = 64
	// Limits bounds the limits that a hub has.
	Limits = 1000
	// Places bounds the calls and instances that hold a place under one key of a limit.
	Places = 10_000
	// WaitingCalls and WaitingBytes bound the activities that wait under one key, and their inputs.
	WaitingCalls = 500_000
	WaitingBytes = 1 << 30
	// Requests and RequestsOfOneName bound the requests that one instance has taken in and not answered.
	Requests          = 4000
	RequestsOfOneName = 1000
	// Streams bounds the streams of one instance, and ItemBytes one item of a stream.
	Streams   = 1000
	ItemBytes = 64 << 10
	// EpisodeItemBytes bounds the items that an orchestration sends between two waits.
	EpisodeItemBytes = 16 << 20
	// ProgressBytes bounds a value that an activity reports as its progress.
	ProgressBytes = 64 << 10
	// ScheduleChars bounds the name of a schedule, and ScheduleInputBytes its input.
	ScheduleChars      = 200
	ScheduleInputBytes = 1 << 20
	// DeclaredSchedules bounds the schedules that one registry declares.
	DeclaredSchedules = 1000
	// ScheduleRuns bounds the live runs of one schedule. A catch-up or a backfill goes on only below BacklogRuns.
	ScheduleRuns = 1000
	BacklogRuns  = 100
	// BackfillTimes bounds the times that wait to start once a backfill has been added.
	BackfillTimes = 100_000
	// FinishedRuns and ScheduleSkips bound the finished runs and the series of skipped times that a schedule lists.
	FinishedRuns  = 20
	ScheduleSkips = 500
	// NextTimes is how many of its next times a schedule shows.
	NextTimes = 5
	// ReplyBytes leaves a page or a batch within the 4 MiB that most gRPC clients accept.
	ReplyBytes = 3 << 20
	// DuplicateWindow is how long the ID of a message is remembered at the least.
	DuplicateWindow = 24 * time.Hour
)

// ErrInvalid is matched by every refusal of bad input.
var ErrInvalid = errors.New("invalid argument")

// refusal is an error that matches ErrInvalid. Package task knows it by its name, to keep that name out of failures.
type refusal string

func (r refusal) Error() string        { return string(r) }
func (r refusal) Is(target error) bool { return target == ErrInvalid }

// Refuse returns an error with this text that matches [ErrInvalid].
func Refuse(text string) error { return refusal(text) }

func refusef(format string, args ...any) error { return refusal(fmt.Sprintf(format, args...)) }

// These list the statuses that an instance can have. No caller may change them.
var (
	LiveStatuses     = []history.Status{history.Pending, history.Running, history.Suspended}
	FinishedStatuses = []history.Status{history.Completed, history.Failed, history.Terminated, history.Canceled}
	Statuses         = slices.Concat(LiveStatuses, FinishedStatuses)
)

// ParseStatus finds a status by its name, in any case.
func ParseStatus(name string) (history.Status, error) {
	names := make([]string, len(Statuses))
	for i, s := range Statuses {
		names[i] = string(s)
		if strings.EqualFold(names[i], name) {
			return s, nil
		}
	}
	return "", refusef("%.40q is not a status; use one of %s", name, strings.Join(names, ", "))
}

// StorableTime moves a time to within the years 1970 to 9998. Other systems use the least
// and greatest times that they have for "always" and "never".
func StorableTime(t time.Time) time.Time {
	if last := time.Date(9998, 12, 31, 0, 0, 0, 0, time.UTC); t.After(last) {
		return last
	}
	return ids.Later(t.UTC(), time.Unix(0, 0).UTC())
}

// JSONGrowth bounds how many times larger text becomes in JSON, which may write one byte as an escape of six.
const JSONGrowth = 7

// EventSize returns what an event counts towards [HistoryBytes].
func EventSize(e history.Event) int { return len(e.Payload.Text()) + FailureSize(e.Failure) }

// StatusSize estimates the bytes that an instance takes in a reply.
func StatusSize(in tracking.Instance) int {
	const otherFields = 512
	payloads := len(in.Input.Text()) + len(in.Output.Text()) + len(in.CustomStatus.Text())
	return otherFields + payloads + len(in.ID) + len(in.Stalled) + FailureSize(in.Failure) + TagsSize(in.Tags)
}

// TagsSize returns what tags count towards [TagBytes].
func TagsSize(tags map[string]string) (n int) {
	for key, value := range tags {
		n += len(key) + len(value)
	}
	return n
}

// ShortHiding is the longest that a message which has no due time is hidden, unless a worker has longer locks. A move
// from a store that does not show such a message waits for that long.
const ShortHiding = time.Minute
