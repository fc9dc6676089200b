package cli

import (
	"context"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"
)

func TestBinarySendsTracesAndServesMetrics(t *testing.T) {
	t.Chdir(t.TempDir())
	received := map[string]*lockedBuffer{"/v1/traces": {}, "/v1/metrics": {}}
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(received[r.URL.Path], r.Body)
	}))
	defer collector.Close()
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	s := &shell{T: t, env: map[string]string{
		"TASKHUB_OTLP": collector.URL,
		"TRACEPARENT":  "00-" + traceID + "-b7ad6b7169203331-01",
	}}

	var log lockedBuffer
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	done := runInBackground(ctx, bareApp(&log, &log),
		"worker", "--samples", "--grpc=off", "--http=127.0.0.1:0", "--log-format=json", "--otlp="+collector.URL)
	s.run(`start|Hello|"a payload"|--wait`, 0)
	address := regexp.MustCompile(`"msg":"serving HTTP","address":"(.*?)"`).FindStringSubmatch(log.String())[1]
	var page []byte
	const completed = `taskhub_orchestration_outcomes_total{hub="taskhub",name="Hello",outcome="Completed"} 1`
	for !strings.Contains(string(page), completed) {
		time.Sleep(10 * time.Millisecond)
		reply, err := collector.Client().Get("http://" + address + "/metrics")
		if err != nil {
			t.Fatalf("%v, after %s", err, page)
		}
		page, _ = io.ReadAll(reply.Body) // After a short read the loop asks again.
		_ = reply.Body.Close()
	}
	stop()
	if <-done != 0 {
		t.Fatalf("the worker failed:\n%s", &log)
	}

	// Protocol buffers hold text and IDs as they are.
	id, _ := hex.DecodeString(traceID)
	spans := received["/v1/traces"].String()
	n := strings.Count(spans, string(id))
	if n != 4 || !strings.Contains(spans, "activity SayHello") || strings.Contains(spans, "a payload") {
		t.Errorf("the caller's trace has %d spans, want a start, two turns and an activity: %q", n, spans)
	}
	if metrics := received["/v1/metrics"].String(); !strings.Contains(metrics, "taskhub.storage.requests") {
		t.Errorf("the collector has these metrics: %q", metrics)
	}
}
