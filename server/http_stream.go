package server

import (
	"bytes"
	"encoding/json"
	"net/http"
	"sync"
	"time"
)

// A chunk is sent once it has flushBytes, or has waited for flushTime.
const (
	flushBytes = 64 << 10
	flushTime  = 250 * time.Millisecond
)

// stream is a reply of JSON Lines that several queries write to. A query waits while a chunk is being sent, so a slow
// reader slows its own queries and nothing else. Each chunk ends with the tokens from which a reader can go on.
type stream struct {
	w http.ResponseWriter
	// stopQueries is called if the reader has gone, or takes too long over a chunk.
	stopQueries func()

	mu    sync.Mutex
	chunk bytes.Buffer
	// enc writes to chunk.
	enc *json.Encoder
	// tokens holds, by query, a function that returns the token after the query's last row in the chunk.
	tokens map[string]func() string
	// flushTimer is set while the chunk holds anything.
	flushTimer *time.Timer
	closed     bool
}

// line has its query's ID and one of the other fields.
//
//json:label http/stream-line
type line[Row any] struct {
	Query   string         `json:"query"`
	Row     *Row           `json:"row,omitzero"`
	Refused *streamRefusal `json:"refused,omitzero"`
	Token   string         `json:"token,omitzero"`
	Done    *streamDone    `json:"done,omitzero"`
	Error   *streamFailure `json:"error,omitzero"`
}

// controlLine is a line without a row. It holds only text and numbers, so it always encodes.
type controlLine = line[struct{}]

//json:label http/stream-refusal
type streamRefusal struct {
	InstanceID string `json:"instanceId"`
	Message    string `json:"message"`
}

//json:label http/stream-done
type streamDone struct {
	Count int `json:"count"`
}

//json:label http/stream-failure
type streamFailure struct {
	Message string `json:"message"`
	Count   int    `json:"count"`
	Token   string `json:"token"`
}

// openStream sends the headers of a stream.
func openStream(w http.ResponseWriter, stopQueries func()) *stream {
	s := &stream{w: w, stopQueries: stopQueries, tokens: map[string]func() string{}}
	s.enc = json.NewEncoder(&s.chunk)
	s.enc.SetEscapeHTML(false)
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no") // A proxy would otherwise hold the chunks back.
	s.flush()
	return s
}

// sendRow adds a row of a query. Token, unless it is nil, returns the token with which to go on after the row.
func sendRow[Row any](s *stream, query string, row Row, token func() string) {
	sendLine(s, line[Row]{Query: query, Row: &row}, token)
}

// sendLine is sendRow for any line but the last of its query.
func sendLine[Row any](s *stream, l line[Row], token func() string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.enc.Encode(l); err != nil {
		s.closed = true // The reader then sees a stream that is cut off, and not one with a gap.
	}
	if token != nil {
		s.tokens[l.Query] = token
	}
	if s.chunk.Len() >= flushBytes || s.closed {
		s.flush()
		return
	}
	if s.flushTimer == nil {
		s.flushTimer = time.AfterFunc(flushTime, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.flush()
		})
	}
}

// endQuery sends the last line of a query.
func (s *stream) endQuery(last controlLine) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tokens, last.Query)
	_ = s.enc.Encode(last)
	s.flush()
}

// flush sends the chunk, or drops it if the stream is closed. It needs s.mu.
func (s *stream) flush() {
	defer s.chunk.Reset()
	if s.flushTimer != nil {
		s.flushTimer.Stop()
		s.flushTimer = nil
	}
	if s.closed {
		s.stopQueries()
		return
	}
	for query, token := range s.tokens {
		_ = s.enc.Encode(controlLine{Query: query, Token: token()})
	}
	clear(s.tokens)
	if err := writeChunk(s.w, s.chunk.Bytes()); err != nil {
		s.closed = true
		s.stopQueries()
	}
}

// writeChunk gives the reader transferTime to take a chunk. A wrapped writer may support neither deadlines nor
// flushing, and that is no error.
func writeChunk(w http.ResponseWriter, chunk []byte) error {
	controller := http.NewResponseController(w)
	_ = controller.SetWriteDeadline(time.Now().Add(transferTime))
	// Over HTTP/2 a deadline that stayed would also end a query that is only slow.
	defer func() { _ = controller.SetWriteDeadline(time.Time{}) }()
	if _, err := w.Write(chunk); err != nil {
		return err
	}
	return ignore(controller.Flush(), http.ErrNotSupported)
}

// close keeps a timer that has just fired from writing to a reply that is over.
func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}
