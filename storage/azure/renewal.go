package azure

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/taskhub-go/durable/internal/storage"
)

// Each update of a message replaces its receipt, and only the reply has the new one. So a renewal that is slow is never
// given up for another try: if it has taken effect, the next try would be refused, and the message could never be
// renewed or deleted again. But a request may also hang on its way to the service. So further requests are sent beside
// it. All have the same receipt, so at most one succeeds.

// maxRenewalRequests bounds the requests that one renewal has in flight.
const maxRenewalRequests = 4

// renew also reports whether any try went unanswered, the SDK's own retries included.
func (h queues) renew(ctx context.Context, u storage.Update) storage.Updated {
	var unanswered atomic.Bool
	outcome := h.sendRenewalRequests(context.WithValue(ctx, unansweredKey{}, &unanswered), u)
	outcome.Unanswered = unanswered.Load()
	return outcome
}

// sendRenewalRequests returns the first success of its requests. Without one it returns storage.ErrLockLost if any was
// refused.
func (h queues) sendRenewalRequests(ctx context.Context, u storage.Update) storage.Updated {
	var requests sync.WaitGroup
	defer requests.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	replies := make(chan storage.Updated, maxRenewalRequests)
	sent := 0
	send := func() {
		sent++
		requests.Go(func() { replies <- h.update(ctx, u) })
	}
	send()
	ticker := time.NewTicker(min(shortTimeout, traits.Round(u.Hide)/4))
	defer ticker.Stop()

	var outcome storage.Updated
	wasRefused := false
	for answered := 0; answered < sent; {
		select {
		case <-ticker.C:
			if sent < maxRenewalRequests && !wasRefused {
				send()
			}
		case reply := <-replies:
			answered++
			if reply.Err == nil {
				return reply
			}
			if wasRefused {
				continue
			}
			outcome = reply
			wasRefused = errors.Is(reply.Err, storage.ErrLockLost)
			// While the lock lasts, only an earlier request can have replaced the receipt, and its reply may yet come.
			// Later it may have been another reader, and the caller must hear of that at once.
			if wasRefused && storage.MayHaveEnded(u.HeldUntil) {
				return reply
			}
		}
	}
	return outcome
}

// unansweredKey is the key of the flag that noteUnansweredTry sets in a renewal's context.
type unansweredKey struct{}

// noteUnansweredTry is a policy for each try, because the SDK returns only the outcome of the last.
func noteUnansweredTry(req *policy.Request) (*http.Response, error) {
	resp, err := req.Next()
	unanswered, isRenewal := req.Raw().Context().Value(unansweredKey{}).(*atomic.Bool)
	if isRenewal && isUnanswered(resp, err) {
		unanswered.Store(true)
	}
	return resp, err
}

// isUnanswered reports whether a try may have reached the service, and has had no reply that says what became of it.
func isUnanswered(resp *http.Response, err error) bool {
	if err != nil {
		failure, isNetwork := errors.AsType[*net.OpError](err)
		neverConnected := isNetwork && failure.Op == "dial"
		return !neverConnected
	}
	// A busy service turns a request away. Any other fault of a server may have come after the request took effect.
	return resp.StatusCode >= http.StatusInternalServerError && resp.StatusCode != http.StatusServiceUnavailable
}
