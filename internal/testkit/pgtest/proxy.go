package pgtest

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Proxy stands between clients and a server, and can cut a connection just after its COMMIT has reached the server.
type Proxy struct {
	// Address is for [Server.URLAt]. The URL needs [Unprepared] too, so that each COMMIT shows as text.
	Address string
	// Cuts counts the replies that the proxy has dropped.
	Cuts atomic.Int64

	shouldCut atomic.Pointer[func(transaction []byte) bool]
}

// Unprepared goes at the end of a URL, and has the driver send the text of every statement.
const Unprepared = "&default_query_exec_mode=exec"

// NewProxy starts a proxy for the length of a test.
func (s *Server) NewProxy(t testing.TB) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	skipOrFail(t, err)
	p := &Proxy{Address: listener.Addr().String()}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { p.serve(ctx, client, s.Address()) })
		}
	})
	t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		serving.Wait()
	})
	return p
}

// CutAfterCommit has the proxy drop the reply to each COMMIT for which should reports true, and close that connection.
// Should gets all that the client has sent since its last COMMIT.
func (p *Proxy) CutAfterCommit(should func(transaction []byte) bool) { p.shouldCut.Store(&should) }

func (p *Proxy) serve(ctx context.Context, client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	var dropReply atomic.Bool
	ended := make(chan struct{}, 2)
	var copying sync.WaitGroup
	defer copying.Wait()
	copying.Go(func() {
		var transaction []byte
		forward(server, client, func(data []byte) bool {
			transaction = append(transaction, data...)
			if isCommit(data) {
				should := p.shouldCut.Load()
				dropReply.Store(should != nil && (*should)(transaction))
				transaction = nil
			}
			return true
		})
		ended <- struct{}{}
	})
	copying.Go(func() {
		forward(client, server, func([]byte) bool { return !dropReply.Load() })
		ended <- struct{}{}
	})
	select {
	case <-ended:
	case <-ctx.Done():
	}
	if dropReply.Load() {
		p.Cuts.Add(1)
	}
	_ = errors.Join(client.Close(), server.Close())
}

func isCommit(data []byte) bool {
	return bytes.Contains(data, []byte("COMMIT\x00")) || bytes.Contains(data, []byte("commit\x00"))
}

// forward copies until either side closes, or pass reports false.
func forward(to, from net.Conn, pass func([]byte) bool) {
	buffer := make([]byte, 1<<20)
	for {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
