package remote

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// These tests cover what takes too long on a real clock.

// newPool returns a pool with one worker, whose stream is send.
func newPool(t *testing.T, r *pb.GetWorkItemsRequest, send func(*Pool, *pb.WorkItem)) *Pool {
	p := emptyPool()
	go func() {
		_ = p.Serve(t.Context(), Origin{Peer: "peer"}, nil, r, func(item *pb.WorkItem) error {
			send(p, item)
			return nil
		})
	}()
	synctest.Wait()
	return p
}

func TestSilentWorkerIsPingedAndGivenUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		items := make(chan *pb.WorkItem, 100)
		oneSlot := &pb.GetWorkItemsRequest{MaxConcurrentOrchestrationWorkItems: 1}
		p := newPool(t, oneSlot, func(_ *Pool, item *pb.WorkItem) { items <- item })
		open, _ := p.Orchestration("A", "")
		began := time.Now()
		_, err := open(nil).Run(t.Context(), []history.Event{{Kind: history.OrchestratorStarted}})
		gaveUp := err != nil && strings.Contains(err.Error(), "has not answered")
		if !gaveUp || time.Since(began) >= executor.YieldLimit {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
		first := <-items
		second := <-items
		if first.GetOrchestratorRequest() == nil || second.GetHealthPing() == nil {
			t.Error("the worker did not get a turn and then a ping")
		}
		healthy := newWorker(Origin{Peer: "other"}, nil, nil)
		if err := p.join(healthy); err != nil {
			t.Fatal(err)
		}
		p.mu.Lock()
		p.workers[0].usesTokens = true
		if next, _ := p.choose(&job{whole: new(request)}); next != healthy {
			t.Error("the silent worker would get the next turn too")
		}
		p.mu.Unlock()
		time.Sleep(orphanLife + time.Second)
		p.mu.Lock()
		defer p.mu.Unlock()
		if len(p.byToken)+len(p.byAddress)+p.workers[0].busy[turn] != 0 {
			t.Error("the turn is still remembered")
		}
	})
}

func TestActivitiesThatFindNoRoomGoBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, &pb.GetWorkItemsRequest{MaxConcurrentActivityWorkItems: 1}, func(*Pool, *pb.WorkItem) {})
		declined := make(chan executor.ActivityResult, 100)
		for i := range 1 + maxWaitingActivities + 5 {
			m := history.Message{ID: fmt.Sprint(i), Event: history.Event{Step: i}}
			go func() { declined <- p.runActivity(t.Context(), m) }()
		}
		for _, want := range []int{5, 5 + maxWaitingActivities} {
			synctest.Wait()
			if len(declined) != want {
				t.Errorf("%d have gone back, want %d", len(declined), want)
			}
			time.Sleep(slotWait)
		}
		if result := <-declined; result.Kind != executor.Declined {
			t.Errorf("result = %+v", result)
		}
	})
}

func TestBatchesFollowTheSpeedOfTheirEntity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, nil, func(p *Pool, item *pb.WorkItem) {
			r := item.GetEntityRequestV2()
			if r.GetInstanceId() == "@slow@" {
				time.Sleep(time.Duration(len(r.GetOperationRequests())) * batchTime / 4)
			}
			p.CompleteBatch(&pb.EntityBatchResult{
				CompletionToken: item.GetCompletionToken(),
				Results:         make([]*pb.OperationResult, len(r.GetOperationRequests())),
			})
		})
		for id, want := range map[string]string{"@slow@": "[16 4 4]", "@quick@": "[16 32 64]"} {
			var sizes []int
			for range 3 {
				b, err := p.runBatch(context.Background(), id, history.Payload{}, make([]history.Message, 1000))
				sizes = append(sizes, len(b.Results))
				if err != nil {
					t.Fatal(err)
				}
			}
			if fmt.Sprint(sizes) != want {
				t.Errorf("%s: sizes %v, want %s", id, sizes, want)
			}
		}
	})
}
