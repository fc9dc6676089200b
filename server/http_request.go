package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/telemetry"
	"github.com/taskhub-go/durable/internal/words"
)

// exchange is one HTTP request and its reply.
type exchange struct {
	*http.Request
	w          http.ResponseWriter
	path       []string // the segments, unescaped
	parameters          // of the query
	args       []string // those of its route
	code       string   // the token, if it came in the query
}

// newExchange returns one that can be answered even with an error.
func newExchange(w http.ResponseWriter, r *http.Request) (*exchange, error) {
	x := &exchange{Request: r, w: w, parameters: parameters{}}
	for segment := range strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(r.URL.EscapedPath(), "/"), "/"), "/") {
		text, _ := url.PathUnescape(segment) // EscapedPath is valid
		x.path = append(x.path, text)
	}
	// A filter that was dropped for this would widen a purge. Its text may hold the token.
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return x, badRequest("the query cannot be parsed; write % as %25 and ; as %3B")
	}
	for name, values := range query {
		name = strings.ToLower(name)
		x.parameters[name] = append(x.parameters[name], values...)
	}
	return x, nil
}

// parameters holds values by names in lower case.
type parameters url.Values

func (p parameters) all(name string) []string { return p[strings.ToLower(name)] }
func (p parameters) text(name string) string  { return url.Values(p).Get(strings.ToLower(name)) }

// flag, like number, takes a value that does not parse for none, as Durable Functions does.
func (p parameters) flag(name string, otherwise bool) bool {
	value, known := map[string]bool{"true": true, "false": false}[strings.ToLower(p.text(name))]
	return value || (!known && otherwise)
}

// strictFlag is for a flag that decides what a change reaches. It is false by default, and refuses what does not parse.
func (p parameters) strictFlag(name string) (bool, error) {
	value := p.flag(name, false)
	if len(p.all(name)) > 0 && value != p.flag(name, true) {
		return false, badRequest(fmt.Sprintf("%s is %.40q; use true or false", name, p.text(name)))
	}
	return value, nil
}

func (p parameters) number(name string) (float64, bool) {
	n, err := strconv.ParseFloat(p.text(name), 64)
	if err != nil || n < 0 || math.IsNaN(n) {
		return 0, false
	}
	return min(n, 1e6), true
}

// moment is zero if it is not given. A time without a zone is UTC.
func (p parameters) moment(name string) (time.Time, error) {
	given := p.text(name)
	if given == "" {
		return time.Time{}, nil
	}
	if t, ok := words.ParseTime(given); ok {
		return limit.Storable(t), nil
	}
	return time.Time{}, badRequest(fmt.Sprintf("%s is %.40q; use a time such as 2026-03-01T09:15:00Z", name, given))
}

// traced returns the request's context, with the span that its headers name.
func (x *exchange) traced() context.Context {
	return telemetry.With(x.Context(), &history.Trace{Parent: x.Header.Get("Traceparent"), State: x.Header.Get("Tracestate")})
}

func (x *exchange) secure() bool { return x.TLS != nil || x.Header.Get("X-Forwarded-Proto") == "https" }

// sentPath is the path before any prefix was stripped.
func (x *exchange) sentPath() string {
	if sent, err := url.ParseRequestURI(x.RequestURI); err == nil {
		return sent.EscapedPath()
	}
	return cmp.Or(x.URL.EscapedPath(), "/")
}

// codeGiven is the token in the query. A + in one that is pasted there arrives as a space, which no token has.
func (x *exchange) codeGiven() string { return strings.ReplaceAll(x.text("code"), " ", "+") }

// tokens returns all that the request has brought.
func (x *exchange) tokens() []string {
	return append(bearer(x.Header.Values("Authorization")), x.Header.Get("X-Functions-Key"), x.codeGiven())
}

// url returns the absolute URL of a path of this server, as the caller reaches it.
func (x *exchange) url(path string) string {
	scheme, prefix := "http://", ""
	if x.secure() {
		scheme = "https://"
	}
	if before, stripped := strings.CutSuffix(x.sentPath(), x.URL.EscapedPath()); stripped {
		prefix = strings.TrimSuffix(before, "/")
	}
	return scheme + x.Host + prefix + "/" + strings.TrimPrefix(path, "/")
}

const (
	// smallBody is the size up to which a body needs no slot.
	smallBody = 1 << 20
	maxDepth  = 256
)

func (x *exchange) sendsJSON() bool {
	kind, _, _ := mime.ParseMediaType(x.Header.Get("Content-Type"))
	return kind == "application/json"
}

// withBody calls do with the text of the body, which is absent if that is empty.
func (s *Server) withBody(x *exchange, do func(history.Payload) error) error {
	tooLarge := refusal{http.StatusRequestEntityTooLarge, fmt.Sprintf(
		"the body is over the limit of %d MiB; store the data elsewhere and pass a reference to it", limit.PayloadBytes>>20)}
	if x.ContentLength > limit.PayloadBytes {
		return tooLarge
	}
	var body bytes.Buffer
	from := http.MaxBytesReader(x.w, x.Body, limit.PayloadBytes)
	n, err := body.ReadFrom(io.LimitReader(from, smallBody))
	if n == smallBody && err == nil {
		if err := s.uploads.take(); err != nil {
			return err
		}
		defer s.uploads.free()
		_, err = body.ReadFrom(from)
	}
	text := bytes.TrimPrefix(body.Bytes(), []byte("\uFEFF"))
	switch _, over := errors.AsType[*http.MaxBytesError](err); {
	case over:
		return tooLarge
	case err != nil:
		return badRequest("the body did not arrive whole; send the request again")
	case !utf8.Valid(text):
		return badRequest("the body is not UTF-8; save or send it in that encoding, without compression")
	case len(text) == 0:
		return do(history.Payload{})
	}
	return do(history.TextPayload(string(text)))
}

// withJSON is withBody for a body that is JSON, or else blank.
func (s *Server) withJSON(x *exchange, do func(history.Payload) error) error {
	return s.withBody(x, func(body history.Payload) error {
		text := strings.TrimSpace(body.Text())
		switch {
		case text == "":
			return do(history.Payload{})
		case depth(text) > maxDepth:
			return badRequest(fmt.Sprintf("the body is nested more than %d deep; flatten it", maxDepth))
		}
		if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
			at, _ := errors.AsType[*json.SyntaxError](err)
			return badRequest(fmt.Sprintf("the body is not JSON, from byte %d; check its quotes, and put text in double ones", cmp.Or(at, new(json.SyntaxError)).Offset))
		}
		return do(history.TextPayload(text))
	})
}

// depth returns how deep the arrays and objects of JSON text go.
func depth(text string) (deepest int) {
	level, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			level++
			deepest = max(deepest, level)
		case c == ']' || c == '}':
			level--
		}
	}
	return deepest
}
