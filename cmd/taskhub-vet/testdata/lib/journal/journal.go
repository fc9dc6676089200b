// Package journal is a logger that the analyser has not heard of.
package journal

import (
	"fmt"
	"os"
	"sync"
	"time"
)

type Logger struct {
	mu   sync.Mutex
	name string
}

func With(name string) *Logger { return &Logger{name: name} }

func (l *Logger) Info(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintln(os.Stderr, time.Now(), os.Getpid(), l.name, text)
}
