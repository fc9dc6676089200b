package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
)

const (
	// smallBody is the size below which a body needs no upload slot.
	smallBody    = 1 << 20
	maxJSONDepth = 256
)

var errBodyTooLarge = httpErrorf(http.StatusRequestEntityTooLarge,
	"the body is over the limit of %d MiB; store the data elsewhere and pass a reference to it", limit.PayloadBytes>>20)

func (x *exchange) sendsJSON() bool {
	mediaType, _, _ := mime.ParseMediaType(x.Header.Get("Content-Type"))
	return mediaType == "application/json"
}

// withBody calls use with the text of the body, or with no payload if the body is empty. A large body holds one of
// the upload slots until use has returned, which bounds the memory that bodies take.
func (s *Server) withBody(x *exchange, use func(history.Payload) error) error {
	if x.ContentLength > limit.PayloadBytes {
		return errBodyTooLarge
	}
	var body bytes.Buffer
	reader := http.MaxBytesReader(x.w, x.Body, limit.PayloadBytes)
	n, err := body.ReadFrom(io.LimitReader(reader, smallBody))
	if n == smallBody && err == nil {
		if err := s.uploads.take(); err != nil {
			return err
		}
		defer s.uploads.free()
		_, err = body.ReadFrom(reader)
	}
	_, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	text := bytes.TrimPrefix(body.Bytes(), []byte("\uFEFF"))
	switch {
	case isTooLarge:
		return errBodyTooLarge
	case err != nil:
		return badRequest("the body did not arrive whole; send the request again")
	case !utf8.Valid(text):
		return badRequest("the body is not UTF-8; save or send it in that encoding, without compression")
	case len(text) == 0:
		return use(history.Payload{})
	default:
		return use(history.TextPayload(string(text)))
	}
}

// withJSON is withBody for a body that must be JSON, or else blank.
func (s *Server) withJSON(x *exchange, use func(history.Payload) error) error {
	return s.withBody(x, func(body history.Payload) error {
		text := strings.TrimSpace(body.Text())
		if text == "" {
			return use(history.Payload{})
		}
		if err := checkJSON(text); err != nil {
			return err
		}
		return use(history.TextPayload(text))
	})
}

func checkJSON(text string) error {
	if jsonDepth(text) > maxJSONDepth {
		return badRequest("the body is nested more than %d deep; flatten it", maxJSONDepth)
	}
	err := json.Unmarshal([]byte(text), new(json.RawMessage))
	if err == nil {
		return nil
	}
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	}
	return badRequest("the body is not JSON, from byte %d; check its quotes, and put text in double ones", offset)
}

// jsonDepth returns how deep the arrays and objects of JSON text go.
func jsonDepth(text string) (deepest int) {
	depth := 0
	inString := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case inString:
			if c == '\\' {
				i++ // The next byte is escaped.
			}
		case c == '[' || c == '{':
			depth++
			deepest = max(deepest, depth)
		case c == ']' || c == '}':
			depth--
		}
	}
	return deepest
}
