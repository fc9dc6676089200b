package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// use notes that the function e is called at pos.
func (s scanner) use(e ast.Expr, pos token.Pos) {
	for _, origin := range s.origins(e, s.isSetByCaller) {
		if literal, ok := origin.(*ast.FuncLit); ok {
			s.addCall(pos, s.byLiteral[literal])
			continue
		}
		switch o := s.objectOf(origin).(type) {
		case *types.Func:
			s.useFunction(o, origin, pos)
			continue
		case *types.Var:
			if isPackageLevel(o) {
				s.useObject(o, pos)
				continue
			}
			s.node.callsParameter = s.node.callsParameter || s.isSetByCaller(o)
		}
		s.useUnknown(s.signatureOf(origin))
	}
}

// isSetByCaller reports whether v is a parameter of this node or of a function around it. What a caller passes counts
// at the call, so that a helper which gets the real clock from an activity is no finding. No orchestration calls the
// function that encloses an orchestration, so that function's parameters are traced like any other variable.
func (s scanner) isSetByCaller(v *types.Var) bool {
	for n := s.node; n != nil && n.signature != nil; n = n.enclosing {
		if slices.Contains(slices.Collect(n.signature.Params().Variables()), v) {
			return true
		}
		if n.isOrchestration() {
			break
		}
	}
	return false
}

// useFunction notes a call of the function or method fn, which e names.
func (s scanner) useFunction(fn *types.Func, e ast.Expr, pos token.Pos) {
	selector, isSelector := e.(*ast.SelectorExpr)
	if !isSelector || !isAbstract(fn) || knownRule(fn) != noRule {
		s.useObject(fn, pos)
		return
	}
	for _, receiver := range s.origins(selector.X, s.isSetByCaller) {
		method := methodOf(s.TypesInfo.TypeOf(receiver), fn)
		if method != nil {
			s.useObject(method, pos)
			continue
		}
		s.node.OpenMethods = append(s.node.OpenMethods, fn.Name())
		s.useObject(fn, pos)
		s.useUnknown(fn.Signature())
	}
}

// useUnknown notes a call of a function that cannot be resolved. The signature may be nil.
func (s scanner) useUnknown(signature *types.Signature) {
	if signature != nil && hasParameter(signature, isTaskContext) {
		s.node.TakesSteps = true
	}
}

// useObject notes a call of a function, or a use of a variable of a package.
func (s scanner) useObject(o types.Object, pos token.Pos) {
	if isStep(o) {
		s.node.TakesSteps = true
	}
	fn, isFunc := o.(*types.Func)
	switch r := knownRule(o); {
	case r == environment && s.isLibrary && o.Pkg().Path() == "time":
		// Libraries fall back on the local zone where their caller names none.
	case r != noRule:
		s.addBreach(pos, r, displayName(o))
	case isFunc && isAbstract(fn) && looksRemote(fn):
		s.addBreach(pos, inputOutput, displayName(o))
	default:
		s.addCall(pos, s.nodeOf(o))
	}
}

func (s scanner) addCall(pos token.Pos, callee *node) {
	if callee != nil {
		s.node.calls = append(s.node.calls, call{pos, callee})
	}
}

// addBreach does nothing for noRule.
func (s scanner) addBreach(pos token.Pos, r rule, what string) {
	if r != noRule && !s.isIgnored(pos) {
		s.node.Breaches = append(s.node.Breaches, breach{Rule: r, What: what, Place: s.placeOf(pos)})
	}
}
