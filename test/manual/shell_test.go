//go:build unix

package manual

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/taskhub-go/durable/internal/testkit/azurite"
	"github.com/taskhub-go/durable/internal/testkit/outside"
	"github.com/taskhub-go/durable/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(outside.Main{M: m}.Run()) }

// before holds the commands that a block of the docs takes for granted. Each key is a text that identifies the block.
var before = map[string]string{
	"go run ./cmd/taskhub demo": `cd "$ROOT"; export TASKHUB_STORE=~/taskhub.db`,
	"clone=$PWD":                `unset TASKHUB_STORE`,
	"url.$url.insteadOf": `git init -q -b main ~/origin; url=file://$HOME/origin
		git -C "$ROOT" --git-dir ~/origin/.git --work-tree . add -A
		git -C ~/origin -c user.name=test -c user.email=test@example.invalid commit -qm copy
		export GOPROXY=file://$GOMODCACHE/cache/download GOMODCACHE=~/modules
		export GOFLAGS=-modcacherw GIT_ALLOW_PROTOCOL=file`,
	"shop replay": `shop() { if [ "$1" = replay ]; then taskhub "$@" --samples; else taskhub "$@"; fi; }
		taskhub demo --orders - <<<'{"id": "order-17", "item": "kettle", "quantity": 2}'`,
	"go build -o ~/cart":    `cd "$ROOT"`,
	"./cmd/taskhub-vet":     `cd "$ROOT"`,
	"docker build":          `cp -R "$ROOT/deploy" .`,
	"maintenance retention": `cd; taskhub hub create`,
	"limit set":             `taskhub hub create`,
	"$api/bulk":             "api=http://localhost:8080/runtime/webhooks/durabletask\ntaskhub worker --samples &",
	"--tls-cert": `openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost ` +
		`-keyout key.pem -out cert.pem`,
	// The measurements are not the point here.
	"taskhub bench": `export TASKHUB_DURATION=100ms TASKHUB_FAN_OUT=100 TASKHUB_STEPS=10`,
}

var (
	startsWorker = regexp.MustCompile(`^(\S+ worker\b[^&#\n]*)&?`)
	// These variables would point a command at the developer's own hub, collector or repository.
	leadsOutside = regexp.MustCompile(`^(TASKHUB|OTEL|GIT|XDG)_`)
	prints       = regexp.MustCompile(`# prints: (.*)`)
)

// script returns the commands of a page, and what it says that they print.
func (p page) script() (script string, outputs []string) {
	for _, b := range p.blocks {
		if b.file != "" {
			script += fmt.Sprintf("cat >%s <<'END'\n%sEND\n", b.file, b.text)
		}
		if b.language != "sh" {
			continue
		}
		for words, commands := range before {
			if strings.Contains(b.text, words) {
				b.text = commands + "\n" + b.text
			}
		}
		for line := range strings.Lines(b.text) {
			if m := prints.FindStringSubmatch(line); m != nil {
				outputs = append(outputs, m[1])
			}
			// A failure to the left of && would not end the script.
			script += startsWorker.ReplaceAllString(strings.ReplaceAll(line, " && ", "; "), "$1 & ready;")
		}
		script += "stop\n"
	}
	return script, outputs
}

// setUp returns the commands that a whole page takes for granted. Most pages have none.
func (p page) setUp() string {
	name := strings.TrimSuffix(strings.TrimPrefix(p.path, "docs/"), ".md")
	commands, err := os.ReadFile("testdata/before/" + name + ".sh")
	if errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return string(must(commands, err))
}

// lastPort is below those that the system hands out, so that no other test takes one between its choice and its use.
var lastPort = 20_000 + os.Getpid()%100*100

func freeAddress() string {
	for {
		lastPort++
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", lastPort)); err == nil || lastPort > 32_000 {
			_ = must(l, err).Close()
			return l.Addr().String()
		}
	}
}

// onPostgres points a script at a new database.
func onPostgres(t *testing.T, script, url string) string {
	db := pgtest.New(t)
	if strings.Contains(script, "--grant app") { // A role is the whole server's, so only one page can make it.
		db.Exec("CREATE ROLE app")
	}
	admin := "postgres://admin@localhost/shop"
	return strings.NewReplacer(url, "'"+db.URL()+"'", admin, "'"+db.URL()+"'", "psql ", db.Server.Program("psql")+" ").
		Replace(script)
}

// TestCommandsRun runs each page's commands in order, in an empty home, on loopback ports that are free.
func TestCommandsRun(t *testing.T) {
	dependOnSources()
	clone, bin := must(filepath.Abs(root)), t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-C", clone, "-o", bin, "./cmd/taskhub")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	env := slices.DeleteFunc(os.Environ(), leadsOutside.MatchString)
	// These folders would otherwise move with HOME.
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOENV"} {
		value := must(exec.CommandContext(t.Context(), "go", "env", name).Output())
		env = append(env, name+"="+strings.TrimSpace(string(value)))
	}
	for _, p := range pages() {
		script, outputs := p.script()
		if script == "" {
			continue
		}
		script = p.setUp() + script
		grpc, http := freeAddress(), freeAddress()
		t.Run(p.path, func(t *testing.T) {
			t.Parallel()
			home := t.TempDir()
			if emulator := "UseDevelopmentStorage=true"; strings.Contains(script, emulator) {
				account := azurite.New(t).SetFaults(azurite.Faults{}).Serve()
				script = strings.NewReplacer(
					emulator, "'"+account+"'",
					"taskhub demo", `taskhub demo --orders - <<<'{"id": "A-1", "item": "kettle", "quantity": 2}'`,
				).Replace(script)
			}
			if url := "postgres://shop@localhost/shop"; strings.Contains(script, url) {
				script = onPostgres(t, script, url)
			}
			script = strings.NewReplacer(
				"localhost:8080", http,
				" :8080", " "+http,
				" :4001", " "+grpc,
				"linux_amd64", runtime.GOOS+"_"+runtime.GOARCH,
			).Replace(script)

			ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
			defer cancel()
			shell := exec.CommandContext(ctx, "bash", "-c", string(must(os.ReadFile("testdata/shell.sh")))+script)
			shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
			shell.Dir, shell.Env = home, slices.Concat(env, []string{
				"HOME=" + home,
				"ROOT=" + clone,
				"PATH=" + bin + ":" + os.Getenv("PATH"),
				"PLATFORM=" + runtime.GOOS + "/" + runtime.GOARCH,
				"GOPATH=" + home + "/go",
				"GOBIN=" + home + "/go/bin",
				"GONOSUMDB=*",
				"GIT_CONFIG_GLOBAL=" + home + "/gitconfig",
				"TASKHUB_GRPC=" + grpc,
				"TASKHUB_HTTP=" + http,
			})
			out, err := shell.Output()
			if log, _ := os.ReadFile(filepath.Join(home, "log")); err != nil {
				t.Fatalf("%v:\n%s", err, log[max(0, len(log)-3000):])
			}
			for _, want := range outputs {
				if !strings.Contains(string(out), want) {
					t.Errorf("it has not printed %s:\n%s", want, out)
				}
			}
		})
	}
}
