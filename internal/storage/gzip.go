package storage

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"sync"
)

// A gzip writer takes about a megabyte to set up.
var writers = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	return w
}}

// Compress returns data as a blob holds it: gzipped.
func Compress(data []byte) []byte {
	return compress(func(w *gzip.Writer) { _, _ = w.Write(data) })
}

// CompressText is [Compress] for a string, of which it copies only a little at a time.
func CompressText(text string) []byte {
	return compress(func(w *gzip.Writer) {
		part := make([]byte, min(len(text), 64<<10))
		for text != "" {
			n := copy(part, text)
			_, _ = w.Write(part[:n])
			text = text[n:]
		}
	})
}

// compress needs no error from write, since a bytes.Buffer takes everything.
func compress(write func(*gzip.Writer)) []byte {
	var buf bytes.Buffer
	w := writers.Get().(*gzip.Writer)
	defer writers.Put(w)
	w.Reset(&buf)
	write(w)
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
	var text bytes.Buffer
	text.Grow(int(min(likelySize(data), limit)) + bytes.MinRead)
	n, err := text.ReadFrom(io.LimitReader(r, limit+1))
	if err == nil && n > limit {
		return nil, fmt.Errorf("it expands to more than %d bytes", limit)
	}
	return text.Bytes(), err
}

// likelySize returns the size that gzipped data states in its last bytes, but no more than the data could expand to.
func likelySize(data []byte) int64 {
	const bestRatio = 1032
	stated := binary.LittleEndian.Uint32(data[len(data)-4:]) // A valid header is longer than four bytes.
	return min(int64(stated), bestRatio*int64(len(data)))
}
