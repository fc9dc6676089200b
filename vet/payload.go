package vet

import (
	"go/ast"
	"go/types"
	"slices"

	"github.com/taskhub-go/durable/internal/payload"
)

// storedInTask gives, for the generic types and functions of package task, the type parameters whose values are stored.
// Every other API takes its types from one of these. The state of an Operation is checked as that of its Entity.
var storedInTask = map[string][]int{
	"Activity":        {0, 1},
	"Orchestration":   {0, 1},
	"Request":         {0, 1},
	"Operation":       {1, 2},
	"Entity":          {0},
	"Event":           {0},
	"Stream":          {0},
	"SetCustomStatus": {0},
	"Progress":        {0},
	"LastProgress":    {0},
}

// storedParameters is the fact that a generic function or type of the user's passes some of its type parameters on to
// one of storedInTask.
type storedParameters struct{ Indexes []int }

func (*storedParameters) AFact() {}

// payloadCheck is the state of the check of one package's payload types.
type payloadCheck struct {
	*unit
	// owners gives the generic function or type that declares each type parameter of this package.
	owners map[*types.TypeParam]types.Object
	// stored is storedParameters for the generic functions and types of this package.
	stored map[types.Object][]int
}

// checkPayloads reports each place that names a payload type which loses data.
func (u *unit) checkPayloads() {
	c := payloadCheck{unit: u, owners: u.typeParameterOwners(), stored: map[types.Object][]int{}}
	var instances []*ast.Ident
	for name := range u.TypesInfo.Instances {
		instances = append(instances, name)
	}
	slices.SortFunc(instances, func(a, b *ast.Ident) int { return int(a.Pos() - b.Pos()) })

	for isGrowing := true; isGrowing; {
		isGrowing = c.markStoredParameters(instances)
	}
	for o, indexes := range c.stored {
		slices.Sort(indexes)
		u.ExportObjectFact(o, &storedParameters{indexes})
	}
	declared := &declaredTypes{}
	for _, name := range instances {
		for _, t := range c.storedArguments(name) {
			if err := payload.CheckDeclared(declared.of(t), u.isEditable); err != nil {
				u.report(name.Pos(), "payload", err.Error())
			}
		}
	}
}

// isEditable reports whether the user's module declares a type, or the type has no name.
func (u *unit) isEditable(t payload.Type) bool {
	return t.PkgPath() == "" || t.PkgPath() == u.Pkg.Path() || isWithin(t.PkgPath(), u.module)
}

func (u *unit) typeParameterOwners() map[*types.TypeParam]types.Object {
	owners := map[*types.TypeParam]types.Object{}
	add := func(parameters *types.TypeParamList, owner types.Object) {
		for parameter := range parameters.TypeParams() {
			owners[parameter] = owner
		}
	}
	for _, o := range u.TypesInfo.Defs {
		switch o := o.(type) {
		case *types.Func:
			add(o.Signature().TypeParams(), o)
			if receiver := receiverOf(o); receiver != nil {
				add(o.Signature().RecvTypeParams(), receiver.Obj())
			}
		case *types.TypeName:
			if generic, ok := o.Type().(interface{ TypeParams() *types.TypeParamList }); ok && o.Pkg() == u.Pkg {
				add(generic.TypeParams(), o)
			}
		}
	}
	return owners
}

// markStoredParameters notes the type parameters that the instances store, and reports whether any is new.
func (c payloadCheck) markStoredParameters(instances []*ast.Ident) (found bool) {
	for _, name := range instances {
		for _, t := range c.storedArguments(name) {
			parameter := parameterIn(t)
			owner := c.owners[parameter]
			if owner != nil && !slices.Contains(c.stored[owner], parameter.Index()) {
				c.stored[owner] = append(c.stored[owner], parameter.Index())
				found = true
			}
		}
	}
	return found
}

// parameterIn returns the type parameter that t is, or that t's pointers, slices, arrays and maps lead to, or nil.
func parameterIn(t types.Type) *types.TypeParam {
	switch t := types.Unalias(t).(type) {
	case *types.TypeParam:
		return t
	case interface{ Elem() types.Type }:
		return parameterIn(t.Elem())
	default:
		return nil
	}
}

// storedArguments returns the distinct type arguments of an instance whose values are stored.
func (c payloadCheck) storedArguments(name *ast.Ident) (stored []types.Type) {
	generic := c.TypesInfo.Uses[name]
	if generic == nil {
		return nil
	}
	indexes := storedInTask[nameIn(taskPackage, generic)]
	var imported storedParameters
	if generic.Pkg() == c.Pkg {
		indexes = c.stored[generic]
	} else if c.ImportObjectFact(generic, &imported) {
		indexes = imported.Indexes
	}
	for _, i := range indexes {
		t := c.TypesInfo.Instances[name].TypeArgs.At(i)
		if !slices.ContainsFunc(stored, func(other types.Type) bool { return types.Identical(t, other) }) {
			stored = append(stored, t)
		}
	}
	return stored
}
