package test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/taskhub-go/durable/"

// layers lists the folders from the top down. A package imports only from its own layer and those below. It is in the
// layer of the longest folder here that holds it.
var layers = [][]string{
	{"test", "examples"},
	{"internal/testkit/world"},
	{"cmd"},
	{"cli", "vet"},
	{"server"},
	{"task/tasktest", "internal/workload", "internal/view", "internal/bulk"},
	{"storage"},
	{"taskhub"},
	{"worker"},
	{"session"},
	{"session/doctor"},
	{"session/control", "session/follow"},
	{"session/commit"},
	{"session/internal/instance"},
	{"partition"},
	{"workitem"},
	{"controlqueue"},
	{"largemessage"},
	{"task"},
	{"internal"},
	{"tracking"},
	{"history"},
}

// layer returns the position of a package in layers, or -1.
func layer(importPath string) int {
	for folder := strings.TrimPrefix(importPath, module); folder != "."; folder = path.Dir(folder) {
		i := slices.IndexFunc(layers, func(folders []string) bool { return slices.Contains(folders, folder) })
		if i >= 0 {
			return i
		}
	}
	return -1
}

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v", err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

var usersOfPgx = []string{"storage/postgres", "internal/testkit/pgtest", "examples/ledger"}

func TestImportsPointDown(t *testing.T) {
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...") {
		paths := strings.Fields(line)
		from := paths[0]
		if layer(from) < 0 {
			t.Errorf("%s is in no layer", from)
		}
		for _, to := range paths[1:] {
			if strings.HasPrefix(to, module) && layer(to) < layer(from) {
				t.Errorf("%s imports %s, which is above it", from, to)
			}
			if strings.Contains(to, "go-sqlite3") && from != module+"storage/sqlite" {
				t.Errorf("%s imports the SQLite driver", from)
			}
			if strings.Contains(to, "jackc/pgx") && !slices.Contains(usersOfPgx, strings.TrimPrefix(from, module)) {
				t.Errorf("%s imports the PostgreSQL driver", from)
			}
			isForSigningIn := strings.HasSuffix(to, "/azidentity") || strings.HasSuffix(to, "/azcore")
			signsIn := from == module+"cli" && isForSigningIn
			if strings.Contains(to, "azure-sdk-for-go") && from != module+"storage/azure" && !signsIn {
				t.Errorf("%s imports the Azure SDK", from)
			}
		}
	}
}

func TestEmbeddingLinksNoOtherStoreGRPCCommandLineOrTestCode(t *testing.T) {
	unwanted := []string{
		"azure", "jackc", "grpc", "protobuf", "cobra", "pflag", "progressbar", "go-cmp", "testing", module + "cli",
		"prometheus", "opentelemetry.io/contrib", "otel/exporters", "otel/sdk",
	}
	for _, path := range goList(t, "-deps", module+"task", module+"taskhub", module+"storage/sqlite") {
		for _, part := range unwanted {
			if strings.Contains(path, part) {
				t.Errorf("a program that embeds a hub links %s", path)
			}
		}
	}
}

func TestProgramsLinkNothingOfTheLinter(t *testing.T) {
	linked := goList(t, "-deps", module+"task", module+"taskhub", module+"storage/...", module+"cli", module+"server")
	for _, path := range linked {
		if strings.HasPrefix(path, "golang.org/x/tools") || strings.Contains(path, "golangci") || path == "go/types" {
			t.Errorf("a program links %s", path)
		}
	}
}

// testSources returns the text of the module's test files, whatever system they are for.
func testSources(t *testing.T) (all []byte) {
	t.Helper()
	for _, folder := range goList(t, "-f", "{{.Dir}}", module+"...") {
		files, err := fs.Glob(os.DirFS(folder), "*_test.go")
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			source, err := os.ReadFile(filepath.Join(folder, file))
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, source...)
		}
	}
	return all
}

// The go mod tidy of a program also loads the tests of the packages that the program links. With gRPC among their
// imports, that fails in a module which has an old genproto.
func TestTestsOfWhatIsEmbeddedImportNoGRPC(t *testing.T) {
	linked := goList(t, "-deps", module+"task", module+"taskhub", module+"storage/sqlite")
	ours := slices.DeleteFunc(linked, func(path string) bool { return !strings.HasPrefix(path, module) })
	imports := goList(t, append([]string{"-deps", "-test"}, ours...)...)
	if slices.Contains(imports, "google.golang.org/grpc") {
		t.Error("a test of a package that programs embed imports gRPC; move that test to this folder")
	}
}

func TestReliabilityPageNamesTestsThatExist(t *testing.T) {
	page, err := os.ReadFile("../docs/reliability.md")
	if err != nil {
		t.Fatal(err)
	}
	tests := testSources(t)
	for _, name := range regexp.MustCompile(`(Test|Benchmark)[A-Z]\w+`).FindAll(page, -1) {
		if !bytes.Contains(tests, fmt.Appendf(nil, "func %s(", name)) {
			t.Errorf("there is no %s", name)
		}
	}
}
