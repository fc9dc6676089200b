package manual

import (
	"fmt"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/taskhub-go/durable/internal/testkit/listings"
)

// documented returns the exported types of a package, with their comments.
func documented(folder string) []*doc.Type {
	var files []*ast.File
	for _, path := range must(filepath.Glob(root + folder + "/*.go")) {
		if !strings.HasSuffix(path, "_test.go") {
			files = append(files, must(parser.ParseFile(positions, path, nil, parser.ParseComments)))
		}
	}
	return must(doc.NewFromFiles(positions, files, folder)).Types
}

var docLink = regexp.MustCompile(`\[\*?([\w.]+)\]`)

func prose(comment string) string {
	return docLink.ReplaceAllString(strings.Join(strings.Fields(comment), " "), "`$1`")
}

func TestListingOfOptions(t *testing.T) {
	var page strings.Builder
	page.WriteString(`<!-- Written by "make listings" from the comments in the code. -->
# Options

A call of a client ends in a pointer to its options. Pass nil, or leave a field zero, for the default. ` +
		`Types that have no fields yet
are left out here. [Commands and flags](commands.md) has the same for the command line.
`)
	first := []string{"StartOptions", "WorkerOptions", "Options"}
	for _, folder := range []string{"taskhub", "server", "cli"} {
		all := documented(folder)
		slices.SortStableFunc(all, func(a, b *doc.Type) int {
			return slices.Index(first, b.Name) - slices.Index(first, a.Name)
		})
		for _, d := range all {
			if strings.HasSuffix(d.Name, "Options") {
				page.WriteString(fieldTable(t, folder, d))
			}
		}
	}

	page.WriteString("\n## Within an orchestration\n\n")
	page.WriteString("These follow a call's input. One that does not apply to the call does not compile.\n\n")
	retry, meanings := "", "\n| Option | Meaning |\n|---|---|\n"
	for _, d := range documented("task") {
		if slices.Contains([]string{"At", "ID", "Tags", "Timeout", "Version"}, d.Name) {
			meanings += fmt.Sprintf("| `task.%s` | %s |\n", d.Name, prose(d.Doc))
		} else if _, fits, ok := strings.Cut(prose(d.Doc), " is an option of "); ok {
			page.WriteString("- " + fits + "\n")
		} else if d.Name == "Retry" {
			retry = fieldTable(t, "task", d)
		}
	}
	listings.Page(t, root+"docs/reference/options.md", page.String()+meanings+retry)
}

// fieldTable returns "" for a struct without fields.
func fieldTable(t *testing.T, folder string, d *doc.Type) string {
	rows := ""
	for _, f := range d.Decl.Specs[0].(*ast.TypeSpec).Type.(*ast.StructType).Fields.List {
		var names []string
		for _, name := range f.Names {
			names = append(names, name.Name)
		}
		if slices.Equal(names, []string{"_"}) {
			continue
		}
		if f.Doc == nil {
			t.Errorf("%s.%s has no comment on %v", folder, d.Name, names)
		} else if names == nil {
			names = []string{types.ExprString(f.Type)}
		}
		fieldNames := strings.Join(names, "`, `")
		rows += fmt.Sprintf("| `%s` | `%s` | %s |\n", fieldNames, types.ExprString(f.Type), prose(f.Doc.Text()))
	}
	if rows == "" {
		return ""
	}
	layout := "\n## %s.%s\n\n%s\n\n| Field | Type | Meaning |\n|---|---|---|\n%s"
	return fmt.Sprintf(layout, folder, d.Name, prose(d.Doc), rows)
}
