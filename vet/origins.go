package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// source is an expression that a variable is set from.
type source struct {
	// expr is nil if the value is not known.
	expr ast.Expr
	// depth is 1 if the variable gets an element of expr, and -1 if expr becomes an element of the variable.
	depth int
}

// assignments holds what the package's variables, fields and parameters are set from, and what its functions return.
// It takes no account of the order of statements.
type assignments struct {
	*unit
	sources map[types.Object][]source
}

func newAssignments(u *unit) *assignments {
	a := &assignments{unit: u, sources: map[types.Object][]source{}}
	for _, file := range u.Files {
		for node := range ast.Preorder(file) {
			a.read(node)
		}
	}
	return a
}

func (a *assignments) read(node ast.Node) {
	switch node := node.(type) {
	case *ast.AssignStmt:
		a.assignAll(node.Lhs, node.Rhs)
	case *ast.ValueSpec:
		var names []ast.Expr
		for _, name := range node.Names {
			names = append(names, name)
		}
		a.assignAll(names, node.Values)
	case *ast.RangeStmt:
		a.assign(node.Value, source{node.X, 1})
	case *ast.CompositeLit:
		a.readFields(node)
	case *ast.CallExpr:
		a.readArguments(node)
	case *ast.FuncDecl:
		a.readFunction(node)
	}
}

func (a *assignments) assignAll(targets, values []ast.Expr) {
	if len(values) == 0 {
		return
	}
	for i, target := range targets {
		if i < len(values) {
			a.assign(target, source{expr: values[i]})
		} else {
			a.assign(target, source{}) // Only the first of several results is traced.
		}
	}
}

func (a *assignments) assign(target ast.Expr, from source) {
	if element, ok := ast.Unparen(target).(*ast.IndexExpr); ok {
		from.depth--
		a.assign(element.X, from)
		return
	}
	if variable, ok := a.objectOf(target).(*types.Var); ok {
		a.add(variable.Origin(), from)
	}
}

// add leaves out what a test puts in the place of a real value, since no worker has that.
func (a *assignments) add(o types.Object, from source) {
	isTestDouble := from.expr != nil && a.isInTest(from.expr.Pos()) && !a.isInTest(o.Pos())
	isNil := from.expr != nil && a.TypesInfo.Types[from.expr].IsNil()
	if o.Pkg() == a.Pkg && !is[*types.Basic](o.Type()) && !isTestDouble && !isNil {
		a.sources[o] = append(a.sources[o], from)
	}
}

func (a *assignments) readFields(literal *ast.CompositeLit) {
	t := a.TypesInfo.TypeOf(literal)
	if pointer, ok := t.(*types.Pointer); ok { // An element of a []*T may be written without its &T.
		t = pointer.Elem()
	}
	fields, isStruct := underlying(t).(*types.Struct)
	if !isStruct {
		return
	}
	for i, element := range literal.Elts {
		if pair, ok := element.(*ast.KeyValueExpr); ok {
			a.assign(pair.Key, source{expr: pair.Value})
		} else {
			a.add(fields.Field(i).Origin(), source{expr: element})
		}
	}
}

func (a *assignments) readArguments(call *ast.CallExpr) {
	callee, ok := a.objectOf(call.Fun).(*types.Func)
	if !ok || callee.Pkg() != a.Pkg {
		return
	}
	signature := callee.Origin().Signature()
	isMethodExpression := signature.Params().Len() != a.signatureOf(call.Fun).Params().Len()
	if isMethodExpression {
		return
	}
	for i, argument := range call.Args {
		last := signature.Params().Len() - 1
		if signature.Variadic() && i >= last && !call.Ellipsis.IsValid() {
			a.add(signature.Params().At(last), source{argument, -1})
		} else {
			a.add(signature.Params().At(i), source{expr: argument})
		}
	}
}

func (a *assignments) readFunction(declaration *ast.FuncDecl) {
	fn, ok := a.TypesInfo.Defs[declaration.Name].(*types.Func)
	if !ok || declaration.Body == nil {
		return
	}
	if fn.Exported() && a.Pkg.Name() != "main" {
		for parameter := range fn.Signature().Params().Variables() {
			a.add(parameter, source{}) // Other packages may pass anything.
		}
	}
	ast.Inspect(declaration.Body, func(node ast.Node) bool {
		if statement, ok := node.(*ast.ReturnStmt); ok && len(statement.Results) > 0 {
			a.add(fn, source{expr: statement.Results[0]})
		}
		_, isLiteral := node.(*ast.FuncLit)
		return !isLiteral
	})
}

// identifierOf returns the last name in an expression like f, x.f or f[T], and nil for any other expression.
func (u *unit) identifierOf(e ast.Expr) *ast.Ident {
	var generic ast.Expr
	switch e := ast.Unparen(e).(type) {
	case *ast.Ident:
		return e
	case *ast.SelectorExpr:
		return e.Sel
	case *ast.IndexExpr:
		generic = e.X
	case *ast.IndexListExpr:
		generic = e.X
	}
	if generic == nil || !is[*types.Signature](u.TypesInfo.TypeOf(generic)) {
		return nil
	}
	return u.identifierOf(generic)
}

// objectOf returns what an expression names, or nil.
func (u *unit) objectOf(e ast.Expr) types.Object {
	if name := u.identifierOf(e); name != nil {
		return u.TypesInfo.ObjectOf(name)
	}
	return nil
}

// signatureOf returns nil if e is not a function.
func (u *unit) signatureOf(e ast.Expr) *types.Signature {
	signature, _ := underlying(u.TypesInfo.TypeOf(e)).(*types.Signature)
	return signature
}

func (u *unit) isBuiltin(e ast.Expr, name string) bool {
	return u.objectOf(e) == types.Universe.Lookup(name)
}

func isPackageLevel(v *types.Var) bool { return v.Kind() == types.PackageVar }

// origins traces a function or an interface to the expressions that it may have come from. Where the trace is lost, the
// result has the last expression that was found. The trace does not go beyond the parameters for which stopsAt is true.
func (a *assignments) origins(e ast.Expr, stopsAt func(*types.Var) bool) []ast.Expr {
	t := tracer{assignments: a, stopsAt: stopsAt, seen: map[source]bool{}}
	t.trace(e, 0)
	return t.found
}

// deepestElement bounds the trace of a container that holds itself.
const deepestElement = 4

// tracer is the state of one call of origins.
type tracer struct {
	*assignments
	stopsAt func(*types.Var) bool
	seen    map[source]bool
	found   []ast.Expr
}

// trace looks for the origins of e or, if depth is positive, of its elements so many levels down.
func (t *tracer) trace(e ast.Expr, depth int) {
	e = ast.Unparen(e)
	if e == nil || depth < 0 || depth > deepestElement || t.seen[source{e, depth}] {
		return
	}
	t.seen[source{e, depth}] = true
	sources := t.sourcesOf(e, depth)
	if len(sources) == 0 && depth == 0 {
		t.found = append(t.found, e)
	}
	for _, from := range sources {
		t.trace(from.expr, depth+from.depth)
	}
}

// sourcesOf returns the expressions that are one step nearer to the origins of e.
func (t *tracer) sourcesOf(e ast.Expr, depth int) []source {
	typ := t.TypesInfo.TypeOf(e)
	isConcrete := !is[*types.Signature](typ) && !is[*types.Interface](typ) && !is[*types.Tuple](typ)
	if depth == 0 && isConcrete {
		return nil
	}
	switch o := t.objectOf(e).(type) {
	case *types.Var:
		return t.sourcesOfVariable(o.Origin(), depth)
	case *types.Func:
		return nil
	}
	switch e := e.(type) {
	case *ast.IndexExpr:
		return []source{{e.X, 1}}
	case *ast.SliceExpr:
		return []source{{expr: e.X}}
	case *ast.TypeAssertExpr:
		return []source{{expr: e.X}}
	case *ast.UnaryExpr:
		if e.Op == token.AND {
			return []source{{expr: e.X}}
		}
	case *ast.CompositeLit:
		return elementsOf(e)
	case *ast.CallExpr:
		return t.sourcesOfResult(e)
	}
	return nil
}

func (t *tracer) sourcesOfVariable(v *types.Var, depth int) []source {
	hasOwnNode := depth == 0 && isPackageLevel(v) && is[*types.Signature](v.Type())
	if hasOwnNode || t.stopsAt(v) {
		return nil
	}
	// A field or a parameter may hold the real clock for an activity, and ctx.Now for an orchestration.
	sources := t.sources[v]
	differsByUse := v.Kind() == types.FieldVar || v.Kind() == types.ParamVar
	if depth == 0 && differsByUse && !areAlike(sources) {
		return nil
	}
	return sources
}

// areAlike reports whether all the sources are known, and are written in the same way.
func areAlike(sources []source) bool {
	return !slices.ContainsFunc(sources, func(s source) bool {
		if s.expr == nil {
			return true
		}
		_, isLiteral := s.expr.(*ast.FuncLit) // ExprString leaves out the body.
		return (isLiteral && len(sources) > 1) || types.ExprString(s.expr) != types.ExprString(sources[0].expr)
	})
}

func elementsOf(literal *ast.CompositeLit) (sources []source) {
	for _, element := range literal.Elts {
		if pair, ok := element.(*ast.KeyValueExpr); ok {
			element = pair.Value
		}
		sources = append(sources, source{element, -1})
	}
	return sources
}

func (t *tracer) sourcesOfResult(call *ast.CallExpr) (sources []source) {
	if t.TypesInfo.Types[call.Fun].IsType() {
		return []source{{expr: call.Args[0]}}
	}
	if t.isBuiltin(call.Fun, "append") {
		for i, argument := range call.Args {
			if i == 0 || call.Ellipsis.IsValid() {
				sources = append(sources, source{expr: argument})
			} else {
				sources = append(sources, source{argument, -1})
			}
		}
		return sources
	}
	if callee, ok := t.objectOf(call.Fun).(*types.Func); ok {
		sources = slices.Clone(t.sources[callee.Origin()])
	}
	// A function that makes one function from another, as sync.OnceValue does, is taken to wrap it.
	for _, argument := range call.Args {
		if t.signatureOf(call) != nil && t.signatureOf(argument) != nil {
			sources = append(sources, source{expr: argument})
		}
	}
	return sources
}
