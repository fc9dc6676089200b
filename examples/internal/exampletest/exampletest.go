// Package exampletest runs the example programs in their tests.
package exampletest

import (
	"context"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

// Prints runs a program in an empty folder, on a fake clock, and checks its output.
// It runs it a second time on the same hub, as a reader might.
func Prints(t *testing.T, run func(context.Context, io.Writer) error, want string) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		for range 2 {
			var out strings.Builder
			if err := run(t.Context(), &out); err != nil || out.String() != want {
				t.Fatalf("it returned %v, and printed:\n%s", err, &out)
			}
		}
	})
}
