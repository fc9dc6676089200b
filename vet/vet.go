// Package vet finds mistakes in orchestrations before they run: breaches of the rules of replay, branches that use
// their parent's context, and payload types that lose data. The command taskhub-vet runs it, and so can any driver of
// [analysis].
//
// An orchestration is any function with a parameter of type *task.Context. In each package the analyser draws a graph
// of the calls (graph.go, scan.go), with function values and interfaces traced to where they were set (origins.go). It
// then follows the graph from each orchestration (follow.go). What the package's own functions do is left as facts for
// the packages that import it. The standard library and taskhub are never entered: a list judges them (known.go).
//
// A call that cannot be resolved is taken to be harmless. So a package without findings is not proven deterministic.
package vet

import (
	"flag"
	"go/token"
	"strings"

	"golang.org/x/tools/go/analysis"
)

// Analyzer reports breaches of the rules of replay, and payload types that lose data.
var Analyzer = &analysis.Analyzer{
	Name: "taskhub",
	Doc: "report breaches of taskhub's rules of replay, and payload types that lose data\n\n" +
		"To accept a finding, write " + ignoreComment + " and a reason on its line or on the line above.",
	Flags:     flags(),
	FactTypes: []analysis.Fact{new(summary), new(storedParameters)},
	Run:       run,
}

// checksTests holds the value of the flag -tests.
var checksTests bool

func flags() (set flag.FlagSet) {
	set.BoolVar(&checksTests, "tests", true, "also check the orchestrations and types in test files")
	return set
}

// unit is the package under analysis.
type unit struct {
	*analysis.Pass
	// module is the path of the package's module, or empty if the driver does not tell.
	module string
	// isLibrary says that the package is in a module that the user depends on, and so cannot edit.
	isLibrary bool
	ignored   ignored
}

func run(pass *analysis.Pass) (any, error) {
	u := &unit{Pass: pass}
	if pass.Module != nil {
		u.module = pass.Module.Path
		u.isLibrary = pass.Module.Version != ""
	}
	if u.isStandard() || isJudgedByList(pass.Pkg.Path()) {
		return nil, nil
	}
	u.readIgnoreComments()
	u.checkPayloads()
	g := newGraph(u)
	g.checkBranches()
	reported := g.reportBreaches()
	g.exportSummaries(reported)
	return nil, nil
}

// isStandard reports whether the package is part of the standard library.
func (u *unit) isStandard() bool {
	if u.module != "" {
		return u.module == "std"
	}
	first, _, _ := strings.Cut(u.Pkg.Path(), "/")
	return !strings.Contains(first, ".") && first != "command-line-arguments"
}

func (u *unit) isInTest(pos token.Pos) bool {
	file := u.Fset.File(pos)
	return file != nil && strings.HasSuffix(file.Name(), "_test.go")
}

// isChecked reports whether the flags ask for the code at pos to be checked.
func (u *unit) isChecked(pos token.Pos) bool { return checksTests || !u.isInTest(pos) }

// report reports a finding in this package, unless it is a library's, or a comment or a flag excludes it.
func (u *unit) report(pos token.Pos, category, message string) {
	if !u.isLibrary && u.isChecked(pos) && !u.isIgnored(pos) {
		u.Report(analysis.Diagnostic{Pos: pos, Category: category, Message: message})
	}
}
