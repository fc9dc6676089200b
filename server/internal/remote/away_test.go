package remote

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

// openStream connects a worker that answers nothing. The function that it returns ends the stream with an error.
func openStream(t *testing.T, p *Pool, peer string, r *pb.GetWorkItemsRequest) (end func(error)) {
	ctx, cancel := context.WithCancelCause(t.Context())
	go func() { _ = p.Serve(ctx, Origin{Peer: peer}, nil, r, func(*pb.WorkItem) error { return nil }) }()
	synctest.Wait()
	return func(err error) {
		cancel(err)
		synctest.Wait()
	}
}

// startActivity runs an activity of about so many bytes, and returns a channel for its result.
func startActivity(t *testing.T, p *Pool, step, bytes int) chan executor.ActivityResult {
	result := make(chan executor.ActivityResult, 1)
	event := history.Event{Step: step, Payload: history.TextPayload(filler[:bytes])}
	go func() { result <- p.runActivity(t.Context(), history.Message{ID: fmt.Sprint(step), Event: event}) }()
	synctest.Wait()
	return result
}

// awaitResult has a limit, since a stream's pings would keep the fake clock running for ever.
func awaitResult(t *testing.T, result chan executor.ActivityResult) executor.ActivityResult {
	t.Helper()
	select {
	case r := <-result:
		return r
	case <-time.After(2 * keptActivityLife):
		t.Fatal("the activity is still open")
		return executor.ActivityResult{}
	}
}

func TestOnlyActivitiesThatHaveArrivedAreKept(t *testing.T) {
	for name, c := range map[string]struct {
		sizes []int
		kept  string
	}{
		"default limit":    {[]int{1, mebibyte, 5 * mebibyte, 1}, "[true true false false]"},
		"lowered limit":    {[]int{1, 2 * mebibyte, 1, 3 * mebibyte}, "[true false false false]"},
		"nothing is large": {[]int{1, 1}, "[false false]"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := emptyPool()
				end := openStream(t, p, "peer", nil)
				var results []chan executor.ActivityResult
				for step, bytes := range c.sizes {
					results = append(results, startActivity(t, p, step, bytes))
				}
				end(nil)
				var kept []bool
				for _, result := range results {
					kept = append(kept, len(result) == 0)
				}
				if fmt.Sprint(kept) != c.kept {
					t.Errorf("kept = %v, want %s", kept, c.kept)
				}
			})
		})
	}
}

func TestKeptActivityIsReleasedInTheEnd(t *testing.T) {
	stopped := executor.ActivityResult{Kind: executor.Interrupted}
	lost := executor.ActivityResult{Kind: executor.WorkerLost}
	for name, c := range map[string]struct {
		// then is what the worker does after it has been sent a message that is too large.
		then  func(t *testing.T, p *Pool, end func(error))
		want  executor.ActivityResult
		after time.Duration
	}{
		"dies":       {func(_ *testing.T, _ *Pool, end func(error)) { end(ErrDied) }, lost, 0},
		"stays away": {func(_ *testing.T, _ *Pool, end func(error)) { end(nil) }, stopped, returnTime},
		"is replaced by another": {func(t *testing.T, p *Pool, end func(error)) {
			end(nil)
			openStream(t, p, "other", nil)
		}, stopped, returnTime},
		"returns and dies": {func(t *testing.T, p *Pool, end func(error)) {
			end(nil)
			openStream(t, p, "peer", nil)(ErrDied)
		}, lost, 0},
		"returns and never answers": {func(t *testing.T, p *Pool, end func(error)) {
			end(nil)
			openStream(t, p, "peer", nil)
		}, stopped, keptActivityLife},
		"returns before its stream has ended": {func(t *testing.T, p *Pool, end func(error)) {
			openStream(t, p, "peer", nil)
			end(nil)
		}, stopped, keptActivityLife},
		"returns and refuses again": {func(t *testing.T, p *Pool, end func(error)) {
			end(nil)
			endAgain := openStream(t, p, "peer", nil)
			startActivity(t, p, 3, mebibyte)
			endAgain(nil)
		}, stopped, returnTime},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := emptyPool()
				end := openStream(t, p, "peer", nil)
				running := startActivity(t, p, 1, mebibyte)
				startActivity(t, p, 2, 5*mebibyte)
				time.Sleep(time.Millisecond)
				began := time.Now()
				c.then(t, p, end)
				got := awaitResult(t, running)
				if got.Kind != c.want.Kind || time.Since(began) != c.after {
					t.Errorf("%v after %v, want %v after %v", got.Kind, time.Since(began), c.want.Kind, c.after)
				}
			})
		})
	}
}

func TestKeptActivityTakesASlotOfTheReturnedWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := emptyPool()
		end := openStream(t, p, "peer", nil)
		startActivity(t, p, 1, 1)
		startActivity(t, p, 2, 5*mebibyte)
		end(nil)
		openStream(t, p, "peer", &pb.GetWorkItemsRequest{MaxConcurrentActivityWorkItems: 1})
		got := awaitResult(t, startActivity(t, p, 3, 1))
		if got.Kind != executor.Declined {
			t.Errorf("an activity for which the worker has no room: %+v", got)
		}
	})
}
