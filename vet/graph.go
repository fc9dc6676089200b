package vet

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"iter"
	"slices"
	"strings"
)

// node is a function, a function literal or a variable of a package. Reading such a variable counts as a call.
type node struct {
	name string
	// syntax, signature and body are those of a function of this package. enclosing is the node around a literal.
	syntax    ast.Node
	signature *types.Signature
	body      *ast.BlockStmt
	enclosing *node
	// literals counts the function literals in the body, to give each a name.
	literals int
	// callsParameter says that the body calls a function that a caller has passed.
	callsParameter bool

	calls []call
	// summary holds what the body itself does. For a node of another package it also holds what the callees do.
	summary
}

func (n *node) isOrchestration() bool {
	return n.signature != nil && hasParameter(n.signature, isTaskContext)
}

// blank returns a node for the same function that has not been scanned, to learn what one part of the function does.
func (n *node) blank() *node {
	return &node{syntax: n.syntax, signature: n.signature, body: n.body, enclosing: n.enclosing}
}

// call is an edge of the graph.
type call struct {
	// pos is not valid for a call by a variable, since the place to change is where the variable is used.
	pos    token.Pos
	callee *node
}

// graph holds the functions of one package, and the functions of other packages that they call.
type graph struct {
	*assignments
	// own lists the nodes of this package, in the order of the source.
	own       []*node
	byObject  map[types.Object]*node
	byLiteral map[*ast.FuncLit]*node

	// The scan leaves the work in these lists for later, since it needs to know what the callees do.
	handedOver []handedOver
	mapLoops   []mapLoop
	branches   []*node
}

func newGraph(u *unit) *graph {
	g := &graph{
		assignments: newAssignments(u),
		byObject:    map[types.Object]*node{},
		byLiteral:   map[*ast.FuncLit]*node{},
	}
	var variables []*types.Var
	for _, file := range u.Files {
		for _, declaration := range file.Decls {
			switch declaration := declaration.(type) {
			case *ast.FuncDecl:
				g.addFunction(declaration)
			case *ast.GenDecl:
				variables = append(variables, g.addVariables(declaration)...)
			}
		}
	}
	g.markMapOrderResults()
	for _, variable := range variables {
		scanner{g, g.byObject[variable]}.scanVariable(variable)
	}
	for _, n := range g.own {
		if n.body != nil {
			ast.Inspect(n.body, scanner{g, n}.visit)
		}
	}
	g.callHandedOverMethods()
	g.judgeMapLoops()
	return g
}

func (g *graph) addFunction(declaration *ast.FuncDecl) {
	fn, ok := g.TypesInfo.Defs[declaration.Name].(*types.Func)
	if !ok || declaration.Body == nil {
		return
	}
	n := &node{name: displayName(fn), syntax: declaration, signature: fn.Signature(), body: declaration.Body}
	if g.isLibrary && strings.HasSuffix(receiverPrefix(fn), "Client.") && looksRemote(fn) {
		n.Breaches = []breach{{Rule: inputOutput, What: n.name}}
	}
	g.byObject[fn] = n
	g.own = append(g.own, n)
	g.addLiterals(n, n.body)
}

func (g *graph) addVariables(declaration *ast.GenDecl) (variables []*types.Var) {
	for _, spec := range declaration.Specs {
		spec, ok := spec.(*ast.ValueSpec)
		if !ok {
			continue
		}
		for i, name := range spec.Names {
			variable, ok := g.TypesInfo.Defs[name].(*types.Var)
			if !ok {
				continue
			}
			n := &node{name: displayName(variable)}
			g.byObject[variable] = n
			g.own = append(g.own, n)
			variables = append(variables, variable)
			if i < len(spec.Values) {
				g.addLiterals(n, spec.Values[i])
			}
		}
	}
	return variables
}

// addLiterals adds the function literals within some code, under names like those of a stack trace.
func (g *graph) addLiterals(enclosing *node, code ast.Node) {
	ast.Inspect(code, func(syntax ast.Node) bool {
		literal, ok := syntax.(*ast.FuncLit)
		if !ok {
			return true
		}
		enclosing.literals++
		n := &node{
			name:   fmt.Sprintf("%s.func%d", enclosing.name, enclosing.literals),
			syntax: literal, signature: g.signatureOf(literal), body: literal.Body, enclosing: enclosing,
		}
		g.byLiteral[literal] = n
		g.own = append(g.own, n)
		g.addLiterals(n, n.body)
		return false
	})
}

// nodeOf returns the node of a function or a variable, or nil if nothing is known of it.
func (g *graph) nodeOf(o types.Object) *node {
	if fn, ok := o.(*types.Func); ok {
		o = fn.Origin()
	}
	n, found := g.byObject[o]
	if found || o.Pkg() == nil || o.Pkg() == g.Pkg {
		return n
	}
	var imported summary
	if g.ImportObjectFact(o, &imported) {
		n = &node{name: displayName(o), summary: imported}
	}
	g.byObject[o] = n
	return n
}

// reachable yields the nodes from which it starts, and all that they call directly or indirectly.
func reachable(from ...*node) iter.Seq[*node] {
	return func(yield func(*node) bool) {
		seen := map[*node]bool{}
		for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
			n := queue[0]
			if seen[n] {
				continue
			}
			seen[n] = true
			if !yield(n) {
				return
			}
			for _, c := range n.calls {
				queue = append(queue, c.callee)
			}
		}
	}
}

func takesSteps(from ...*node) bool {
	for n := range reachable(from...) {
		if n.TakesSteps {
			return true
		}
	}
	return false
}

// openMethods returns the names of the methods that from and its callees call on what a caller hands over.
func openMethods(from *node) (names []string) {
	for n := range reachable(from) {
		names = append(names, n.OpenMethods...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
