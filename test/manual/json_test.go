package manual

import (
	"go/ast"
	"go/parser"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/listings"
)

// sources returns the paths of the product's Go files, from the root.
func sources() (paths []string) {
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && slices.Contains([]string{".git", "bin", "dist", "test", "bench", "examples", "azurite", "protocol"}, d.Name()) {
			return fs.SkipDir
		} else if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			paths = append(paths, path)
		}
		return err
	})
	return must(paths, err)
}

// dependOnSources has go test forget a result once the code changes. It cannot see what other processes read.
func dependOnSources() {
	for _, path := range sources() {
		must(os.Stat(root + path))
	}
}

// Every name in a JSON tag is either stored or printed, and so is kept for good, whether or not its Go type is public.
func TestListingOfJSONNames(t *testing.T) {
	var lines []string
	for _, path := range sources() {
		for _, decl := range must(parser.ParseFile(positions, root+path, nil, parser.SkipObjectResolution)).Decls {
			owner := ""
			ast.Inspect(decl, func(n ast.Node) bool {
				switch n := n.(type) {
				case *ast.FuncDecl:
					owner = n.Name.Name
				case *ast.TypeSpec:
					owner = n.Name.Name
				case *ast.Field:
					if n.Tag == nil {
						break
					}
					if name, _, _ := strings.Cut(reflect.StructTag(must(strconv.Unquote(n.Tag.Value))).Get("json"), ","); name != "" && name != "-" {
						lines = append(lines, filepath.ToSlash(filepath.Dir(path))+": "+owner+" "+name)
					}
				}
				return true
			})
		}
	}
	listings.Promises(t, root+"api/json.txt", lines)
}
