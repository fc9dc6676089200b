package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"
)

// A chunk is sent once it has flushBytes, or has waited for flushTime.
const flushBytes, flushTime = 64 << 10, 250 * time.Millisecond

// stream is a reply of JSON Lines that several queries write to. A query waits while
// a chunk is being sent, so a slow reader slows its own queries and nothing else.
type stream struct {
	w      http.ResponseWriter
	broken func() // is called if the reader has gone, or takes too long over a chunk

	mu    sync.Mutex
	chunk bytes.Buffer
	enc   *json.Encoder
	// marks holds, by query, what gives the token after its last row in the chunk.
	marks  map[string]func() string
	timer  *time.Timer // set while the chunk holds anything
	closed bool
}

// line has its query's ID and one other thing.
//
//json:label http/stream-line
type line[Row any] struct {
	Query string         `json:"query"`
	Row   *Row           `json:"row,omitzero"`
	Token string         `json:"token,omitzero"`
	Done  *streamDone    `json:"done,omitzero"`
	Error *streamFailure `json:"error,omitzero"`
}

type note = line[struct{}]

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

func openStream(w http.ResponseWriter, broken func()) *stream {
	s := &stream{w: w, broken: broken, marks: map[string]func() string{}}
	s.enc = json.NewEncoder(&s.chunk)
	s.enc.SetEscapeHTML(false)
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no") // or a proxy would hold the chunks back
	s.flush()
	return s
}

// feed is one query's part of a stream.
type feed struct {
	*stream
	query string
}

func (s *stream) feed(query string) *feed { return &feed{s, query} }

// send adds a row. Token, unless nil, gives the one with which to go on after it.
func send[Row any](f *feed, row Row, token func() string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.enc.Encode(line[Row]{Query: f.query, Row: &row}) != nil {
		f.closed = true // the reader sees a cut-off rather than a gap
	}
	if token != nil {
		f.marks[f.query] = token
	}
	if f.chunk.Len() >= flushBytes || f.closed {
		f.flush()
	} else if f.timer == nil {
		f.timer = time.AfterFunc(flushTime, func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.flush()
		})
	}
}

// end sends the last line of a query.
func (s *stream) end(query string, count int, failure *streamFailure) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := note{Query: query, Error: failure}
	delete(s.marks, query)
	if failure == nil {
		last.Done = &streamDone{count}
	} else {
		failure.Count = count
	}
	_ = s.enc.Encode(last) // text and numbers always encode
	s.flush()
}

// flush needs s.mu.
func (s *stream) flush() {
	defer s.chunk.Reset()
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	if s.closed {
		s.broken()
		return
	}
	for query, token := range s.marks {
		_ = s.enc.Encode(note{Query: query, Token: token()}) // text always encodes
	}
	clear(s.marks)
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(transferTime)) // a wrapper may not have one
	_, err := s.w.Write(s.chunk.Bytes())
	if err = cmp.Or(err, control.Flush()); err != nil && !errors.Is(err, http.ErrNotSupported) {
		s.closed = true
		s.broken()
	}
	_ = control.SetWriteDeadline(time.Time{}) // over HTTP/2 it would also end a query that is only slow
}

// close keeps a timer that has just fired from writing to a reply that is over.
func (s *stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}
