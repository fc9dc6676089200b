package vet

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// noteBranches notes the functions that a call runs as branches. A call does that if it gets both a context and a
// function that takes a context, like task.Go, task.Map and whatever wraps them.
func (s scanner) noteBranches(call *ast.CallExpr) {
	if !hasParameter(s.signatureOf(call.Fun), isTaskContext) {
		return
	}
	for _, argument := range call.Args {
		if signature := s.signatureOf(argument); signature == nil || !hasParameter(signature, isTaskContext) {
			continue
		}
		passed := s.node.blank()
		scanner{s.graph, passed}.use(argument, token.NoPos)
		for _, c := range passed.calls {
			if c.callee.body != nil && c.callee.isOrchestration() {
				s.branches = append(s.branches, c.callee)
			}
		}
	}
}

// checkBranches reports each line on which a branch uses a context from outside itself.
func (g *graph) checkBranches() {
	reported := map[line]bool{}
	for _, branch := range g.branches {
		for _, n := range withClosures(branch) {
			for _, use := range g.outerContexts(n, branch) {
				if reported[g.lineOf(use.Pos())] {
					continue
				}
				reported[g.lineOf(use.Pos())] = true
				g.report(use.Pos(), "branch", fmt.Sprintf("the branch %s uses its parent's context %s, so canceling "+
					"the branch does not reach this; use the context that the branch is given", branch.name,
					types.ExprString(use)))
			}
		}
	}
}

// withClosures returns a branch, and the function literals outside it that it calls directly or through each other.
func withClosures(branch *node) []*node {
	nodes := []*node{branch}
	for i := 0; i < len(nodes); i++ {
		for _, c := range nodes[i].calls {
			isOutside := c.callee.enclosing != nil && !contains(branch.syntax, c.callee.syntax.Pos())
			sharesVariables := isOutside && outermost(c.callee) == outermost(branch)
			if sharesVariables && !slices.Contains(nodes, c.callee) {
				nodes = append(nodes, c.callee)
			}
		}
	}
	return nodes
}

func outermost(n *node) *node {
	for n.enclosing != nil {
		n = n.enclosing
	}
	return n
}

// cancelable lists the methods of a context that a cancel affects. The others do the same on any context.
var cancelable = []string{"Err", "Sleep", "Timer", "TimerAt"}

// outerContexts returns the uses, in the body of n, of contexts that belong neither to n nor to the branch.
func (g *graph) outerContexts(n, branch *node) (uses []ast.Expr) {
	ast.Inspect(n.body, func(syntax ast.Node) bool {
		e, ok := syntax.(ast.Expr)
		if !ok {
			return true
		}
		if g.isContextMethod(e) {
			return slices.Contains(cancelable, g.objectOf(e).Name())
		}
		variable, isVariable := g.objectOf(e).(*types.Var)
		if !isVariable || !isTaskContext(variable.Type()) {
			return true
		}
		holder := g.holderOf(e)
		isOuter := holder != nil && !holder.IsField() && !declares(n, holder) && !declares(branch, holder)
		if isOuter && !g.isChosen(variable, branch) {
			uses = append(uses, e)
		}
		return false
	})
	return uses
}

func (g *graph) isContextMethod(e ast.Expr) bool {
	selector, ok := e.(*ast.SelectorExpr)
	return ok && isTaskContext(g.TypesInfo.TypeOf(selector.X))
}

// holderOf returns the variable x for an expression like x or x.a.b, and otherwise nil.
func (g *graph) holderOf(e ast.Expr) *types.Var {
	if selector, ok := ast.Unparen(e).(*ast.SelectorExpr); ok {
		return g.holderOf(selector.X)
	}
	variable, _ := g.objectOf(e).(*types.Var)
	return variable
}

// declares reports whether a variable is a parameter or a local variable of n. A receiver is neither.
func declares(n *node, v *types.Var) bool {
	return contains(n.syntax, v.Pos()) && v != n.signature.Recv()
}

// isChosen reports whether a context is used on purpose: the branch has set it, or it comes from WithoutCancel.
func (g *graph) isChosen(context *types.Var, branch *node) bool {
	return context.Kind() != types.ParamVar && slices.ContainsFunc(g.sources[context.Origin()], func(from source) bool {
		if from.expr == nil {
			return false
		}
		call, isCall := from.expr.(*ast.CallExpr)
		isShielded := isCall && nameIn(taskPackage, g.objectOf(call.Fun)) == "Context.WithoutCancel"
		return isShielded || contains(branch.body, from.expr.Pos())
	})
}
