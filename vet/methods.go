package vet

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// handedOver is a concrete type that a call passes as an interface or as a type argument. The callee may then call the
// type's methods, and only the caller knows which type that is.
type handedOver struct {
	caller *node
	pos    token.Pos
	// callee is nil for a function that has no node, which is taken to call every method of the interface.
	callee   *node
	concrete types.Type
	as       *types.Interface
}

func (s scanner) noteHandedOver(call *ast.CallExpr, pos token.Pos) {
	fn, ok := s.objectOf(call.Fun).(*types.Func)
	if !ok || isAbstract(fn) {
		return
	}
	callee := s.nodeOf(fn)
	note := func(concrete, as types.Type) {
		methods, isInterface := as.Underlying().(*types.Interface)
		if isInterface && concrete != nil && !types.IsInterface(concrete) {
			s.handedOver = append(s.handedOver, handedOver{s.node, pos, callee, concrete, methods})
		}
	}

	signature := s.signatureOf(call.Fun)
	for i, argument := range call.Args {
		as := parameterType(signature, i)
		methods, isInterface := as.Underlying().(*types.Interface)
		if !isInterface || methods.NumMethods() == 0 || s.isKnown(argument) {
			continue
		}
		for _, origin := range s.origins(argument, s.isSetByCaller) {
			note(s.TypesInfo.TypeOf(origin), as)
		}
	}

	parameters := fn.Origin().Signature().TypeParams()
	arguments := s.TypesInfo.Instances[s.identifierOf(call.Fun)].TypeArgs
	if receiver := receiverOf(fn); receiver != nil {
		parameters = receiver.Origin().TypeParams()
		arguments = receiver.TypeArgs()
	}
	for i := range arguments.Len() {
		note(arguments.At(i), parameters.At(i).Constraint())
	}
}

// isKnown reports whether e is a variable like os.Stdout, which is a finding by itself.
func (s scanner) isKnown(e ast.Expr) bool {
	variable, ok := s.objectOf(e).(*types.Var)
	return ok && isPackageLevel(variable) && knownRule(variable) != noRule
}

// parameterType returns the type that a function takes as its argument at index i.
func parameterType(signature *types.Signature, i int) types.Type {
	last := signature.Params().Len() - 1
	t := signature.Params().At(min(i, last)).Type()
	if rest, ok := t.(*types.Slice); ok && signature.Variadic() && i >= last {
		return rest.Elem()
	}
	return t
}

// callHandedOverMethods adds the calls of those methods of each type that the callee uses.
func (g *graph) callHandedOverMethods() {
	used := map[*node][]string{}
	for _, h := range g.handedOver {
		if _, found := used[h.callee]; !found && h.callee != nil {
			used[h.callee] = openMethods(h.callee)
		}
	}
	for _, h := range g.handedOver {
		for abstract := range h.as.Methods() {
			method := methodOf(h.concrete, abstract)
			if method != nil && (h.callee == nil || slices.Contains(used[h.callee], method.Name())) {
				scanner{g, h.caller}.useObject(method, h.pos)
			}
		}
	}
}

// methodOf returns the code that runs when a method of an interface is called on a t, or nil if t does not tell.
func methodOf(t types.Type, abstract *types.Func) *types.Func {
	if t == nil {
		return nil
	}
	o, _, _ := types.LookupFieldOrMethod(t, true, abstract.Pkg(), abstract.Name())
	if method, ok := o.(*types.Func); ok && !isAbstract(method) {
		return method
	}
	return nil
}

func isAbstract(fn *types.Func) bool {
	receiver := fn.Signature().Recv()
	return receiver != nil && types.IsInterface(receiver.Type())
}
