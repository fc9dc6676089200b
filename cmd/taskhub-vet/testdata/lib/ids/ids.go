// Package ids is a library with some functions that break the rules.
package ids

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"example.com/lib/journal"
)

var (
	source = rand.Reader
	debug  = os.Getenv("DEBUG") != ""
	mu     sync.Mutex
)

func New() (id [16]byte) {
	io.ReadFull(source, id[:])
	return id
}

func Today() int { return time.Now().Day() }

func Fetch() (*http.Response, error) {
	return http.Get(os.Getenv("HOST"))
}

type Client struct{ send func(context.Context) error }

func (c *Client) Reserve(ctx context.Context) error { return c.send(ctx) }

func Parse(text string) int {
	mu.Lock()
	defer mu.Unlock()
	if debug {
		journal.With("ids").Info(text)
	}
	return len(text + time.Local.String())
}
