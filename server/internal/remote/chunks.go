package remote

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/taskhub-go/durable/internal/limit"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// chunks collects the answer to a turn, which the .NET and Java SDKs may split. A chunk may come twice.
type chunks struct {
	byIndex map[int32]*pb.OrchestratorResponse
	bytes   int
}

// add returns the whole answer once its last chunk has come, and nil until then.
func (c *chunks) add(r *pb.OrchestratorResponse) (*pb.OrchestratorResponse, error) {
	isLast := !r.GetIsPartial()      //nolint:staticcheck // The field is deprecated, and still sent.
	statedIndex := r.GetChunkIndex() //nolint:staticcheck // The field is deprecated, and still sent.
	isFirst := statedIndex.GetValue() == 0 && c.byIndex == nil
	if isFirst && isLast {
		return r, nil
	}

	index := int32(len(c.byIndex))
	if statedIndex != nil {
		index = statedIndex.GetValue()
	}
	if c.byIndex == nil {
		c.byIndex = map[int32]*pb.OrchestratorResponse{}
	}
	c.byIndex[index] = r
	c.bytes += proto.Size(r)
	switch {
	case c.bytes > limit.HistoryBytes:
		return nil, fmt.Errorf("an SDK worker's answer is over the limit of %d MiB; "+
			"divide the work among children", limit.HistoryBytes>>20)
	case !isLast:
		return nil, nil
	case int(index) != len(c.byIndex)-1:
		return nil, fmt.Errorf("only %d of the %d chunks of an SDK worker's answer have come; "+
			"see that worker's log", len(c.byIndex), index+1)
	default:
		return c.merge(), nil
	}
}

// merge joins the chunks. Later chunks give 0 as the number of events processed, which a merge ignores.
func (c *chunks) merge() *pb.OrchestratorResponse {
	whole := new(pb.OrchestratorResponse)
	for _, index := range slices.Sorted(maps.Keys(c.byIndex)) {
		proto.Merge(whole, c.byIndex[index])
	}
	return whole
}
