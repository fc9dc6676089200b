package vet

import "go/types"

// nameIn returns a name like "Now" or "Time.Local" if a package declares o, and otherwise the empty string.
func nameIn(pkgPath string, o types.Object) string {
	if o == nil || o.Pkg() == nil || o.Pkg().Path() != pkgPath {
		return ""
	}
	return receiverPrefix(o) + o.Name()
}

// displayName returns a name like "time.Now" or "sync.Mutex.Lock".
func displayName(o types.Object) string {
	if o.Pkg() == nil {
		return o.Name()
	}
	return o.Pkg().Name() + "." + receiverPrefix(o) + o.Name()
}

// receiverPrefix returns the name of a method's type with a dot, and the empty string for anything else.
func receiverPrefix(o types.Object) string {
	if named := receiverOf(o); named != nil {
		return named.Obj().Name() + "."
	}
	return ""
}

func receiverOf(o types.Object) *types.Named {
	method, isFunc := o.(*types.Func)
	if !isFunc || method.Signature().Recv() == nil {
		return nil
	}
	return namedOf(method.Signature().Recv().Type())
}

// namedOf returns the named type that t is or points at, or nil.
func namedOf(t types.Type) *types.Named {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	named, _ := types.Unalias(t).(*types.Named)
	return named
}

// isType reports whether t is, or points at, the type of that name.
func isType(t types.Type, pkgPath, name string) bool {
	named := namedOf(t)
	return named != nil && nameIn(pkgPath, named.Obj()) == name
}

func isTaskContext(t types.Type) bool { return isType(t, taskPackage, "Context") }

func hasParameter(signature *types.Signature, matches func(types.Type) bool) bool {
	for parameter := range signature.Params().Variables() {
		if matches(parameter.Type()) {
			return true
		}
	}
	return false
}

// takesGoContext reports whether a function has the context of an activity or of an operation as a parameter.
func takesGoContext(signature *types.Signature) bool {
	return hasParameter(signature, func(t types.Type) bool {
		return isType(t, "context", "Context") || isType(t, taskPackage, "EntityContext")
	})
}

// registers reports whether a function keeps the functions that it is given for a worker, and does not call them.
func registers(signature *types.Signature) bool {
	isRegistry := func(t types.Type) bool {
		return isType(t, taskPackage, "Registry") || isType(t, taskPackage+"/tasktest", "Kit")
	}
	return hasParameter(signature, isRegistry) || (signature.Recv() != nil && isRegistry(signature.Recv().Type()))
}

var errorType = types.Universe.Lookup("error").Type()

// countResults returns how many results of a function are errors, and how many are not.
func countResults(signature *types.Signature) (errors, others int) {
	for result := range signature.Results().Variables() {
		if types.Identical(result.Type(), errorType) {
			errors++
		} else {
			others++
		}
	}
	return errors, others
}

// looksRemote reports whether a method takes a context and can fail, as those of databases and services do. Their way
// to the network leads through interfaces, and so cannot be followed. Loggers have such methods too, and are left out.
func looksRemote(method *types.Func) bool {
	signature := method.Signature()
	errors, _ := countResults(signature)
	if errors == 0 || !takesGoContext(signature) || hasParameter(signature, isTaskContext) {
		return false
	}
	return method.Pkg().Path() != "log/slog" && !isJudgedByList(method.Pkg().Path())
}

// underlying also sees through a type parameter whose constraint allows one kind of type, as in ~map[K]V.
func underlying(t types.Type) types.Type {
	if t == nil {
		return nil
	}
	constraint, isInterface := t.Underlying().(*types.Interface)
	if !isInterface {
		return t.Underlying()
	}
	for embedded := range constraint.EmbeddedTypes() {
		if union, ok := embedded.(*types.Union); ok {
			embedded = union.Term(0).Type()
		}
		if core := underlying(embedded); !types.IsInterface(core) {
			return core
		}
	}
	return constraint
}

// is reports whether the underlying type of t is a T.
func is[T types.Type](t types.Type) bool {
	_, ok := underlying(t).(T)
	return ok
}
