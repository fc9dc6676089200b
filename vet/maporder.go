package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// mapLoop is code that runs once for each entry of a map, in the map's order.
type mapLoop struct {
	in   *node
	pos  token.Pos
	what string
	// body is the body of a loop, or a function that is passed to one.
	body ast.Node
	// runner, unless nil, is the function that calls the body. Whether that has a loop over a map is not known yet.
	runner *node
}

func (s scanner) noteMapLoop(loop *ast.RangeStmt) {
	found := mapLoop{in: s.node, pos: loop.Pos(), what: "the loop", body: loop.Body}
	if call, ok := ast.Unparen(loop.X).(*ast.CallExpr); ok && s.signatureOf(call) != nil {
		found.runner = s.calleeOf(call)
	}
	if s.isInMapOrder(loop.X) || s.isLengthInMapOrder(loop.X) {
		found.runner = nil
	} else if found.runner == nil {
		return
	}
	s.mapLoops = append(s.mapLoops, found)
}

// noteCountingLoop notes a loop like "for i := 0; i < len(keys); i++", if the slice has the order of a map.
func (s scanner) noteCountingLoop(loop *ast.ForStmt) {
	if condition, ok := loop.Cond.(*ast.BinaryExpr); ok && s.isLengthInMapOrder(condition.Y) {
		s.mapLoops = append(s.mapLoops, mapLoop{in: s.node, pos: loop.Pos(), what: "the loop", body: loop.Body})
	}
}

// isLengthInMapOrder reports whether e is the length of a slice that has the order of a map.
func (s scanner) isLengthInMapOrder(e ast.Expr) bool {
	call, isCall := ast.Unparen(e).(*ast.CallExpr)
	if !isCall || !s.isBuiltin(call.Fun, "len") {
		return false
	}
	return is[*types.Slice](s.TypesInfo.TypeOf(call.Args[0])) && s.isInMapOrder(call.Args[0])
}

// noteCallbacks notes the functions that a call passes, if the callee may run them in the order of a map.
func (s scanner) noteCallbacks(call *ast.CallExpr, pos token.Pos) {
	runner := s.calleeOf(call)
	isMap := nameIn(taskPackage, s.objectOf(call.Fun)) == "Map" && slices.ContainsFunc(call.Args, s.isInMapOrder)
	if runner == nil && !isMap {
		return
	}
	for _, argument := range call.Args {
		if s.signatureOf(argument) != nil {
			what := displayName(s.objectOf(call.Fun))
			s.mapLoops = append(s.mapLoops, mapLoop{in: s.node, pos: pos, what: what, body: argument, runner: runner})
		}
	}
}

// calleeOf returns the node of the function that a call names, or nil.
func (g *graph) calleeOf(call *ast.CallExpr) *node {
	if fn, ok := g.objectOf(call.Fun).(*types.Func); ok {
		return g.nodeOf(fn)
	}
	return nil
}

// judgeMapLoops adds a breach for each loop whose body takes a step. A loop that calls a parameter makes its function a
// runner of loops, so the loops that wait for a runner are tried again until none is left that can be judged.
func (g *graph) judgeMapLoops() {
	for waiting, before := g.mapLoops, -1; len(waiting) != before; {
		before = len(waiting)
		waiting = slices.DeleteFunc(waiting, func(loop mapLoop) bool {
			isInMapOrder := loop.runner == nil || loop.runner.CallsInMapOrder
			if isInMapOrder {
				g.judge(loop)
			}
			return isInMapOrder
		})
	}
}

func (g *graph) judge(loop mapLoop) {
	// The body is scanned again as if it were a function. The copy of the graph takes what that scan leaves for later.
	scratch := *g
	scratch.handedOver, scratch.mapLoops, scratch.branches = nil, nil, nil
	body := scanner{&scratch, loop.in.blank()}
	if callback, ok := loop.body.(ast.Expr); ok {
		body.use(callback, loop.pos)
	} else {
		ast.Inspect(loop.body, body.visit)
	}
	scratch.callHandedOverMethods()

	switch {
	case takesSteps(body.node):
		scanner{g, loop.in}.addBreach(loop.pos, mapOrder, loop.what)
	case body.node.callsParameter && !g.isIgnored(loop.pos):
		outermost(loop.in).CallsInMapOrder = true // That is also the function which returns an iterator.
	}
}

// markMapOrderResults finds the functions that return the keys or the values of a map without sorting them.
func (g *graph) markMapOrderResults() {
	for isGrowing := true; isGrowing; {
		isGrowing = false
		for o, n := range g.byObject {
			if n == nil || n.body == nil || n.ReturnsMapOrder {
				continue
			}
			n.ReturnsMapOrder = slices.ContainsFunc(g.sources[o], func(result source) bool {
				return !is[*types.Map](g.TypesInfo.TypeOf(result.expr)) && scanner{g, n}.isInMapOrder(result.expr)
			})
			isGrowing = isGrowing || n.ReturnsMapOrder
		}
	}
}

// isInMapOrder reports whether e is a map, or a sequence or a slice that has the order of one.
func (s scanner) isInMapOrder(e ast.Expr) bool { return s.hasMapOrder(e, map[*types.Var]bool{}) }

// keepsOrder lists the functions of package slices whose result has the order of their last argument.
var keepsOrder = []string{"Collect", "AppendSeq", "Values", "All", "Backward", "Clone"}

func (s scanner) hasMapOrder(e ast.Expr, seen map[*types.Var]bool) bool {
	if is[*types.Map](s.TypesInfo.TypeOf(e)) {
		return true
	}
	if part, ok := ast.Unparen(e).(*ast.SliceExpr); ok {
		return s.hasMapOrder(part.X, seen)
	}
	if call, ok := ast.Unparen(e).(*ast.CallExpr); ok {
		if helper := s.calleeOf(call); helper != nil && helper.ReturnsMapOrder {
			return true
		}
		callee := s.objectOf(call.Fun)
		name := nameIn("maps", callee) + nameIn("golang.org/x/exp/maps", callee)
		if name == "Keys" || name == "Values" || name == "All" {
			return true
		}
		if nameIn("slices", callee) == "Chunk" {
			return s.hasMapOrder(call.Args[0], seen)
		}
		return slices.Contains(keepsOrder, nameIn("slices", callee)) && s.hasMapOrder(call.Args[len(call.Args)-1], seen)
	}
	variable, ok := s.objectOf(e).(*types.Var)
	isLocal := ok && (variable.Kind() == types.LocalVar || variable.Kind() == types.ResultVar)
	if !isLocal || seen[variable] {
		return false
	}
	seen[variable] = true
	isFromMap := slices.ContainsFunc(s.sources[variable], func(from source) bool {
		return from.expr != nil && from.depth <= 0 && from.expr.End() < e.Pos() &&
			(s.fillsInMapOrder(variable, from, seen) || (from.depth == 0 && s.hasMapOrder(from.expr, seen)))
	})
	return isFromMap && !s.mayBeSorted(variable, e.Pos())
}

// fillsInMapOrder reports whether a source adds an element to a slice, within a loop over a map.
func (s scanner) fillsInMapOrder(slice *types.Var, from source, seen map[*types.Var]bool) bool {
	call, isCall := from.expr.(*ast.CallExpr)
	appends := isCall && s.isBuiltin(call.Fun, "append")
	if !appends && from.depth == 0 {
		return false
	}
	for syntax := range ast.Preorder(s.node.body) {
		loop, isLoop := syntax.(*ast.RangeStmt)
		if !isLoop || !contains(loop.Body, from.expr.Pos()) || contains(loop, slice.Pos()) {
			continue
		}
		if (appends || s.fillsByCounter(loop.Body, slice)) && s.hasMapOrder(loop.X, seen) {
			return true
		}
	}
	return false
}

// fillsByCounter reports whether the body of a loop has both slice[i] and i++. An index that comes from the map's entry
// gives the same slice in any order.
func (s scanner) fillsByCounter(body *ast.BlockStmt, slice *types.Var) bool {
	var indexes, counters []types.Object
	for syntax := range ast.Preorder(body) {
		switch syntax := syntax.(type) {
		case *ast.IndexExpr:
			if s.objectOf(syntax.X) == slice {
				indexes = append(indexes, s.objectOf(syntax.Index))
			}
		case *ast.IncDecStmt:
			counters = append(counters, s.objectOf(syntax.X))
		}
	}
	return slices.ContainsFunc(indexes, func(i types.Object) bool { return i != nil && slices.Contains(counters, i) })
}

// neverSorts reports whether a function is known to leave the order of its arguments alone.
func neverSorts(fn types.Object) bool {
	readers := []string{"fmt", "strings", "log/slog", "go.uber.org/zap", taskPackage}
	isReader := slices.ContainsFunc(readers, func(pkgPath string) bool { return nameIn(pkgPath, fn) != "" })
	return isReader || slices.Contains([]string{"Contains", "ContainsFunc", "Index", "IndexFunc"}, nameIn("slices", fn))
}

// mayBeSorted reports whether a slice is given to any function before pos that might sort it.
func (s scanner) mayBeSorted(slice *types.Var, pos token.Pos) bool {
	for syntax := range ast.Preorder(s.node.body) {
		call, ok := syntax.(*ast.CallExpr)
		if !ok || call.End() > pos || s.TypesInfo.Types[call.Fun].IsBuiltin() {
			continue
		}
		isSlice := func(e ast.Expr) bool {
			if part, isPart := e.(*ast.SliceExpr); isPart {
				e = part.X
			}
			return s.objectOf(e) == slice
		}
		if slices.ContainsFunc(call.Args, isSlice) && !neverSorts(s.objectOf(call.Fun)) {
			return true
		}
	}
	return !contains(s.node.syntax, slice.Pos()) // A function around this one may have sorted the slice.
}

func contains(syntax ast.Node, pos token.Pos) bool { return syntax.Pos() <= pos && pos < syntax.End() }
