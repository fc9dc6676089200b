package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/golangci/plugin-module-register/register"
	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/packages"

	"github.com/taskhub-go/durable/internal/release"
	"github.com/taskhub-go/durable/internal/testkit/outside"
	_ "github.com/taskhub-go/durable/task" // The samples use it, so a change there must run these tests again.
	_ "github.com/taskhub-go/durable/vet/golangci"
)

// tags shows one more sample. Every run has it, since go vet keeps a separate cache for each set of flags.
const tags = "-tags=extra"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// shop is a user's module, made from testdata/shop. It depends on the real taskhub, and on a library in testdata/lib.
type shop struct {
	t            *testing.T
	folder, tool string
}

func newShop(t *testing.T) shop {
	root := must(filepath.EvalSymlinks(t.TempDir()))
	if err := os.CopyFS(root, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	s := shop{t: t, folder: filepath.Join(root, "shop"), tool: filepath.Join(root, "taskhub-vet")}
	// With taskhub's own requirements and sums, nothing has to be downloaded.
	requirements := string(must(os.ReadFile(filepath.Join(outside.ModuleRoot, "go.mod"))))
	s.write("go.mod", strings.Replace(requirements, release.Module, "shop", 1)+fmt.Sprintf(`
		require %[1]s v1.0.0
		require example.com/lib v1.0.0
		replace %[1]s => %[2]q
		replace example.com/lib => ../lib
	`, release.Module, outside.ModuleRoot))
	s.write("go.sum", string(must(os.ReadFile(filepath.Join(outside.ModuleRoot, "go.sum")))))
	s.write("../lib/go.mod", "module example.com/lib\ngo 1.26\n")
	return s
}

func (s shop) write(path, text string) {
	path = filepath.Join(s.folder, path)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		s.t.Fatal(err)
	}
}

// run runs a command in the module, and returns all that it prints.
func (s shop) run(t *testing.T, wantStatus int, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir = s.folder
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != wantStatus {
		t.Fatalf("%v ends with %v, want status %d:\n%s", command, err, wantStatus, out)
	}
	return string(out)
}

// wants returns the text after each "// want" in the samples, by file and line.
func (s shop) wants() map[string]string {
	wants := map[string]string{}
	for _, path := range must(fs.Glob(os.DirFS(s.folder), "*/*.go")) {
		for i, line := range strings.Split(string(must(os.ReadFile(filepath.Join(s.folder, path)))), "\n") {
			if _, want, found := strings.Cut(line, "// want "); found {
				wants[fmt.Sprint(path, ":", i+1)] = want
			}
		}
	}
	return wants
}

var printed = regexp.MustCompile(`^(?:\./)?(\S+:\d+):\d+: (.*)`)

// compare requires one finding for each "// want", and no other.
func (s shop) compare(t *testing.T, output string) {
	t.Helper()
	wants := s.wants()
	if len(wants) == 0 {
		t.Fatal("the samples want nothing")
	}
	for line := range strings.Lines(strings.ReplaceAll(output, s.folder+"/", "")) {
		if strings.HasPrefix(line, "# ") { // go vet names the package.
			continue
		}
		m := printed.FindStringSubmatch(line)
		if m == nil || wants[m[1]] == "" || !strings.Contains(m[2], wants[m[1]]) {
			t.Errorf("not wanted: %s", line)
			continue
		}
		delete(wants, m[1])
	}
	for place, want := range wants {
		t.Errorf("missing: %s: %s", place, want)
	}
}

func contains(t *testing.T, output, part string, times int) {
	t.Helper()
	if n := strings.Count(output, part); n != times {
		t.Errorf("%q is printed %d times, want %d:\n%s", part, n, times, output)
	}
}

func TestBinaryOnAnOutsideModule(t *testing.T) {
	s := newShop(t)
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", s.tool, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	vettool := "-vettool=" + s.tool

	// These two come first, so that the later runs meet what go vet has cached of packages that were only imported.
	t.Run("one package shows the helpers that it imports", func(t *testing.T) {
		output := s.run(t, exitFindings, s.tool, tags, "./refunds")
		contains(t, output, "(in helpers.Pause)", 1)
		contains(t, output, "-> helpers.now)", 1)
	})
	t.Run("go vet passes code that keeps the rules", func(t *testing.T) {
		s.run(t, 0, "go", "vet", vettool, tags, "./allowed")
		s.run(t, 1, "go", "vet", vettool, tags, "./refunds")
	})

	t.Run("alone", func(t *testing.T) {
		s.compare(t, s.run(t, exitFindings, s.tool, tags, "./..."))
		s.compare(t, s.run(t, exitFindings, s.tool, tags, "./...")) // Now from the cache.
	})
	t.Run("under go vet", func(t *testing.T) { s.compare(t, s.run(t, 1, "go", "vet", vettool, tags, "./...")) })
	t.Run("no finding", func(t *testing.T) {
		if output := s.run(t, exitClean, s.tool, tags, "./allowed"); output != "" {
			t.Errorf("it prints %s", output)
		}
	})
	t.Run("JSON", func(t *testing.T) {
		var first finding
		output := s.run(t, exitFindings, s.tool, tags, "-json", "./libraries")
		err := json.NewDecoder(strings.NewReader(output)).Decode(&first)
		if err != nil || first.File != "libraries/libraries.go" || first.Line != 13 || first.Rule != "randomness" {
			t.Errorf("the first finding is %+v, %v", first, err)
		}
	})
	t.Run("two packages share a helper", func(t *testing.T) {
		s.write("more/more.go", `package more
			import ("github.com/taskhub-go/durable/task"; "shop/helpers")
			func run(*task.Context) { helpers.Stamp() }`)
		contains(t, s.run(t, exitFindings, s.tool, tags, "./more", "./orders"), "-> helpers.now)", 1)
	})
	t.Run("what cannot be checked does not pass", func(t *testing.T) {
		s.write("broken/broken.go", "package broken\nvar _ = undefined")
		contains(t, s.run(t, exitFailed, s.tool, tags, "./broken"), "not everything was checked", 1)
		contains(t, s.run(t, exitFailed, s.tool, tags, "./missing"), "not everything was checked", 1)
		contains(t, s.run(t, exitFailed, s.tool), "Usage", 1)
	})
}

// golangci-lint loads all packages into one process, as this test does.
func TestPluginInOneProcess(t *testing.T) {
	s := newShop(t)
	newPlugin := must(register.GetPlugin("taskhub"))
	if _, err := newPlugin(map[string]bool{"unknown": true}); err == nil {
		t.Error("an unknown setting is accepted")
	}
	analyzers := must(must(newPlugin(nil)).BuildAnalyzers())
	config := &packages.Config{
		Dir: s.folder, Mode: packages.LoadAllSyntax | packages.NeedModule, Tests: true, BuildFlags: []string{tags},
	}
	loaded := must(packages.Load(config, "./..."))
	analyze := func() string {
		var output bytes.Buffer
		if err := must(checker.Analyze(analyzers, loaded, nil)).PrintText(&output, -1); err != nil {
			t.Fatal(err)
		}
		return output.String()
	}
	s.compare(t, analyze())

	setTests := func(value string) {
		if err := analyzers[0].Flags.Set("tests", value); err != nil {
			t.Fatal(err)
		}
	}
	setTests("false")
	defer setTests("true")
	output := analyze()
	contains(t, output, "helpers.inTest", 0)
	contains(t, output, "(in helpers.Pause)", 1)
}
