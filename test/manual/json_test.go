package manual

import (
	"cmp"
	"go/ast"
	"go/parser"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/listings"
)

// sources returns the paths of the product's Go files, from the root.
func sources() (paths []string) {
	skipped := []string{".git", "bin", "dist", "test", "bench", "examples", "azurite", "protocol"}
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() && slices.Contains(skipped, d.Name()) {
			return fs.SkipDir
		}
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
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

// The names in JSON that is stored or printed are kept for good, whether or not their Go types are public.
//
// A declaration that holds such names has the directive "//json:label" and a label. The listing is keyed by those
// labels, so a type can move or get another name without changing it.
func TestListingOfJSONNames(t *testing.T) {
	var lines []string
	for _, path := range sources() {
		file := must(parser.ParseFile(positions, root+path, nil, parser.SkipObjectResolution|parser.ParseComments))
		for _, decl := range file.Decls {
			ast.Walk(jsonNames{t: t, lines: &lines}, decl)
		}
	}
	listings.Promises(t, root+"api/json.txt", lines)
}

// jsonNames collects a line for each JSON name, under the label of the nearest declaration that has one.
type jsonNames struct {
	t     *testing.T
	label string
	lines *[]string
}

func (v jsonNames) Visit(node ast.Node) ast.Visitor {
	switch node := node.(type) {
	case *ast.FuncDecl:
		v.label = cmp.Or(labelIn(node.Doc), v.label)
	case *ast.GenDecl:
		v.label = cmp.Or(labelIn(node.Doc), v.label)
	case *ast.TypeSpec:
		v.label = cmp.Or(labelIn(node.Doc), v.label)
	case *ast.StructType:
		for _, field := range node.Fields.List {
			v.addField(field)
		}
	}
	return v
}

func (v jsonNames) addField(field *ast.Field) {
	tagged := taggedName(field)
	switch {
	case tagged == "-":
	case tagged != "" && v.label == "":
		v.t.Errorf("%v: the JSON name %q has no label; put //json:label and a new label above its declaration",
			positions.Position(field.Pos()), tagged)
	case tagged != "":
		*v.lines = append(*v.lines, v.label+" "+tagged)
	case v.label != "":
		// A field without a tag is encoded under its Go name.
		for _, name := range field.Names {
			if name.IsExported() {
				*v.lines = append(*v.lines, v.label+" "+name.Name)
			}
		}
	}
}

func taggedName(field *ast.Field) string {
	if field.Tag == nil {
		return ""
	}
	tag := reflect.StructTag(must(strconv.Unquote(field.Tag.Value)))
	name, _, _ := strings.Cut(tag.Get("json"), ",")
	return name
}

func labelIn(doc *ast.CommentGroup) string {
	if doc == nil {
		return ""
	}
	for _, comment := range doc.List {
		if label, found := strings.CutPrefix(comment.Text, "//json:label "); found {
			return label
		}
	}
	return ""
}
