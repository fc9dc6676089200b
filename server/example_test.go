package server_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/taskhub-go/durable/server"
	"github.com/taskhub-go/durable/storage/memory"
	"github.com/taskhub-go/durable/taskhub"
)

// The dashboard is then at /hub/, and the HTTP API below that.
func ExampleNew() {
	hub, err := taskhub.Open(context.Background(), memory.New(), nil)
	if err != nil {
		log.Panic(err)
	}
	defer hub.Close()
	srv, err := server.New(hub, nil)
	if err != nil {
		log.Panic(err)
	}
	defer srv.Close()

	mux := http.NewServeMux()
	mux.Handle("/hub/", http.StripPrefix("/hub", srv))
	site := httptest.NewServer(mux)
	defer site.Close()

	start := site.URL + "/hub/runtime/webhooks/durabletask/orchestrators/Checkout"
	reply, err := http.Post(start, "application/json", strings.NewReader("1999"))
	if err != nil {
		log.Panic(err)
	}
	defer reply.Body.Close()
	fmt.Println(reply.Status)
	// Output: 202 Accepted
}
