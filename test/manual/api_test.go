package manual

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/taskhub-go/durable/internal/release"
	"github.com/taskhub-go/durable/internal/testkit/listings"
)

const root = "../../"

var (
	public = []string{
		"cli", "server", "task/tasktest", "taskhub",
		"storage/sqlite", "storage/postgres", "storage/azure", "storage/memory",
		"task", "tracking", "tracking/trackingtest", "history", "vet", "vet/golangci",
	}
	// engine has the packages that a program could import, and must find no use for.
	engine = []string{
		"worker", "session", "session/commit", "session/control", "session/doctor", "session/follow", "session/move",
		"partition", "controlqueue", "workitem", "largemessage",
	}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var positions = token.NewFileSet()

// compiled imports the module's packages and all that they depend on. It is not safe for concurrent use.
var compiled = sync.OnceValue(func() types.Importer {
	dependOnSources()
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", release.Module+"/...")
	list.Stderr = os.Stderr
	files := map[string]string{}
	for line := range strings.Lines(string(must(list.Output()))) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	return importer.ForCompiler(positions, "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(files[path])
	})
})

func exported(folder string) (objects []types.Object) {
	scope := must(compiled().Import(release.Module + "/" + folder)).Scope()
	for _, name := range scope.Names() {
		if token.IsExported(name) {
			objects = append(objects, scope.Lookup(name))
		}
	}
	return objects
}

// describe returns a line for each thing that a program can rely on of an exported name.
func describe(o types.Object) []string {
	short := func(p *types.Package) string {
		if p == o.Pkg() {
			return ""
		} else if strings.Contains(p.Path(), "/internal/") {
			return "internal/" + p.Name()
		}
		return p.Name()
	}
	named, isNamed := o.Type().(*types.Named)
	if c, ok := o.(*types.Const); ok {
		return []string{types.ObjectString(o, short) + " = " + c.Val().ExactString()}
	} else if _, isType := o.(*types.TypeName); !isType || !isNamed {
		return []string{types.ObjectString(o, short)}
	}
	head := "type " + types.TypeString(named, short)
	var lines []string
	switch under := named.Underlying().(type) {
	case *types.Struct:
		// A program may compare a struct or use it as a key, and a new field can make that impossible.
		line := head + " struct"
		if types.Comparable(named) {
			line += ", comparable"
		}
		lines = append(lines, line)
		for i := range under.NumFields() {
			if f := under.Field(i); f.Exported() {
				fieldType := types.TypeString(f.Type(), short)
				field := fmt.Sprint(head, " field ", f.Name(), " ", fieldType, " ", under.Tag(i))
				lines = append(lines, strings.TrimSpace(field))
			}
		}
	case *types.Interface:
		// An interface is one line, since a new method breaks whoever implements the interface.
		methods := "sealed"
		if under.Method(0).Exported() {
			methods = strings.TrimPrefix(types.TypeString(under, short), "interface")
		}
		lines = append(lines, head+" interface "+methods)
	default:
		lines = append(lines, head+" "+types.TypeString(under, short))
	}
	for m := range named.Methods() {
		if m.Exported() {
			_, pointer := m.Signature().Recv().Type().(*types.Pointer)
			kind := " method "
			if pointer {
				kind = " pointer method "
			}
			lines = append(lines, head+kind+m.Name()+strings.TrimPrefix(types.TypeString(m.Type(), short), "func"))
		}
	}
	return lines
}

func TestListingOfTheGoAPI(t *testing.T) {
	var lines []string
	for _, folder := range public {
		for _, o := range exported(folder) {
			for _, line := range describe(o) {
				lines = append(lines, folder+": "+line)
				isAlias := folder == "taskhub" && (o.Name() == "Storage" || o.Name() == "Tx")
				if strings.Contains(line, "internal/") && !isAlias {
					t.Errorf("%s shows a type that users cannot name: %s", folder, line)
				}
			}
		}
	}
	listings.Promises(t, root+"api/go.txt", lines)
}

func TestEveryImportablePackageIsPublicOrOfNoUseOutside(t *testing.T) {
	unlessMain := `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`
	list := exec.CommandContext(t.Context(), "go", "list", "-f", unlessMain, release.Module+"/...")
	for name := range strings.FieldsSeq(string(must(list.Output()))) {
		folder := strings.TrimPrefix(name, release.Module+"/")
		if hidden := strings.Contains(folder, "internal/") || folder == "test" || path.Dir(folder) == "test"; !hidden &&
			!slices.Contains(public, folder) && !slices.Contains(engine, folder) {
			t.Errorf("%s is neither public nor part of the engine", folder)
		}
	}
	for _, folder := range engine {
		for _, o := range exported(folder) {
			f, isFunc := o.(*types.Func)
			if isFunc && !slices.ContainsFunc(slices.Collect(f.Signature().Params().Variables()), isInternal) {
				t.Errorf("%v needs no internal value, so any program can call it", f)
			}
		}
	}
}

// isInternal reports whether a parameter is of an internal type, or is or points at a struct with a field of one.
func isInternal(v *types.Var) bool {
	t := v.Type()
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	return strings.Contains(t.String()+t.Underlying().String(), "/internal/")
}
