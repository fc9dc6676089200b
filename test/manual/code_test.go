package manual

import (
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/release"
)

var (
	imports = string(must(os.ReadFile("testdata/imports.go.txt")))
	setting = string(must(os.ReadFile("testdata/setting.go.txt")))
)

// check type-checks declarations. An unused name is no error, since any excerpt has some.
func check(declarations string) (*types.Package, error) {
	file, err := parser.ParseFile(positions, "setting.go", imports+declarations, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	var faults []error
	config := types.Config{Importer: compiled(), Error: func(err error) {
		if !strings.Contains(err.Error(), " not used") {
			faults = append(faults, err)
		}
	}}
	p, _ := config.Check("setting", positions, []*ast.File{file}, nil)
	return p, errors.Join(faults...)
}

// compiles tries a piece of code after some declarations: in an orchestration, in an activity or a client, and on its
// own.
func compiles(declarations, code string) error {
	var faults []error
	for _, frame := range []string{
		"func _(ctx *task.Context) (Receipt, error) {\n%s\npanic(0)\n}",
		"func _(ctx *task.Context) (string, error) {\n%s\npanic(0)\n}",
		"func _(ctx *task.Context) error {\n%s\npanic(0)\n}",
		"func _(ctx context.Context) error {\n%s\npanic(0)\n}",
		"func _(ctx context.Context) {\n%s\n}", "%s",
	} {
		_, err := check(declarations + fmt.Sprintf(frame, strings.ReplaceAll(code, "…", "panic(0)")))
		if err == nil {
			return nil
		}
		faults = append(faults, err)
	}
	return errors.Join(faults...)
}

// isExcerpt reports whether a block is part of a file that some test runs.
func isExcerpt(b block, pattern string) bool {
	return slices.ContainsFunc(must(filepath.Glob(root+pattern)), func(path string) bool {
		return strings.Contains(oneLine(string(must(os.ReadFile(path)))), oneLine(b.text))
	})
}

// isRunElsewhere reports whether another test builds and runs a block of Go.
func isRunElsewhere(b block) bool {
	if b.file != "" || b.isProgram() {
		return true
	}
	runFiles := []string{"examples/*/*.go", "*/example*_test.go", "*/*/example*_test.go"}
	return slices.ContainsFunc(runFiles, func(pattern string) bool { return isExcerpt(b, pattern) })
}

// oneLine turns each run of white space into one space.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestBlocksOfCodeCompile(t *testing.T) {
	for _, p := range pages() {
		declared := "" // This holds the declarations of the page's earlier blocks.
		for _, b := range p.blocks {
			switch b.language {
			case "go":
				_, err := check(declared + b.text)
				if err == nil {
					declared += b.text
					continue
				}
				if isRunElsewhere(b) || compiles(setting, b.text) == nil {
					continue
				}
				if err := compiles(declared, b.text); err != nil {
					t.Errorf("%s:\n%s\n%v", p.path, b.text, err)
				}
			case "js":
				if !isExcerpt(b, "test/js/*.js") {
					t.Errorf("%s has JavaScript that is in no test:\n%s", p.path, b.text)
				}
			case "json":
				if !json.Valid([]byte(b.text)) {
					t.Errorf("%s has JSON that does not parse:\n%s", p.path, b.text)
				}
			case "sh", "text":
			default:
				t.Errorf("%s has a block in %q; mark it as go, js, json, sh, or for output text", p.path, b.language)
			}
		}
	}
}

var (
	dotted = regexp.MustCompile(`^\*?(\w+)((?:\.[A-Z]\w*)+)$`)
	call   = regexp.MustCompile(`^(?:return |for .*range |const \w+ = )?(\w+)\.[A-Z]\w*[(\[]`)
)

func TestGoInProseCompiles(t *testing.T) {
	p, err := check(setting + "var ctx *task.Context")
	if err != nil {
		t.Fatal(err)
	}
	// lookUp finds a package, a name of the setting, or one of package taskhub.
	lookUp := func(name string) types.Object {
		if _, o := p.Scope().Child(0).LookupParent(name, token.NoPos); o != nil {
			return o
		}
		return must(compiled().Import(release.Module + "/taskhub")).Scope().Lookup(name)
	}
	checked := 0
	for _, page := range pages() {
		for _, span := range page.spans() {
			if m := call.FindStringSubmatch(span); m != nil && lookUp(m[1]) != nil {
				checked++
				if err := compiles(setting, span); err != nil {
					t.Errorf("%s has `%s`: %v", page.path, span, err)
				}
			} else if m := dotted.FindStringSubmatch(span); m != nil && lookUp(m[1]) != nil {
				checked++
				if !hasMembers(lookUp(m[1]), strings.Split(m[2], ".")[1:]) {
					t.Errorf("%s has `%s`, which does not exist", page.path, span)
				}
			}
		}
	}
	if checked < 100 {
		t.Errorf("only %d pieces were found", checked)
	}
}

func hasMembers(o types.Object, names []string) bool {
	for _, name := range names {
		if p, isPackage := o.(*types.PkgName); isPackage {
			o = p.Imported().Scope().Lookup(name)
		} else {
			o, _, _ = types.LookupFieldOrMethod(o.Type(), true, nil, name)
		}
		if o == nil {
			return false
		}
	}
	return true
}
