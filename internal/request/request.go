// Package request holds the stored form of the replies to requests. It does no I/O.
//
// Each reply is a blob, whose name derives from the request's key. So a caller finds it with one read, whatever has
// become of the history.
package request

import (
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/series"
)

// Outcome says what has become of a request. It is stored, and labels the metric that counts requests.
type Outcome string

// The outcomes.
const (
	// Replied and Failed say that the code has replied, with a value or with an error.
	Replied Outcome = "Replied"
	Failed  Outcome = "Failed"
	// Refused says that the code cannot read the request.
	Refused Outcome = "Refused"
	// NotTaken says that the run has ended before its code took the request.
	NotTaken Outcome = "NotTaken"
	// NotAnswered says that the code took the request, and that the run has ended without a reply.
	NotAnswered Outcome = "NotAnswered"
	// LeftBehind says that the code took the request, and has continued as new without a reply.
	LeftBehind Outcome = "LeftBehind"
	// Unknown says that the run has been purged or replaced, and has left no word of the request. It is never stored.
	Unknown Outcome = "Unknown"
)

// Reply is the answer to a request. Its JSON form is stored.
//
//json:label stored/reply
type Reply struct {
	Outcome Outcome          `json:"outcome"`
	Value   history.Payload  `json:"value,omitzero"`
	Failure *history.Failure `json:"failure,omitzero"`
	// Problem says for a person why a request is refused.
	Problem string `json:"problem,omitzero"`
}

// ID returns the ID of the request with a name and a key, which is also the ID of its message.
func ID(series, name, key string) string {
	return ids.Derive(series, "request", ids.EventKey(name), key)
}

// Name identifies a reply.
type Name struct {
	InstanceID, Series, RequestID string
}

const filePrefix, fileSuffix = "reply-", ".json"

// String returns the name of the reply's blob.
func (n Name) String() string {
	return series.Blob{InstanceID: n.InstanceID, Series: n.Series, File: filePrefix + n.RequestID + fileSuffix}.Name()
}

// IDInFile returns the ID of the request whose reply has this file name within its series.
func IDInFile(file string) (id string, isReply bool) {
	return strings.CutPrefix(strings.TrimSuffix(file, fileSuffix), filePrefix)
}
