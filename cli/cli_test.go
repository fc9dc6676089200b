package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/outside"
	"github.com/taskhub-go/durable/storage/azure"
	"github.com/taskhub-go/durable/task"
)

// shell runs commands in an empty folder, on a fake clock.
type shell struct {
	*testing.T
	env   map[string]string
	stdin string
	azure []azure.Option
	// reg is the code of the binary.
	reg *task.Registry
	// signIns counts the credentials that were asked for.
	signIns int
}

func TestMain(m *testing.M) { os.Exit(outside.Main{M: m}.Run()) }

// GetToken makes the shell a credential, in place of the default chain.
func (*shell) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: azurite.Token, ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func inShell(t *testing.T, test func(*shell)) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		test(&shell{T: t, env: map[string]string{"TASKHUB_GRPC": "off", "TASKHUB_HTTP": "off"}})
	})
}

type lockedBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

// bareApp returns an app with no variables, for a test that needs other outputs than the shell's.
func bareApp(stdout, stderr io.Writer) *app {
	return &app{name: "taskhub", stdout: stdout, stderr: stderr, getenv: func(string) string { return "" }}
}

// runInBackground returns a channel for the exit status.
func runInBackground(ctx context.Context, a *app, args ...string) <-chan int {
	done := make(chan int)
	go func() { done <- a.run(ctx, args) }()
	return done
}

// app returns an app with the shell's input, variables, code and credential.
func (s *shell) app(stdout, stderr io.Writer) *app {
	a := bareApp(stdout, stderr)
	a.reg = s.reg
	a.stdin = strings.NewReader(s.stdin)
	a.getenv = func(name string) string { return s.env[name] }
	a.azure = s.azure
	a.credential = func() (azcore.TokenCredential, error) {
		s.signIns++
		return s, nil
	}
	return a
}

// run returns standard output, after checking the exit status and that the
// output of either kind mentions each text. Arguments are split at bars.
func (s *shell) run(line string, status int, mentions ...string) string {
	s.Helper()
	var stdout, stderr lockedBuffer
	got := s.app(&stdout, &stderr).run(s.Context(), strings.Split(line, "|"))
	all := stdout.String() + stderr.String()
	if got != status {
		s.Fatalf("%s: exit status %d, want %d:\n%s", line, got, status, all)
	}
	for _, text := range mentions {
		if !strings.Contains(all, text) {
			s.Fatalf("%s: the output lacks %q:\n%s", line, text, all)
		}
	}
	if strings.ContainsAny(all, "\x1b\r") || strings.Contains(all, "hunter2") {
		s.Fatalf("%s: the output holds a control character or a secret: %q", line, all)
	}
	return stdout.String()
}

func (s *shell) prints(line, want string) {
	s.Helper()
	if got := s.run(line, 0); got != want {
		s.Fatalf("%s: printed %q, want %q", line, got, want)
	}
}

// ids checks the instance IDs that a command prints as JSON.
func (s *shell) ids(line, want string) {
	s.Helper()
	var got []string
	for text := range strings.Lines(s.run(line+"|--json", 0)) {
		var v map[string]json.RawMessage
		if err := json.Unmarshal([]byte(text), &v); err != nil {
			s.Fatal(err)
		}
		got = append(got, strings.Trim(string(v["instanceId"]), `"`))
	}
	if strings.Join(got, " ") != want {
		s.Fatalf("%s: listed %v, want %s", line, got, want)
	}
}

// worker runs the samples, and Relay, which returns its event or fails with it.
func (s *shell) worker() {
	const Relay = task.Orchestration[bool, string]("Relay")
	reg := task.NewRegistry()
	Relay.Register(reg, func(ctx *task.Context, fail bool) (string, error) {
		text, err := task.Event[string]("Text").Wait(ctx).Await()
		if fail {
			return "", errors.New(text)
		}
		return text, err
	})
	s.workerOf(reg, "--samples")
}

func (s *shell) workerOf(reg *task.Registry, flags ...string) {
	var out lockedBuffer
	a := bareApp(&out, &out)
	a.reg = reg
	args := append([]string{"worker", "--worker-id", "w1", "--grpc=off", "--http=off"}, flags...)
	done := runInBackground(s.Context(), a, args...)
	s.Cleanup(func() {
		if status := <-done; status != 0 {
			s.Errorf("the worker's exit status is %d:\n%s", status, &out)
		}
	})
	time.Sleep(time.Second)
}

func (s *shell) write(name, content string) {
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		s.Fatal(err)
	}
}

func TestInstanceCommands(t *testing.T) {
	inShell(t, func(s *shell) {
		s.worker()
		s.prints(`start|Hello|"Ada"|--id|h|--wait|--tag|k=v`, "\"Hello, Ada!\"\n")
		s.run("start|Hello|--id|h", 1, "already exists", "--if-exists")
		s.prints("start|Hello|--id|h|--if-exists|join|--wait", "\"Hello, Ada!\"\n")
		s.run("status|h", 0, "Completed", `"Hello, Ada!"`, "k=v")
		s.run("status|h|--json", 0,
			`"instanceId":"h"`, `"runtimeStatus":"Completed"`, `"output":"Hello, Ada!"`, `"customStatus":null`)
		s.run("history|h", 0, "TaskCompleted       0     SayHello")
		s.run("history|h|--json", 0, `"eventType":"OrchestratorStarted"`, `"step":0`)
		s.run("partitions|--json", 0, `{"partition":3,"owner":"w1"`)
		s.run("hub|info", 0, "w1")

		s.write("in.json", "\uFEFF true\r\n")
		s.prints("start|Relay|@in.json|--id|r", "r\n")
		s.run("wait|r|--timeout|5s", 1, "not seen to finish within 5s")
		s.run("purge|r", 1, "terminate it first")
		s.stdin = `"\r\u001b[2J"`
		s.run("raise|r|Text|-", 0)
		s.run("wait|r", 1, `\r\x1b[2J`)
		s.run("wait|r|--json", 1, `"runtimeStatus":"Failed"`)
		s.run("status|r", 0, `\x1b[2J`)
		s.run("history|r", 0, `\x1b[2J`)
		s.run("raise|r|Text", 1, "has finished")

		s.run("start|Missing|--id|m|--wait|--timeout|1s", 1, "stalled: orchestration Missing is not registered")
		s.run("list", 0, "Pending (stalled)", "3 instances")
		s.ids("list|--stalled", "m")
		s.run("list|--limit|2", 0, "there are more")
		s.run("terminate|m|--reason|42", 0, "m is Terminated")
		s.run("status|m|--json", 0, `"output":"42"`)
		s.run("purge|m", 0)
		s.run("status|m", 1, "not found")
	})
}

func TestFiltersAndBulkPurge(t *testing.T) {
	inShell(t, func(s *shell) {
		for _, id := range []string{"a1", "a2", "b1"} {
			s.run("start|N"+id[1:]+"|--tag|letter="+id[:1]+"|--id|"+id, 0)
			time.Sleep(24 * time.Hour)
		}
		s.run("wait|a1|--timeout|3s", 1, "No worker holds")
		s.run("terminate|a1", 0)
		s.run("terminate|b1", 0)
		s.ids("list", "b1 a2 a1")
		s.ids("list|--limit|2", "b1 a2")
		s.ids("list|--prefix|a", "a1 a2")
		s.ids("list|--name|N1|--tag|letter=b", "b1")
		s.ids("list|--status|running,PENDING", "a2")
		s.ids("list|--since|2d12h", "b1 a2")
		s.ids("list|--until|2000-01-02", "a2 a1")
		s.ids("list|--since|2000-01-02T03:00:00+02:00", "b1")

		s.run("purge|--all|--dry-run", 0, "Would purge 2")
		s.run("purge|--all", 2, "--yes")
		s.stdin = "n\n"
		s.run("purge|--all", 1, "nothing was changed")
		s.run("hub|delete", 1, "nothing was changed")
		s.stdin = "y\n"
		s.run("purge|--prefix|a", 0, "Done: 1 instance purged.")
		s.prints("purge|--all|--yes|--json", `{"instancesDeleted":1}`+"\n")
		s.ids("list", "a2")
		s.run("hub|delete|--yes", 0)
		s.run("list", 1, "does not exist")
	})
}

func TestRefusalsCreateNothing(t *testing.T) {
	inShell(t, func(s *shell) {
		for _, line := range []string{
			"list", "status|a", "history|a", "wait|a", "partitions", "hub|info", "purge|a", "raise|a|E", "terminate|a",
			"deadletter|list", "suspend|a", "resume|a", "cancel|a", "rewind|a", "restart|a", "entity|list",
			"entity|get|a|b", "replay", "reset|a|--to|0",
		} {
			s.run(line, 1, "no such file", "hub create")
		}
		for line, text := range map[string]string{
			"frobnicate":                         "unknown command",
			"hub|frobnicate":                     "unknown command",
			"status":                             "ID is missing",
			"status|a|b":                         "unexpected argument",
			"list|--bogus":                       "unknown flag",
			"list|--since|yesterday":             "use a date",
			"purge":                              "say what to purge",
			"purge|a|--name|N":                   "one or the other",
			"purge|--status|completed|--prefix|": "--prefix is empty",
			"purge|--name|N|--status|":           "--status is empty",
			"start|N|--id|":                      "--id is empty",
			"list|--limit|-1":                    "use a whole number",
			"start|N|Ada":                        "double quotes",
			"start|N|--id|@a":                    "reserved",
			"start|N|--id|\x1b[2J":               "control character",
			"start|N|--tag|k":                    "KEY=VALUE",
			"start|N|--if-exists|x":              "refuse, join or replace",
			"hub|create|--partitions|0":          "1 to 64",
			"hub|create|--partitions|65":         "1 to 64",
			"hub|create|--hub|a-b":               "letters or digits",
			"worker|--activity-limit|Charge":     "as in Charge=4",
			"worker|--max-activities|-1":         "positive number",
			"worker|--lease|1ms":                 "at least 100ms",
			"worker|--partition-manager|x":       "legacy-blob",
			"worker|--activity-limit|Charge=0":   "at least 1",
			"worker|--app|\x1b":                  "control character",
			"worker|--drain|-1s":                 `--drain is "-1s"`,
			"worker|--grpc|nonsense":             "a host and a port",
			"worker|--tls-cert|missing.pem|--tls-key|missing.pem": "cannot be used",
			"worker|--token|a b":                    "holds a space",
			"start|N|--tag|k=caf\xe9":               "not valid UTF-8",
			"start|N|--at|9999-06-01":               "before the year 9999",
			"start|N|\"caf\xe9\"":                   "not UTF-8",
			"replay|a|--name|N":                     "only one of",
			"worker|--log-level|loud":               "debug, info",
			"demo|--store|Foo=1;AccountKey=hunter2": "AccountKey is not base64",
		} {
			s.run(line, 2, text)
		}
		s.stdin = `{"id":"a","item":"x","quantity":1}` + "\n\n" + `{"id":"b","item":"x","quantity":2.5}`
		s.run("demo|--orders|-", 1, "line 3", `"quantity" must be a whole number`)
		s.run("start|N|@missing.json", 1, "missing.json")
		if files, _ := os.ReadDir("."); len(files) > 0 {
			s.Errorf("created %v", files)
		}
	})
}

func TestVariablesStandInForFlags(t *testing.T) {
	inShell(t, func(s *shell) {
		s.env = map[string]string{
			"TASKHUB_STORE":      "env.db",
			"TASKHUB_PARTITIONS": "7",
			"TASKHUB_HUB":        "fromEnv",
			"TASKHUB_JSON":       "true",
		}
		s.run("hub|create|--hub|fromFlag", 0, `"name":"fromFlag"`, `env.db"`, `"partitions":7`)
		s.run("hub|create|--hub|fromFlag|--partitions|3", 1, "7 partitions", "the 3")
		s.env["TASKHUB_PARTITIONS"] = "many"
		s.run("hub|create", 2, "TASKHUB_PARTITIONS")
	})
}

func TestDemoWithOwnOrders(t *testing.T) {
	inShell(t, func(s *shell) {
		s.write("orders.json",
			`[{"id": 17, "item": "kettle", "quantity": 2.0}, {"id": "b/1", "item": "lamp", "quantity": "1"}]`)
		s.run("demo|--orders|orders.json", 0, "Shipped 2 of 2 orders", "6 of 6", "Shipping orders: 2/2")
		s.run("demo|--orders|orders.json", 0, "Shipped 2 of 2 orders", "0 of 6")
		s.run("status|17", 0, `"tracking":"TRK-`)
		s.write("orders.json", `{"id": 17, "item": "kettle", "quantity": 3}`)
		s.run("demo|--orders|orders.json", 1, `something else under the ID of order "17"`)
	})
}

func TestEveryExampleParses(t *testing.T) {
	for _, cmd := range commands() {
		if cmd.Example == "" {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for line := range strings.Lines(cmd.Example) {
			if err := parseExample(line); err != nil {
				t.Errorf("%s: %v", line, err)
			}
		}
	}
}

// parseExample checks the flags and arguments of a line of the help, as a shell would pass them.
func parseExample(line string) error {
	line, _, _ = strings.Cut(line, " > ")
	line = regexp.MustCompile(`'[^']*'|"[^"]*"`).ReplaceAllString(line, "text")
	a := &app{name: "taskhub"}
	cmd, rest, err := a.root().Find(strings.Fields(line)[1:])
	if err != nil {
		return err
	}
	if err := cmd.ParseFlags(rest); err != nil {
		return err
	}
	return cmd.ValidateArgs(cmd.Flags().Args())
}

func TestFailedSetupStopsTheWorker(t *testing.T) {
	t.Chdir(t.TempDir())
	var out bytes.Buffer
	a := bareApp(&out, &out)
	a.options.Setup = func(context.Context, *task.Registry) (func(), error) { return nil, errors.New("no database") }
	status := a.run(t.Context(), []string{"worker", "--grpc=off", "--http=off"})
	if status != 1 || !strings.Contains(out.String(), "no database") {
		t.Errorf("exit status %d: %s", status, &out)
	}
}

func TestStoreCanBeAnAzureAccount(t *testing.T) {
	inShell(t, func(s *shell) {
		account := azurite.New(s.T)
		url := "https://" + account.Host("blob")
		s.azure = []azure.Option{azure.Transport(account.Transport(nil))}
		s.env["TASKHUB_STORE"] = account.ConnectionString()
		s.run("list", 1, "hub does not exist")
		s.run("start|Hello|--id|a", 0)
		s.run("hub|info|--store|"+url+"?"+account.Signature("rl"), 0, url+"\n")
		help := s.run("list|--help", 0)
		if s.signIns != 0 || strings.Contains(help, azurite.Key) {
			s.Fatal("a credential was built with no need, or the help shows the key")
		}
		s.run("list|--store|"+url, 0, "Pending")
		if s.signIns != 1 {
			s.Fatalf("%d credentials were built", s.signIns)
		}
		for want, hangs := range map[string]bool{"503": false, "not answering": true} {
			began := time.Now()
			healthy := s.azure
			s.azure = []azure.Option{azure.Transport(account.Transport(func(r azurite.Request, do func() error) error {
				if time.Since(began) < time.Second {
					return do()
				}
				if hangs {
					<-r.Done
				}
				return errors.New("down")
			}))}
			s.run("wait|a|--timeout|5s", 1, want)
			if time.Since(began) > 5*time.Second+hintTimeout {
				s.Fatalf("a wait of 5 s took %v", time.Since(began))
			}
			s.azure = healthy
		}
		s.run("terminate|a", 0, "Terminated")
		s.run("purge|a", 0)

		s.run("list|AccountName=a;AccountKey=hunter2", 2, "unexpected argument")
		s.run("list|--store|"+account.Host("blob")+"?sig=hunter2", 2, "https://NAME")
		s.run("list|--store|"+url+"?sig=hunter2", 1, "403")
		if files, _ := os.ReadDir("."); len(files) > 0 {
			s.Fatalf("%s was created", files[0].Name())
		}
	})
}

func TestDemoSharesAHubOnlyWithWorkersThatHaveTheSamples(t *testing.T) {
	inShell(t, func(s *shell) {
		s.write("orders.json", `{"id": "A-1", "item": "kettle", "quantity": 2}`)
		reg := task.NewRegistry()
		task.Orchestration[int, int]("Own").Register(reg, func(*task.Context, int) (int, error) { return 0, nil })
		s.workerOf(reg)
		s.run("demo|--orders|orders.json", 1, "without the samples", "--hub demo")
		s.ids("list", "")

		s.workerOf(nil, "--samples", "--hub", "demo")
		s.run("demo|--orders|orders.json|--hub|demo", 0, "Shipped 1 of 1")
		s.ids("list|--hub|demo", "A-1")
	})
}

func TestSlipsDoNotPassInSilence(t *testing.T) {
	inShell(t, func(s *shell) {
		s.run("start|Missing|--store|typo.db", 0, "Created typo.db")
		s.run("list|--store|sqlite://shop.db", 2, "by its path")
		s.worker()
		s.run("start|Missing|--wait|--timeout|1s", 1)
		s.run("doctor", 0, "0 problems", "for you: 1 instance")
		s.env["TASKHUB_NAME"] = "production"
		s.run("list", 0, "Taking --name from TASKHUB_NAME", "0 instances")
	})
}
