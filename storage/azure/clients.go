package azure

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue"
	"golang.org/x/sync/errgroup"

	"github.com/taskhub-go/durable/internal/telemetry"
)

// clients are the SDK's clients of one account.
type clients struct {
	blobService  *service.Client
	queueService *azqueue.ServiceClient
	tableService *aztables.ServiceClient
}

// clientOptions are the options of each of the clients.
type clientOptions struct {
	blob  *service.ClientOptions
	queue *azqueue.ClientOptions
	table *aztables.ClientOptions
}

// These timeouts bound one try of a request.
const (
	// callTimeout is for tables and queues, where the service itself gives up after 30 s.
	callTimeout = 35 * time.Second
	// blobTimeout allows for a large blob.
	blobTimeout = 5 * time.Minute
	// shortTimeout leaves time for another try before a lock or a lease ends.
	shortTimeout = 4 * time.Second
)

// retryOptions bridge a fault of about a second. The engine rides out anything longer.
func retryOptions(timeout time.Duration) policy.RetryOptions {
	return policy.RetryOptions{
		MaxRetries:    3,
		RetryDelay:    100 * time.Millisecond,
		MaxRetryDelay: 5 * time.Second,
		TryTimeout:    timeout,
		ShouldRetry:   isTransient,
	}
}

// withShortTries is for the requests that a lock or a lease depends on.
func withShortTries(ctx context.Context) context.Context {
	return policy.WithRetryOptions(ctx, retryOptions(shortTimeout))
}

var transientStatuses = []int{
	http.StatusRequestTimeout,
	http.StatusTooManyRequests,
	http.StatusInternalServerError,
	http.StatusBadGateway,
	http.StatusServiceUnavailable,
	http.StatusGatewayTimeout,
}

// isTransient reports whether a try is worth repeating.
func isTransient(resp *http.Response, err error) bool {
	if err != nil {
		return true
	}
	if resp.StatusCode != http.StatusAccepted {
		return slices.Contains(transientStatuses, resp.StatusCode)
	}
	// A transaction's own status is 202 whatever became of it, and the real one is in the body.
	body, _ := runtime.Payload(resp) // A body that cannot be read shows no reason to try again.
	results := readResults(resp.Header.Get("Content-Type"), bytes.NewReader(body))
	return slices.ContainsFunc(results, func(r writeResult) bool {
		return slices.Contains(transientStatuses, r.status)
	})
}

// newTransport replaces the SDK's, which keeps too few connections for bursts.
func newTransport() *http.Client {
	return &http.Client{Transport: &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout:   5 * time.Second,
		ResponseHeaderTimeout: callTimeout,
		MaxIdleConnsPerHost:   128,
		IdleConnTimeout:       time.Minute,
		DisableCompression:    true, // Blobs are gzip already, and must arrive so.
	}}
}

// newClientOptions has every call pass through guard, and every try counted by the recorder.
func newClientOptions(transport policy.Transporter, guard policyFunc, recorder *telemetry.Recorder) clientOptions {
	common := func(serviceName, version string, timeout time.Duration, perCall ...policy.Policy) azcore.ClientOptions {
		return azcore.ClientOptions{
			Transport:        transport,
			PerCallPolicies:  append(perCall, withVersion(version), guard),
			PerRetryPolicies: []policy.Policy{recordTries(recorder, serviceName)},
			Retry:            retryOptions(timeout),
		}
	}
	forBlobs := common("blob", blobVersion, blobTimeout)
	forQueues := common("queue", queueVersion, callTimeout, policyFunc(fixQueueRequest))
	forQueues.PerRetryPolicies = append(forQueues.PerRetryPolicies, policyFunc(noteUnansweredTry))
	forTables := common("table", tableVersion, callTimeout, policyFunc(fixTableRequest))
	return clientOptions{
		blob:  &service.ClientOptions{ClientOptions: forBlobs},
		queue: &azqueue.ClientOptions{ClientOptions: forQueues},
		table: &aztables.ClientOptions{ClientOptions: forTables},
	}
}

func newClients(a account, o clientOptions) (clients, error) {
	var c clients
	var blobErr, queueErr, tableErr error
	switch {
	case a.credential != nil:
		c.blobService, blobErr = service.NewClient(a.blob, a.credential, o.blob)
		c.queueService, queueErr = azqueue.NewServiceClient(a.queue, a.credential, o.queue)
		c.tableService, tableErr = aztables.NewServiceClient(a.table, a.credential, o.table)
	case a.signature != "":
		c.blobService, blobErr = service.NewClientWithNoCredential(a.blob+"?"+a.signature, o.blob)
		c.queueService, queueErr = azqueue.NewServiceClientWithNoCredential(a.queue+"?"+a.signature, o.queue)
		c.tableService, tableErr = aztables.NewServiceClientWithNoCredential(a.table+"?"+a.signature, o.table)
	default:
		blobKey, blobKeyErr := service.NewSharedKeyCredential(a.name, a.key)
		queueKey, queueKeyErr := azqueue.NewSharedKeyCredential(a.name, a.key)
		tableKey, tableKeyErr := aztables.NewSharedKeyCredential(a.name, a.key)
		if err := cmp.Or(blobKeyErr, queueKeyErr, tableKeyErr); err != nil {
			return clients{}, err
		}
		c.blobService, blobErr = service.NewClientWithSharedKeyCredential(a.blob, blobKey, o.blob)
		c.queueService, queueErr = azqueue.NewServiceClientWithSharedKeyCredential(a.queue, queueKey, o.queue)
		c.tableService, tableErr = aztables.NewServiceClientWithSharedKey(a.table, tableKey, o.table)
	}
	return c, errors.Join(blobErr, queueErr, tableErr)
}

// recordTries records each try, since each is billed.
func recordTries(recorder *telemetry.Recorder, serviceName string) policyFunc {
	return func(req *policy.Request) (*http.Response, error) {
		began := time.Now()
		resp, err := req.Next()
		failed := err != nil || isFailure(resp.StatusCode)
		recorder.Request(serviceName+" "+req.Raw().Method, failed, time.Since(began))
		return resp, err
	}
}

// isFailure is false for an ordinary answer such as "not found".
func isFailure(status int) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooManyRequests:
		return true
	default:
		return status >= http.StatusInternalServerError
	}
}

type policyFunc func(*policy.Request) (*http.Response, error)

func (f policyFunc) Do(req *policy.Request) (*http.Response, error) { return f(req) }

// parallelCalls bounds the requests that one call of inParallel has in flight.
const parallelCalls = 16

// inParallel calls fn for the items side by side. After an error it starts no more calls, but lets those in flight
// finish: cutting one short would leave its outcome unknown.
func inParallel[T any](ctx context.Context, items []T, fn func(int, T) error) error {
	if len(items) == 1 {
		return fn(0, items[0])
	}
	group, untilError := errgroup.WithContext(context.WithoutCancel(ctx))
	group.SetLimit(parallelCalls)
	for i, item := range items {
		if untilError.Err() != nil {
			break
		}
		group.Go(func() error { return fn(i, item) })
	}
	return group.Wait()
}
