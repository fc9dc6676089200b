package server

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"google.golang.org/grpc"

	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/internal/testkit/listings"
)

func TestListingOfRoutes(t *testing.T) {
	var lines []string
	for _, base := range basePaths {
		for _, r := range routes {
			lines = append(lines, "http /"+base+"/"+r.path+" "+r.method)
		}
	}
	for _, service := range []grpc.ServiceDesc{pb.TaskHubSidecarService_ServiceDesc, pb.ExternalScaler_ServiceDesc} {
		for _, m := range service.Methods {
			lines = append(lines, "grpc /"+service.ServiceName+"/"+m.MethodName)
		}
		for _, m := range service.Streams {
			lines = append(lines, "grpc /"+service.ServiceName+"/"+m.StreamName+" stream")
		}
	}
	// These are in no table, so each is asked for.
	s := newSite(t, Options{Metrics: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})})
	s.start("a", "theirs")
	for _, path := range []string{"/", "/instance?id=a", "/healthz", "/readyz", "/metrics"} {
		r := httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil)
		w := httptest.NewRecorder()
		r.RemoteAddr = "127.0.0.1:1"
		s.server.ServeHTTP(w, r)
		if w.Code == http.StatusOK {
			lines = append(lines, "http "+r.URL.Path+" GET")
		}
	}
	listings.Promises(t, "../api/routes.txt", lines)
}
