package remote

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/executor"
	"github.com/taskhub-go/durable/internal/poll"
	pb "github.com/taskhub-go/durable/internal/protocol"
)

const mebibyte = 1 << 20

// limitedWorker answers each turn at once. On a message over its limit it closes its stream, and opens another a
// second later.
type limitedWorker struct {
	limit atomic.Int64
	// changesPort says that each stream comes from a new connection.
	changesPort bool
	breaks      atomic.Int32
	// refusedToken is that of the last item on which the worker has closed its stream.
	refusedToken atomic.Pointer[string]
}

func emptyPool() *Pool {
	return New(new(executor.Registry).Serving([]string{""}), func() {}, zap.NewNop())
}

func (w *limitedWorker) connect(t *testing.T, p *Pool, host string, limit int) {
	w.limit.Store(int64(limit))
	go func() {
		for port := 1; t.Context().Err() == nil; {
			w.serve(t.Context(), p, Origin{Peer: fmt.Sprint(host, ":", port)})
			_ = poll.Sleep(t.Context(), time.Second)
			if w.changesPort {
				port++
			}
		}
	}()
	synctest.Wait()
}

func (w *limitedWorker) serve(ctx context.Context, p *Pool, origin Origin) {
	ctx, closeStream := context.WithCancel(ctx)
	defer closeStream()
	refused := false
	_ = p.Serve(ctx, origin, nil, nil, func(item *pb.WorkItem) error {
		switch {
		case refused:
		case int64(proto.Size(item)) > w.limit.Load():
			refused = true
			w.breaks.Add(1)
			w.refusedToken.Store(new(item.GetCompletionToken()))
			time.AfterFunc(time.Millisecond, closeStream)
		default:
			p.CompleteTurn(origin.Peer, &pb.OrchestratorResponse{CompletionToken: item.GetCompletionToken()})
		}
		return nil
	})
}

var filler = strings.Repeat("x", 16*mebibyte)

// expectTurn runs a turn of about so many bytes. Want is a part of its error, or "" for none.
func expectTurn(t *testing.T, p *Pool, bytes int, want string) {
	t.Helper()
	open, _ := p.Orchestration("A", "")
	self := history.Address{InstanceID: fmt.Sprint(bytes)}
	_, err := open(nil).Run(t.Context(), []history.Event{
		{Kind: history.OrchestratorStarted},
		{Kind: history.ExecutionStarted, Target: self, Payload: history.TextPayload(filler[:bytes])},
	})
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("a turn of %d bytes: error = %v, want %q", bytes, err, want)
	}
}

func (w *limitedWorker) expectBreaks(t *testing.T, want int32) {
	t.Helper()
	if got := w.breaks.Load(); got != want {
		t.Errorf("%d streams have broken, want %d", got, want)
	}
}

func TestRefusalsGrowRare(t *testing.T) {
	for name, c := range map[string]struct {
		limit, bytes int
		changesPort  bool
		breaks       int32
	}{
		"default limit":                {limit: 4 * mebibyte, bytes: 5 * mebibyte, breaks: 3},
		"lowered limit":                {limit: mebibyte, bytes: 2 * mebibyte, breaks: 4},
		"a connection for each stream": {limit: 4 * mebibyte, bytes: 5 * mebibyte, changesPort: true, breaks: 8},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, w := emptyPool(), &limitedWorker{changesPort: c.changesPort}
				w.connect(t, p, "host", c.limit)
				for range 20 {
					expectTurn(t, p, c.limit-1000, "")
					expectTurn(t, p, c.bytes, "too large")
					time.Sleep(61 * time.Second)
				}
				w.expectBreaks(t, c.breaks)
			})
		})
	}
}

func TestLargeTurnsAreTriedOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := emptyPool(), new(limitedWorker)
		w.connect(t, p, "host", 4*mebibyte)
		var turns sync.WaitGroup
		for size := 5; size < 10; size++ {
			turns.Go(func() { expectTurn(t, p, size*mebibyte, "too large") })
			synctest.Wait()
		}
		turns.Wait()
		w.expectBreaks(t, 1)
	})
}

func TestRefusalCoversSimilarSizesAboveTheDefaultLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := emptyPool(), new(limitedWorker)
		w.connect(t, p, "host", 4*mebibyte)
		expectTurn(t, p, 4*mebibyte+2000, "too large")
		expectTurn(t, p, 4*mebibyte+1000, "4.1 MiB, which is too large")
		expectTurn(t, p, 4*mebibyte-1000, "")
		w.expectBreaks(t, 1)
	})
}

func TestTurnThatIsLostBehindALargeOneIsSentAgainSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := emptyPool(), new(limitedWorker)
		w.connect(t, p, "host", 4*mebibyte)
		var large sync.WaitGroup
		defer large.Wait()
		large.Go(func() { expectTurn(t, p, 5*mebibyte, "too large") })
		synctest.Wait()
		began := time.Now()
		expectTurn(t, p, 1, "")
		if waited := time.Since(began); waited > 2*time.Second {
			t.Errorf("the turn has waited for %v, and its worker was back after a second", waited)
		}
	})
}

func TestRaisedLimitIsUsedToTheFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, plain, raised := emptyPool(), new(limitedWorker), new(limitedWorker)
		raised.connect(t, p, "raised", 8*mebibyte)
		expectTurn(t, p, 9*mebibyte, "too large")
		expectTurn(t, p, 5*mebibyte, "")

		// The worker that has raised its limit now comes second, and is still preferred.
		plain.connect(t, p, "plain", 4*mebibyte)
		p.mu.Lock()
		p.workers[0], p.workers[1] = p.workers[1], p.workers[0]
		p.mu.Unlock()
		expectTurn(t, p, 7*mebibyte, "")
		plain.expectBreaks(t, 0)
	})
}

func TestStreamThatClosesForAnotherCauseCondemnsNothing(t *testing.T) {
	for name, putRight := range map[string]func(*Pool, *limitedWorker){
		"time passes": func(*Pool, *limitedWorker) { time.Sleep(connectionPauses[0]) },
		"a late answer comes": func(p *Pool, w *limitedWorker) {
			p.CompleteTurn("", &pb.OrchestratorResponse{CompletionToken: *w.refusedToken.Load()})
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, w := emptyPool(), new(limitedWorker)
				w.connect(t, p, "host", 0)
				expectTurn(t, p, 5*mebibyte, "too large")
				w.limit.Store(16 * mebibyte)
				putRight(p, w)
				expectTurn(t, p, 5*mebibyte, "")
			})
		})
	}
}

func TestWorkerThatDoesNotReturnIsMissed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, w := emptyPool(), new(limitedWorker)
		go w.serve(t.Context(), p, Origin{})
		synctest.Wait()
		expectTurn(t, p, 5*mebibyte, "too large")
		expectTurn(t, p, 1, "no SDK worker that has orchestration A is connected")
	})
}

func TestBatchCountsMoreThanItsInputs(t *testing.T) {
	p := emptyPool()
	p.batchLimits.Add("e", 100_000)
	operations := make([]history.Message, 20_000)
	for i := range operations {
		operations[i].Event.Name = filler[:256]
	}
	if size := p.batchSize("e", history.Payload{}, operations); size*256 > defaultMessageBytes {
		t.Errorf("a batch has %d operations, whose names alone are over the default limit", size)
	}
}
