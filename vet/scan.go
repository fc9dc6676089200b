package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// scanner reads the body of one node, and notes there what the body does and calls.
type scanner struct {
	*graph
	node *node
}

func (s scanner) visit(syntax ast.Node) bool {
	switch syntax := syntax.(type) {
	case *ast.FuncLit:
		return false // A literal is a node of its own, and counts only where it is used.
	case *ast.GoStmt:
		s.addBreach(syntax.Pos(), goroutine, "the go statement")
	case *ast.SelectStmt:
		s.scanSelect(syntax)
		return false
	case *ast.SendStmt:
		s.addBreach(syntax.Pos(), channel, "the send")
	case *ast.UnaryExpr:
		if syntax.Op == token.ARROW {
			s.addBreach(syntax.Pos(), channel, "the receive")
		}
	case *ast.RangeStmt:
		s.scanRange(syntax)
	case *ast.ForStmt:
		s.noteCountingLoop(syntax)
	case *ast.CallExpr:
		s.scanCall(syntax)
	case *ast.ReturnStmt:
		s.scanReturn(syntax)
	case *ast.CompositeLit:
		s.scanFields(syntax)
	case *ast.Ident:
		s.scanRead(syntax)
	}
	return true
}

// scanSelect notes one breach for the statement, and none for its cases.
func (s scanner) scanSelect(statement *ast.SelectStmt) {
	s.addBreach(statement.Pos(), channel, "the select statement")
	for _, clause := range statement.Body.List {
		for _, inner := range clause.(*ast.CommClause).Body {
			ast.Inspect(inner, s.visit)
		}
	}
}

func (s scanner) scanRange(loop *ast.RangeStmt) {
	if is[*types.Chan](s.TypesInfo.TypeOf(loop.X)) {
		s.addBreach(loop.Pos(), channel, "the loop")
	}
	s.noteMapLoop(loop)
	if s.signatureOf(loop.X) != nil {
		s.use(loop.X, loop.X.Pos())
	}
}

func (s scanner) scanCall(call *ast.CallExpr) {
	switch kind := s.TypesInfo.Types[call.Fun]; {
	case s.isBuiltin(call.Fun, "close"):
		s.addBreach(call.Pos(), channel, "close")
		return
	case s.isBuiltin(call.Fun, "print"), s.isBuiltin(call.Fun, "println"):
		s.addBreach(call.Pos(), logging, types.ExprString(call.Fun))
		return
	case kind.IsBuiltin(), kind.IsType(), s.signatureOf(call.Fun) == nil:
		return
	}
	pos := call.Lparen // In a chain of calls over several lines, each call has its own line.
	if name := s.identifierOf(call.Fun); name != nil && s.lineOf(name.Pos()) == s.lineOf(call.Pos()) {
		pos = call.Pos()
	}
	s.use(call.Fun, pos)

	callee, _ := s.objectOf(call.Fun).(*types.Func)
	if callee != nil && registers(callee.Signature()) {
		return
	}
	// A function that is passed on is taken to be called.
	for _, argument := range call.Args {
		if s.signatureOf(argument) != nil {
			s.use(argument, argument.Pos())
		}
	}
	s.noteHandedOver(call, pos)
	s.noteBranches(call)
	s.noteCallbacks(call, pos)
}

// scanReturn takes a function that is returned to be called, unless it looks like an activity.
func (s scanner) scanReturn(statement *ast.ReturnStmt) {
	for _, result := range statement.Results {
		if signature := s.signatureOf(result); signature != nil && !takesGoContext(signature) {
			s.use(result, result.Pos())
		}
	}
}

// scanFields takes a function that an orchestration puts in a struct to be called, like the If of a task.Retry.
func (s scanner) scanFields(literal *ast.CompositeLit) {
	if !s.node.isOrchestration() || !is[*types.Struct](s.TypesInfo.TypeOf(literal)) {
		return
	}
	for _, element := range elementsOf(literal) {
		if signature := s.signatureOf(element.expr); signature != nil && !takesGoContext(signature) {
			s.use(element.expr, element.expr.Pos())
		}
	}
}

// scanRead handles a variable of a package. One that holds a function counts only where it is used.
func (s scanner) scanRead(name *ast.Ident) {
	variable, ok := s.TypesInfo.Uses[name].(*types.Var)
	if ok && isPackageLevel(variable) && !is[*types.Signature](variable.Type()) {
		s.useObject(variable, name.Pos())
	}
}

// scanVariable fills the node of a variable of the package.
func (s scanner) scanVariable(variable *types.Var) {
	if s.isIgnored(variable.Pos()) {
		return
	}
	if is[*types.Signature](variable.Type()) {
		for _, from := range s.sources[variable] {
			s.use(from.expr, token.NoPos)
		}
		return
	}
	for _, initializer := range s.TypesInfo.InitOrder {
		if slices.Contains(initializer.Lhs, variable) {
			ast.Inspect(initializer.Rhs, s.visitInitializer)
		}
	}
}

// visitInitializer notes what gives a variable another value in each process.
func (s scanner) visitInitializer(syntax ast.Node) bool {
	switch syntax := syntax.(type) {
	case *ast.FuncLit:
		return false
	case *ast.CallExpr:
		// A library may read its settings once, such as a flag for debugging, and still give the same results.
		if callee, ok := s.objectOf(syntax.Fun).(*types.Func); ok && !s.isLibrary {
			s.addBreach(token.NoPos, initializerRule(callee), displayName(callee))
		}
	case *ast.Ident:
		variable, ok := s.TypesInfo.Uses[syntax].(*types.Var)
		if ok && isPackageLevel(variable) && (!s.isLibrary || knownRule(variable) == randomness) {
			s.addBreach(token.NoPos, knownRule(variable)&changingValues, displayName(variable))
		}
	}
	return true
}

func initializerRule(callee *types.Func) rule {
	// Whatever its seed, a generator that instances share gives each of them other numbers.
	if nameIn("math/rand", callee) == "New" || nameIn("math/rand/v2", callee) == "New" {
		return randomness
	}
	return knownRule(callee) & changingValues
}
