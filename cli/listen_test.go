package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	health "google.golang.org/grpc/health/grpc_health_v1"
)

func TestWorkerThatCannotServeCreatesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	s := &shell{T: t, env: map[string]string{"TASKHUB_GRPC": "off", "TASKHUB_HTTP": "off"}}
	taken := httptest.NewServer(nil)
	defer taken.Close()
	for _, flag := range []string{"--grpc", "--http"} {
		s.run("worker|"+flag+"|"+taken.Listener.Addr().String(), 1, "cannot listen", flag+" off")
		s.run("worker|"+flag+"|:0", 2, flag, "TASKHUB_TOKEN", "--insecure")
		s.run("worker|"+flag+"|8080", 2, "a host and a port")
	}
	s.run("worker|--token|hunter2 ", 2, "a space")
	s.run("worker|--tls-key|key.pem", 2, "give both")
	s.run("worker|--tls-key|key.pem|--tls-cert|cert.pem", 2, "cert.pem")
	if files, _ := os.ReadDir("."); len(files) > 0 {
		t.Errorf("it created %v", files)
	}
}

func TestWorkerServesOverTLS(t *testing.T) {
	t.Chdir(t.TempDir())
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// This server is only the source of a certificate for loopback, and of a client that trusts it.
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	key, err := x509.MarshalPKCS8PrivateKey(certified.TLS.Certificates[0].PrivateKey)
	check(err)
	check(os.WriteFile("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	certificate := &pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw}
	check(os.WriteFile("cert.pem", pem.EncodeToMemory(certificate), 0o600))

	var out lockedBuffer
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	done := runInBackground(ctx, bareApp(&out, &out),
		"worker", "--grpc=127.0.0.1:0", "--http=127.0.0.1:0",
		"--tls-cert=cert.pem", "--tls-key=key.pem", "--token=secret")
	var addresses []string
	for len(addresses) < 2 {
		check(ctx.Err())
		time.Sleep(10 * time.Millisecond)
		addresses = regexp.MustCompile(`127\.0\.0\.1:\d+`).FindAllString(out.String(), -1)
	}
	for query, want := range map[string]int{"": http.StatusUnauthorized, "?code=secret": http.StatusOK} {
		url := "https://" + addresses[1] + "/runtime/webhooks/durabletask/instances" + query
		reply, err := certified.Client().Get(url)
		check(err)
		check(reply.Body.Close())
		if reply.StatusCode != want {
			t.Errorf("status %d, want %d", reply.StatusCode, want)
		}
	}
	roots := x509.NewCertPool()
	roots.AddCert(certified.Certificate())
	overTLS := grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots}))
	conn, err := grpc.NewClient(addresses[0], overTLS)
	check(err)
	defer conn.Close()
	_, err = health.NewHealthClient(conn).Check(ctx, nil)
	check(err)
	stop()
	if <-done != 0 {
		t.Errorf("the worker failed:\n%s", &out)
	}
}
