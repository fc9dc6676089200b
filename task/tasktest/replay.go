package tasktest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/inside"
	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/task"
)

// Replay fails the test unless the code in reg fits the histories in the files that
// match a pattern, such as "testdata/*.jsonl". It runs no activity. Make each file with
//
//	taskhub history ID --json > testdata/ID.jsonl
func Replay(t testing.TB, reg *task.Registry, pattern string) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) == 0 {
		t.Errorf("tasktest: no file matches %q; export a history with 'taskhub history ID --json'", pattern)
	}
	for _, path := range paths {
		histories, err := readHistories(path)
		if err != nil {
			t.Errorf("tasktest: %s: %v", path, err)
		}
		for _, events := range histories {
			if err := replay.Check(inside.Of(reg), events); err != nil {
				t.Errorf("tasktest: %s: instance %s: %v", path, replay.StartEvent(events).Target.InstanceID, err)
			}
		}
	}
}

func readHistories(path string) ([][]history.Event, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return replay.Read(f)
}
