package cli

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/storage/azure"
)

// The fake clock stands still while there is work, so these tests use the real one.
func realShell(t *testing.T) *shell {
	t.Chdir(t.TempDir())
	return &shell{T: t, env: map[string]string{}}
}

const smallBench = "bench|--duration|50ms|--in-flight|4|--fan-out|20|--steps|5"

func TestBenchMeasuresEachWorkloadAndLeavesNothing(t *testing.T) {
	s := realShell(t)
	var names []string
	for line := range strings.Lines(s.run(smallBench+"|--json", 0, "deleted afterwards")) {
		var m measurement
		if err := json.Unmarshal([]byte(line), &m); err != nil || m.Value <= 0 || m.Unit == "" {
			t.Errorf("%s: %v", line, err)
		}
		names = append(names, m.Workload)
	}
	if got := strings.Join(names, " "); got != "rate latency fan-out chain signals" {
		t.Errorf("it measured %s", got)
	}
	if out := s.run(smallBench+"|--only|chain", 0, "a chain of 5", " ms"); strings.Count(out, "\n") != 1 {
		t.Errorf("it printed %q", out)
	}
	s.run("bench|--only|speed", 2, "rate, latency")
	s.run("bench|--steps|0", 2, "--steps is 0; use 1 to 100000")
	s.run("bench|--partitions|0", 2)
	s.run("bench|--store|absent/x.db", 1, "a folder that you can write")
	if left, err := os.ReadDir("."); err != nil || len(left) > 0 {
		t.Errorf("it left %v: %v", left, err)
	}
}

func TestBenchOnAzureTouchesNoOtherHubAndDeletesItsOwn(t *testing.T) {
	s := realShell(t)
	account := azurite.New(t).SetFaults(azurite.Faults{})
	s.env["TASKHUB_STORE"] = account.ConnectionString()
	s.azure = []azure.Option{azure.Transport(account.Transport(func(r azurite.Request, do func() error) error {
		if strings.HasPrefix(r.Resource, "taskhub") {
			t.Errorf("%s on %s", r.Op, r.Resource)
		}
		return do()
	}))}
	var said lockedBuffer
	a := s.app(&said, &said)
	status := a.run(t.Context(), strings.Split(smallBench, "|"))
	if status != 0 || strings.Contains(said.String(), "ERROR") {
		t.Fatalf("exit status %d: %s", status, &said)
	}
	s.run("hub|info|--hub|"+a.hub, 1, "does not exist")
}
