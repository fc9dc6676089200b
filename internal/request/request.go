// Package request holds the stored form of the replies to requests. It does no I/O.
//
// Each reply is a blob, whose name derives from the request's key. So a caller finds it with one read, whatever has
// become of the history. The replies of an instance ID form a series. A series outlasts a continue-as-new and the
// replacement of a finished run, and ends with a purge.
package request

import (
	"strings"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/ids"
	"github.com/taskhub-go/durable/internal/storage"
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

// folder stands in the names of replies where other blobs have an incarnation.
const folder = "replies"

// Prefix returns what the names of the replies of every series of an instance ID start with.
func Prefix(instanceID string) string {
	return storage.BlobPrefix(history.Address{InstanceID: instanceID, Incarnation: folder})
}

// SeriesPrefix returns what the names of the replies of one series start with.
func SeriesPrefix(instanceID, series string) string { return Prefix(instanceID) + series + "/" }

// Name identifies a reply.
type Name struct {
	InstanceID, Series, RequestID string
}

const extension = ".json"

// String returns the name of the reply's blob.
func (n Name) String() string { return SeriesPrefix(n.InstanceID, n.Series) + n.RequestID + extension }

// ParseName is the inverse of [Name.String]. It reports false for the name of any other blob.
func ParseName(blob string) (_ Name, isReply bool) {
	parts := strings.Split(blob, "/")
	if len(parts) != 4 {
		return Name{}, false
	}
	// A folder that ends in mid-escape stands for an ID that ends in a dot.
	instanceID, _ := storage.UnescapeID(parts[0])
	n := Name{InstanceID: instanceID, Series: parts[2], RequestID: strings.TrimSuffix(parts[3], extension)}
	return n, n.String() == blob
}
