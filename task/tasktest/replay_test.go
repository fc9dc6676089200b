package tasktest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// complaints is a test that keeps its errors to itself.
type complaints struct {
	testing.TB
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestReplayChecksExportedHistories(t *testing.T) {
	t.Chdir(t.TempDir())
	original := func(ctx *task.Context, n int) (string, error) {
		_, err := Double.Call(ctx, n).Await()
		return "", errors.Join(err, ctx.Sleep(day))
	}
	var export bytes.Buffer
	kit := kitFor(t, original)
	kit.At(time.Hour, func(ctx context.Context, hub *taskhub.Hub, id string) error {
		view := replay.Exporter()
		for e, err := range hub.History(ctx, id, nil) {
			if err != nil {
				return err
			}
			if err := json.NewEncoder(&export).Encode(view(e)); err != nil {
				return err
			}
		}
		return nil
	})
	if _, err := Run(kit, Main, 1); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string][]byte{"live.jsonl": export.Bytes(), "other.json": []byte("{}")} {
		if err := os.WriteFile(name, text, 0o600); err != nil {
			t.Fatal(err)
		}
	}

	sleepFirst := func(patched bool) orchestration {
		return func(ctx *task.Context, n int) (string, error) {
			if !patched || ctx.Patched("pause") {
				_ = ctx.Sleep(time.Second)
			}
			return original(ctx, n)
		}
	}
	for name, c := range map[string]struct {
		fn            orchestration
		pattern, want string
	}{
		"the same code":    {original, "*.jsonl", ""},
		"a patched change": {sleepFirst(true), "*.jsonl", ""},
		"a bare change":    {sleepFirst(false), "*.jsonl", "live.jsonl: instance test: replay mismatch"},
		"no file":          {original, "*.txt", "no file matches"},
		"another file":     {original, "other.json", "line 1: this is no event"},
	} {
		got := &complaints{TB: t}
		Replay(got, kitFor(t, c.fn).code, c.pattern)
		if !strings.Contains(got.text, c.want) || (c.want == "") != (got.text == "") {
			t.Errorf("%s: complained %q, want %q", name, got.text, c.want)
		}
	}
}
