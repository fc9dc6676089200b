package storage

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"sync"
)

// A gzip writer takes about a megabyte to set up.
var writers = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // the level is valid
	return w
}}

// Compress returns data as a blob holds it: gzipped.
func Compress(data []byte) []byte {
	var buf bytes.Buffer
	w := writers.Get().(*gzip.Writer)
	defer writers.Put(w)
	w.Reset(&buf)
	_, _ = w.Write(data) // a bytes.Buffer takes everything
	_ = w.Close()
	w.Reset(nil)
	return buf.Bytes()
}

// Expand is the inverse of [Compress]. It fails rather than yield more than limit bytes.
func Expand(data []byte, limit int64) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(text)) > limit {
		return nil, fmt.Errorf("it expands to more than %d bytes", limit)
	}
	return text, err
}
