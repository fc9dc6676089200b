package world

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// OK checks that err is nil.
func (w *World) OK(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// ErrorIs checks that err is not nil, that it matches want if that is set, and that it mentions each of the texts.
func (w *World) ErrorIs(err, want error, texts ...string) {
	w.Helper()
	if err == nil || (want != nil && !errors.Is(err, want)) {
		w.Fatalf("error = %v, want %v", err, want)
	}
	w.Mentions(err.Error(), texts...)
}

// Mentions checks that a text holds each of the parts.
func (w *World) Mentions(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Fatalf("%.500q does not mention %q", text, part)
		}
	}
}

// Same checks that two values are equal. An empty slice or map equals a nil one.
func Same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%.2000s", what, diff)
	}
}

// Until waits for a condition to hold, for at most w.Patience.
func (w *World) Until(what string, holds func() bool) {
	w.Helper()
	pause, longest := time.Millisecond, 200*time.Millisecond
	if w.IsAzure() {
		// Each look at the emulator costs real time.
		pause, longest = 100*time.Millisecond, time.Second
	}
	deadline := time.Now().Add(w.Patience)
	for !holds() {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
		pause = min(2*pause, longest)
	}
}
