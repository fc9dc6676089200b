package server

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/taskhub-go/durable/taskhub"
)

const (
	// probeInterval bounds what health checks, which need no token, cost the store.
	probeInterval = time.Second
	probeTimeout  = 3 * time.Second
)

var errStoreSilent = errors.New("the store does not answer")

// storeProbe remembers whether the store has answered the last time that it was tried.
type storeProbe struct {
	// mu is held during a try.
	mu      sync.Mutex
	triedAt time.Time
	err     error

	// hubDeleted can be read without mu, and so without waiting for the store.
	hubDeleted atomic.Bool
}

// ready says why the server should get no traffic, or returns nil. Anybody may read the error's text.
func (s *Server) ready() error {
	isWorkerStopping := s.worker != nil && s.worker.Stopping()
	if s.lifetime.Err() != nil || isWorkerStopping {
		return errors.New("stopping")
	}
	if err := s.workerTrouble(); err != nil {
		return err
	}
	return s.probeStore()
}

// probeStore returns errStoreSilent if the store does not answer.
func (s *Server) probeStore() error {
	p := &s.probe
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.triedAt) < probeInterval {
		return p.err
	}
	ctx, cancel := context.WithTimeout(s.lifetime, probeTimeout)
	defer cancel()
	_, err := s.briefStatus(ctx, "readyz")
	p.triedAt = time.Now()
	p.hubDeleted.Store(errors.Is(err, taskhub.ErrNoHub))
	if err == nil || errors.Is(err, taskhub.ErrNotFound) {
		p.err = nil
		return nil
	}
	if p.err == nil {
		s.log.Warn("not ready", zap.Error(err))
	}
	p.err = errStoreSilent
	return p.err
}

// alive says why the process should be restarted, or returns nil. A store that is down is no reason, since a restart
// would not bring it back. But a restart would find a hub that was deleted and created again, and end code that hangs.
func (s *Server) alive() error {
	if s.worker != nil && s.worker.Stopped() {
		return errors.New("the worker has stopped")
	}
	if s.probe.hubDeleted.Load() {
		return errors.New("the hub was deleted")
	}
	return s.workerTrouble()
}

func (s *Server) workerTrouble() error {
	if s.worker == nil {
		return nil
	}
	return s.worker.Trouble()
}

// replyHealth answers a health check over HTTP.
func replyHealth(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = w.Write([]byte("ok\n")) // The caller may have gone.
}
