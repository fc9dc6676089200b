// Chat streams a model's answer to a browser. Kill it in mid-answer, and start it again: the page reconnects, drops
// the unfinished answer, and shows the whole one. A local function stands in for the model.
//
//	go run ./examples/chat
package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Chat     = task.Orchestration[string, string]("Chat")
	Generate = task.Activity[string, string]("Generate")
	Tokens   = task.Stream[string]("Tokens")
)

func chat(ctx *task.Context, question string) (string, error) {
	return Generate.Call(ctx, question, task.Heartbeat(30*time.Second), task.Retry{}).Await()
}

// generate stands for a call of a model, whose tokens come over a few seconds.
func generate(ctx context.Context, question string) (string, error) {
	answer := fmt.Sprintf("You asked: %s This answer comes one word at a time, so there is time to kill the program. "+
		"When it is back, the answer begins again, and no word shows twice.", question)
	for _, token := range strings.SplitAfter(answer, " ") {
		if err := Tokens.Write(ctx, token); err != nil {
			return "", err
		}
		time.Sleep(200 * time.Millisecond)
	}
	return answer, nil
}

func registry() *task.Registry {
	reg := task.NewRegistry()
	Chat.Register(reg, chat)
	Generate.Register(reg, generate)
	return reg
}

//go:embed page.html
var page string

// site serves the page. A real one would also check that a chat belongs to its caller.
type site struct{ hub *taskhub.Hub }

func (s site) startChat(w http.ResponseWriter, r *http.Request) {
	run, err := taskhub.Start(r.Context(), s.hub, Chat, r.FormValue("question"), nil)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	http.Redirect(w, r, "/?chat="+run.ID(), http.StatusSeeOther)
}

// sendTokens sends a chat's stream as server-sent events. A browser that reconnects says which it had last.
func (s site) sendTokens(w http.ResponseWriter, r *http.Request) {
	var options taskhub.ReadOptions
	if last, err := strconv.ParseInt(r.Header.Get("Last-Event-ID"), 10, 64); err == nil {
		options.From = last + 1
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for item, err := range taskhub.Read(r.Context(), s.hub, r.PathValue("id"), Tokens, &options) {
		if errors.Is(err, taskhub.ErrNotFound) {
			http.NotFound(w, r)
			return
		}
		if err != nil {
			return // The browser tries again.
		}
		kind := "token"
		if item.Reset {
			kind = "reset"
		}
		data, _ := json.Marshal(item.Value) // JSON keeps a token with a line break on one line.
		fmt.Fprintf(w, "retry: 500\nid: %d\nevent: %s\ndata: %s\n\n", item.Offset, kind, data)
		if err := http.NewResponseController(w).Flush(); err != nil {
			return
		}
	}
	_, _ = io.WriteString(w, "event: end\ndata:\n\n")
}

func main() {
	address := flag.String("http", "127.0.0.1:8090", "the address to listen on")
	flag.Parse()
	log.Fatal(serve(context.Background(), *address))
}

func serve(ctx context.Context, address string) error {
	hub, err := taskhub.Open(ctx, sqlite.File("chat.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	if _, err := hub.StartWorker(ctx, registry(), nil); err != nil {
		return err
	}

	s := site{hub}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) })
	mux.HandleFunc("POST /chats", s.startChat)
	mux.HandleFunc("GET /chats/{id}/tokens", s.sendTokens)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return err
	}
	fmt.Printf("Open http://%s\n", listener.Addr())
	server := http.Server{Handler: http.NewCrossOriginProtection().Handler(mux), ReadHeaderTimeout: 10 * time.Second}
	return server.Serve(listener)
}
