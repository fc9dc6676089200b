// Package style holds the source to the rules of CONTRIBUTING.md that no linter checks.
package style

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

// sourceFiles returns the Go files that people write.
func sourceFiles(t *testing.T, positions *token.FileSet) (files []*ast.File) {
	t.Helper()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", "bin", "node_modules", "testdata"}, entry.Name()) {
			return filepath.SkipDir
		}
		if !strings.HasSuffix(path, ".go") {
			return nil
		}
		file, err := parser.ParseFile(positions, path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err == nil && !ast.IsGenerated(file) {
			files = append(files, file)
		}
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files: %v", len(files), err)
	}
	return files
}

// hidesAction reports whether the statement in a header does more than to declare variables or to assign err.
func hidesAction(header ast.Stmt) bool {
	if header == nil {
		return false
	}
	assignment, ok := header.(*ast.AssignStmt)
	if !ok {
		return true
	}
	isOtherVariable := func(target ast.Expr) bool {
		name, ok := target.(*ast.Ident)
		return !ok || (name.Name != "err" && name.Name != "_")
	}
	return assignment.Tok != token.DEFINE && slices.ContainsFunc(assignment.Lhs, isOtherVariable)
}

func TestNoHeaderHidesAnAction(t *testing.T) {
	positions := token.NewFileSet()
	for _, file := range sourceFiles(t, positions) {
		for node := range ast.Preorder(file) {
			var header ast.Stmt
			switch statement := node.(type) {
			case *ast.IfStmt:
				header = statement.Init
			case *ast.SwitchStmt:
				header = statement.Init
			case *ast.TypeSwitchStmt:
				header = statement.Init
			}
			if hidesAction(header) {
				t.Errorf("%s: give this action a line of its own", positions.Position(header.Pos()))
			}
		}
	}
}

func TestEveryPackageHasADocComment(t *testing.T) {
	positions := token.NewFileSet()
	documented := map[string]bool{}
	for _, file := range sourceFiles(t, positions) {
		folder := filepath.Dir(positions.Position(file.Pos()).Filename)
		documented[folder] = documented[folder] || file.Doc != nil
	}
	for folder, found := range documented {
		if !found {
			t.Errorf("the package in %s has no doc comment", folder)
		}
	}
}
