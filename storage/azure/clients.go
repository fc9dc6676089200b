package azure

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"regexp"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azqueue"

	"github.com/taskhub-go/durable/internal/telemetry"
)

// clients are the SDK's clients of one account.
type clients struct {
	blobService  *service.Client
	queueService *azqueue.ServiceClient
	tableService *aztables.ServiceClient
}

// The service gives up on a table or queue call after 30 s. A blob can be large.
// A renewal must leave time for another try before its lock or lease ends.
const (
	callTimeout    = 35 * time.Second
	blobTimeout    = 5 * time.Minute
	renewalTimeout = 4 * time.Second
)

// retries bridge a hiccup of about a second. The engine rides out anything longer.
func retries(timeout time.Duration) policy.RetryOptions {
	return policy.RetryOptions{
		MaxRetries: 3, RetryDelay: 100 * time.Millisecond, MaxRetryDelay: 5 * time.Second, TryTimeout: timeout, ShouldRetry: isPassing,
	}
}

func renewing(ctx context.Context) context.Context {
	return policy.WithRetryOptions(ctx, retries(renewalTimeout))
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
		DisableCompression:    true, // blobs are gzip already, and must arrive so
	}}
}

func connect(a account, transport policy.Transporter, gate policy.Policy, recorder *telemetry.Recorder) (c clients, err error) {
	options := func(service string, timeout time.Duration, policies ...policy.Policy) azcore.ClientOptions {
		return azcore.ClientOptions{
			Transport: transport, PerCallPolicies: append(policies, gate), PerRetryPolicies: []policy.Policy{metered(recorder, service)}, Retry: retries(timeout),
		}
	}
	blob := &service.ClientOptions{ClientOptions: options("blob", blobTimeout)}
	queue := &azqueue.ClientOptions{ClientOptions: options("queue", callTimeout, policyFunc(mendQueueRequest))}
	table := &aztables.ClientOptions{ClientOptions: options("table", callTimeout, policyFunc(mendTableRequest))}

	var errs [3]error
	switch {
	case a.credential != nil:
		c.blobService, errs[0] = service.NewClient(a.blob, a.credential, blob)
		c.queueService, errs[1] = azqueue.NewServiceClient(a.queue, a.credential, queue)
		c.tableService, errs[2] = aztables.NewServiceClient(a.table, a.credential, table)
	case a.signature != "":
		c.blobService, errs[0] = service.NewClientWithNoCredential(a.blob+"?"+a.signature, blob)
		c.queueService, errs[1] = azqueue.NewServiceClientWithNoCredential(a.queue+"?"+a.signature, queue)
		c.tableService, errs[2] = aztables.NewServiceClientWithNoCredential(a.table+"?"+a.signature, table)
	default:
		blobKey, blobErr := service.NewSharedKeyCredential(a.name, a.key)
		queueKey, queueErr := azqueue.NewSharedKeyCredential(a.name, a.key)
		tableKey, tableErr := aztables.NewSharedKeyCredential(a.name, a.key)
		if err := cmp.Or(blobErr, queueErr, tableErr); err != nil {
			return c, err
		}
		c.blobService, errs[0] = service.NewClientWithSharedKeyCredential(a.blob, blobKey, blob)
		c.queueService, errs[1] = azqueue.NewServiceClientWithSharedKeyCredential(a.queue, queueKey, queue)
		c.tableService, errs[2] = aztables.NewServiceClientWithSharedKey(a.table, tableKey, table)
	}
	return c, errors.Join(errs[:]...)
}

// metered records each try, since each is billed. An answer such as "not found" is no failure.
func metered(recorder *telemetry.Recorder, service string) policyFunc {
	return func(req *policy.Request) (*http.Response, error) {
		began := time.Now()
		resp, err := req.Next()
		failed := err != nil || resp.StatusCode >= http.StatusInternalServerError ||
			runtime.HasStatusCode(resp, http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusTooManyRequests)
		recorder.Request(service+" "+req.Raw().Method, failed, time.Since(began))
		return resp, err
	}
}

// A transaction's own status is 202 whatever became of it.
var passingInside = regexp.MustCompile(`\nHTTP/1\.1 (408|429|50[0234]) `)

// isPassing reports whether an attempt is worth repeating.
func isPassing(resp *http.Response, err error) bool {
	if err != nil {
		return true
	}
	if resp.StatusCode == http.StatusAccepted {
		body, _ := runtime.Payload(resp) // without it there is nothing to go by
		return passingInside.Match(body)
	}
	return runtime.HasStatusCode(resp, http.StatusRequestTimeout, http.StatusTooManyRequests,
		http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout)
}

type policyFunc func(*policy.Request) (*http.Response, error)

func (f policyFunc) Do(req *policy.Request) (*http.Response, error) { return f(req) }
