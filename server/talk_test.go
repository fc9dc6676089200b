package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/history"
	pb "github.com/taskhub-go/durable/internal/protocol"
	"github.com/taskhub-go/durable/task"
)

const (
	// Parrot sends each Say to the stream Said, and replies with it. Some texts have it do something else.
	Parrot = task.Orchestration[string, string]("Parrot")
	Say    = task.Request[string, string]("Say")
	Said   = task.Stream[string]("Said")
	// Stutter writes a text that is not on one line, and fails the first time.
	Stutter = task.Activity[int, int]("Stutter")
)

func registerParrot(reg *task.Registry) {
	Stutter.Register(reg, func(ctx context.Context, _ int) (int, error) {
		err := task.Stream[history.Payload](Said).Write(ctx, history.TextPayload("[1,\n\n2]"))
		if task.Info(ctx).Attempt == 1 {
			err = errors.New("again")
		}
		return 0, err
	})
	Parrot.Register(reg, func(ctx *task.Context, _ string) (string, error) {
		for {
			request, err := Say.Wait(ctx).Await()
			if err != nil {
				return "", err
			}
			switch request.Input {
			case "leave":
				return "", nil
			case "refuse":
				err = fmt.Errorf("not that: %w", task.ErrorCode("Rude"))
			case "stutter":
				_, err = Stutter.Call(ctx, 0, task.Retry{FirstDelay: 1}).Await()
			default:
				err = Said.Send(ctx, request.Input)
			}
			if err := request.Reply(request.Input, err); err != nil {
				return "", err
			}
		}
	})
}

func TestAskOverHTTP(t *testing.T) {
	s := newSite(t, Options{})
	s.request("POST instances/a/ask/Say", `"hello"`, 404)
	s.links("POST orchestrators/Parrot/a", "")
	s.exactly("POST instances/a/ask/Say Idempotency-Key:k", `"hello"`, 200, `"hello"`)
	s.exactly("POST instances/a/ask/Say Idempotency-Key:k", `"other"`, 200, `"hello"`)
	s.request("POST instances/a/ask/Say", `"refuse"`, 422, `"Message":"not that: Rude"`, `"Codes":["Rude"]`)
	s.request("POST instances/a/ask/Say", `7`, 400, "string")
	s.request("POST instances/a/ask/Say", `hello`, 400, "not JSON")
	s.request("POST instances/a/ask/Say?timeout=soon", `"x"`, 400, "seconds")
	s.request("POST instances/a/ask/Unheard?timeout=0.2", `"x"`, 504, "may still take effect")
	s.request("GET instances/a?showStreams=true&showWaitingFor=true", "", 202,
		`"streams":[{"name":"Said","length":1}]`, `"for":"request"`)
	s.request("POST instances/a/ask/Say", `"leave"`, 409, "has taken it")
	s.request("POST instances/a/ask/Say", `"hello"`, 410, "has finished")
}

func TestReadOnlyServerTakesNoRequest(t *testing.T) {
	newSite(t, Options{ReadOnly: true}).request("POST instances/a/ask/Say", `"hello"`, 403)
}

func TestOrchestrationOfAnSDKRefusesARequestAndGoesOn(t *testing.T) {
	s := newSite(t, Options{})
	p := s.connect(&pb.GetWorkItemsRequest{})
	s.start("a", "Theirs")
	p.turn("executionStarted")
	refused := make(chan struct{})
	go func() {
		defer close(refused)
		s.request("POST instances/a/ask/Say", `"hello"`, 400, "only Go code can take a request")
	}()
	for {
		select {
		case item := <-p.items:
			p.answer(item, &pb.OrchestratorResponse{})
			continue
		case <-refused:
		}
		break
	}
	s.raise("a", "Go", "1")
	p.turn("eventRaised", complete(0, "1"))
	same(s, "status", s.finished("a").Status, history.Completed)
}

var anyWriter = regexp.MustCompile(`"writer":"[^"]+"`)

func TestStreamIsServedAsEvents(t *testing.T) {
	s := newSite(t, Options{})
	s.request("GET instances/a/streams/Said", "", 404)
	s.links("POST orchestrators/Parrot/a", "")
	run := s.status("a").Incarnation

	url := "http://" + s.http + api + "instances/a/streams/Said"
	r := must(http.NewRequestWithContext(s.ctx, http.MethodGet, url, nil))(s)
	reply, err := plainClient.Do(r)
	s.ok(err)
	defer reply.Body.Close()
	same(s, "type", reply.Header.Get("Content-Type"), "text/event-stream")
	lines := bufio.NewReader(reply.Body)
	next := func() (event string) {
		for !strings.HasSuffix(event, "\n\n") {
			event += must(lines.ReadString('\n'))(s)
		}
		event = strings.ReplaceAll(strings.TrimSpace(event), run, "RUN")
		return anyWriter.ReplaceAllString(strings.ReplaceAll(event, "\n", " | "), "WRITER")
	}
	same(s, "event", next(), "retry: 1000")
	s.request("POST instances/a/ask/Say", `"one\ndata: two"`, 200)
	same(s, "event", next(), `event: message | id: 0@RUN | data: {"offset":0,"value":"one\ndata: two"}`)
	s.request("POST instances/a/ask/Say", `"stutter"`, 200)
	same(s, "event", next(), `event: message | id: 1@RUN | data: {"offset":1,"value":[1,2],WRITER}`)
	same(s, "event", next(), `event: reset | id: 2@RUN | data: {"offset":2,WRITER,"reset":true}`)
	next()
	s.request("POST instances/a/terminate", "", 202)
	same(s, "event", next(), `event: end | id: end@RUN | data: {"runtimeStatus":"Terminated"}`)

	for _, resume := range []string{"?from=3", "?from=0 Last-Event-ID:2", " Last-Event-ID:2@" + run} {
		body, _ := s.request("GET instances/a/streams/Said"+resume, "", 200, "id: 3@")
		same(s, "events", strings.Count(body, "event: "), 2)
	}
	s.request("GET instances/a/streams/Said Last-Event-ID:end@"+run, "", 204)
	s.request("GET instances/a/streams/Said Last-Event-ID:x", "", 400, "Last-Event-ID")
	s.request("GET instances/a/streams/Said?from=-1", "", 400, "from")

	s.links("POST orchestrators/Parrot/a", "")
	s.request("GET instances/a/streams/Said Last-Event-ID:2@"+run, "", 200, "id: 3@"+run, "event: end")
	s.request("GET instances/a/streams/Said Last-Event-ID:2@other", "", 200, "event: end", "was replaced")
}

func TestRaiseOrStartAndTimeLimitOverHTTP(t *testing.T) {
	s := newSite(t, Options{})
	s.request("POST instances/a/raiseEvent/Value?orStart=Relay&input=five", "7", 400, "input is not JSON")
	s.request("POST instances/a/raiseEvent/Value?orStart=", "7", 400, "orchestration name")
	s.request("POST instances/a/raiseEvent/Value?orStart=Relay&input=5&tag=k=v", "7", 202)
	in := s.finished("a")
	same(s, "run", fmt.Sprint(in.Input.Text(), in.Output.Text(), in.Tags), "57map[k:v]")
	s.request("POST instances/a/raiseEvent/Value?orStart=Greet", "7", 409, "Relay")

	s.request("POST orchestrators/Relay/b?timeLimit=soon", "", 400, "such as 30s")
	s.links("POST orchestrators/Relay/b?timeLimit=100ms&grace=1d", "")
	same(s, "timed out", s.finished("b").Failure.Is(task.ErrTimeout), true)
}
