package remote

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/taskhub-go/durable/internal/protocol"
)

// envelopeBytes is more than a work item needs for its token.
const envelopeBytes = 48

// request is a job in the form in which a worker gets it.
type request struct {
	// work has no token. It is shared by the job's deliveries, and never changed.
	work *pb.WorkItem
	// bytes is the size of the message, or a little more.
	bytes int
	// toFetch is the history that the worker is told to fetch, if any.
	toFetch []*pb.HistoryEvent
}

func newRequest(work *pb.WorkItem) *request {
	return &request{work: work, bytes: proto.Size(work) + envelopeBytes}
}

// withToken returns the message for one delivery.
func (r *request) withToken(token string) *pb.WorkItem {
	return &pb.WorkItem{Request: r.work.GetRequest(), CompletionToken: token}
}

// sizeInList returns the bytes that an event takes in a request, with its tag and its length.
func sizeInList(e *pb.HistoryEvent) int { return 1 + protowire.SizeBytes(proto.Size(e)) }
