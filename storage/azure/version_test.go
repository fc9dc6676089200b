package azure

import (
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/taskhub-go/durable/taskhub"
)

// versionRecorder notes the versions that requests name, under whatever spelling of the header.
type versionRecorder struct {
	next policy.Transporter
	mu   sync.Mutex
	// seen has the service of each request, followed by its versions.
	seen map[string]bool
}

func (r *versionRecorder) Do(req *http.Request) (*http.Response, error) {
	words := []string{strings.Split(req.URL.Host, ".")[1]}
	for name, values := range req.Header {
		if strings.EqualFold(name, "x-ms-version") {
			words = append(words, values...)
		}
	}
	r.mu.Lock()
	r.seen[strings.Join(words, " ")] = true
	r.mu.Unlock()
	return r.next.Do(req)
}

func TestEveryRequestNamesThePinnedVersion(t *testing.T) {
	inBed(t, func(b *bed) {
		registerSamples(b.reg)
		recorder := &versionRecorder{next: b.account.Transport(nil), seen: map[string]bool{}}
		hub := must(b.open(ConnectionString(b.account.ConnectionString(), Transport(recorder)), taskhub.Options{}))(b)
		must(hub.StartWorker(b.ctx(), b.reg, nil))(b)
		must(b.start(hub, Sequence, "a", strings.Repeat("x", 100_000)).Result(b.ctx()))(b)
		ok(b, hub.Purge(b.ctx(), "a", nil))
		ok(b, hub.Close())
		want := map[string]bool{"blob 2021-02-12": true, "queue 2021-02-12": true, "table 2019-02-02": true}
		same(b, "versions", recorder.seen, want)
	})
}
