package cli

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/release"
	"github.com/taskhub-go/durable/task"
)

// offers checks what Tab offers at the end of a line. The last word is cobra's directive: 4 forbids file names, and 0
// asks for them.
func (s *shell) offers(line, want string) {
	s.Helper()
	if got := strings.Join(strings.Fields(s.run("__completeNoDesc|"+line, 0)), " "); got != want {
		s.Errorf("%s: offered %q, want %q", line, got, want)
	}
}

func TestCompletion(t *testing.T) {
	inShell(t, func(s *shell) {
		s.offers("status|", ":4")
		if files, _ := os.ReadDir("."); len(files) > 0 {
			s.Fatalf("it created %v", files)
		}
		s.env["TASKHUB_STORE"] = "shop.db"
		for _, id := range []string{"order-1", "order-2", "order-$(reboot)", "other"} {
			s.run("start|Hello|--id|"+id, 0)
		}
		s.run("start|Hello|--hub|second|--id|order-9", 0)
		s.write("order.json", "{}")

		s.offers("su", "suspend :4")
		s.offers("status|ord", "order-1 order-2 :4")
		s.offers("purge|--hub|second|o", "order-9 :4")
		s.offers("status|order-1|", ":4")
		s.offers("deadletter|show|", ":4")
		s.offers("start|P", "ProcessOrder :4")
		s.offers("start|Hello|@o", "@order.json :4")
		s.offers("start|--batch|", ":0")
		s.offers("hub|backup|", ":0")
		s.offers("list|--status|c", "completed canceled :4")
		s.offers("purge|--status|failed,", "failed,completed failed,failed failed,terminated failed,canceled :4")
		s.offers("list|--log-format|", "text json :4")
		s.offers("worker|--partition-manager|l", "legacy-blob :4")
		s.offers("worker|--lease|", ":4")
		s.offers("maintenance|run|c", "compact :4")

		s.reg = task.NewRegistry()
		task.Orchestration[int, int]("Pay").Register(s.reg, func(*task.Context, int) (int, error) { return 0, nil })
		s.offers("start|P", "Pay :4")

		var many strings.Builder
		for i := range 2 * mostOffers {
			fmt.Fprintf(&many, "{\"id\": \"n%03d\"}\n", i)
		}
		s.stdin = many.String()
		s.run("start|Pay|--batch|-|--id-field|id", 0)
		s.run("__completeNoDesc|status|n", 0, "n099\nn\n:4")
	})
}

func TestVersionNamesTheSourceWhereThatIsNoRelease(t *testing.T) {
	replaced := debug.Module{Version: "v0.0.0-00010101000000-000000000000", Replace: new(debug.Module)}
	for want, module := range map[string]debug.Module{
		" (build 20300131090000-0123456789ab), ": {Version: "v0.0.0-20300131090000-0123456789ab"},
		", go":                                   {Version: "v" + release.Version},
		", ":                                     replaced,
	} {
		module.Path = release.Module
		got := versionOf(&debug.BuildInfo{Deps: []*debug.Module{&module}}).String()
		if !strings.HasPrefix(got, "taskhub "+release.Version+want) {
			t.Errorf("%s gives %q", module.Version, got)
		}
	}
}
