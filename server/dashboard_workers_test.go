package server

import (
	"testing"

	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/taskhub"
)

func TestHubKnowsWhatItsSDKWorkersCanRunWhileTheyAreConnected(t *testing.T) {
	s := newSite(t, Options{})
	untilConnected := func(n int) (connected []taskhub.SDKWorker) {
		s.until("the hub knows of its SDK workers", func() bool {
			workers := must(s.hub.Workers(s.ctx, nil))(s)
			if len(workers) == 0 {
				return false
			}
			connected = workers[0].SDKWorkers
			return len(connected) == n
		})
		return connected
	}
	listed := s.connect(&pb.GetWorkItemsRequest{WorkItemFilters: &pb.WorkItemFilters{
		Orchestrations: []*pb.OrchestrationFilter{{Name: "Ship", Versions: []string{"2", "1"}}, {Name: "Bill"}},
		Activities:     []*pb.ActivityFilter{{Name: "Weigh"}},
		Entities:       []*pb.EntityFilter{{Name: "Parcel"}},
	}})
	s.connect(&pb.GetWorkItemsRequest{})
	connected := untilConnected(2)
	same(s, "code", connected[0].Code, taskhub.WorkerCode{
		Queues:         []string{"default"},
		Orchestrations: map[string][]string{"Ship": {"1", "2"}, "Bill": nil},
		Activities:     []string{"Weigh"},
		Entities:       []string{"parcel"},
	})
	s.request("GET /workers", "", 200, "Ship, version 2", "Bill, any version", "does not list its names")

	listed.hangUp()
	same(s, "the worker that is left is unlisted", untilConnected(1)[0].Unlisted, true)
}
