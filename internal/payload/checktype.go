package payload

import (
	"fmt"
	"net/url"
	"reflect"
	"runtime"
	"strings"
)

// checkType finds a part of a type that would lose every value but its zero. A part that loses only some values is left
// to valueCheck.
func checkType(s *shape, seen map[*shape]bool) *problem {
	if seen[s] {
		return nil
	}
	seen[s] = true
	if s.hasMethods() {
		return checkMethods(s)
	}
	switch s.typ.Kind() {
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return newProblem(fmt.Sprintf(
			"is a %v, which JSON cannot hold; use another type, or tag the field `json:\"-\"`", s.typ.Kind()))
	case reflect.Interface:
		if s.typ.NumMethod() > 0 {
			return newProblem(fmt.Sprintf(
				"has the interface type %v, which JSON cannot read back; use a concrete type, or a string for an error",
				s.typ))
		}
	case reflect.Pointer:
		return checkType(s.elem, seen)
	case reflect.Slice, reflect.Array:
		return checkType(s.elem, seen).in(anElement)
	case reflect.Map:
		if !isKeyType(s.key) {
			return newProblem(fmt.Sprintf("has keys of type %v, which JSON cannot write and read back; "+
				"use strings, integers, or a type with MarshalText and UnmarshalText", s.key.typ))
		}
		return checkType(s.elem, seen).in(anElement)
	case reflect.Struct:
		return checkFieldTypes(s, seen)
	}
	return nil
}

func checkFieldTypes(s *shape, seen map[*shape]bool) *problem {
	if found := checkStoresAField(s); found != nil {
		return found
	}
	for _, f := range s.dropped {
		if f.ambiguous {
			return newProblem(f.whyDropped()).in(f.Name)
		}
	}
	for _, f := range s.stored {
		if f.unsettable {
			return newProblem("is behind an embedded pointer to an unexported struct, which JSON cannot read back; " +
				"embed the struct itself, or export its type").in(f.Name)
		}
		if found := checkType(f.shape, seen); found != nil {
			return found.in(f.Name)
		}
	}
	return nil
}

// checkStoresAField refuses a struct that keeps all of its data where JSON does not look.
func checkStoresAField(s *shape) *problem {
	if len(s.stored) > 0 || len(s.dropped) == 0 {
		return nil
	}
	// Most URLs have no user, and an empty protobuf message has no data, so these are checked by their values.
	if s.typ == reflect.TypeFor[url.Userinfo]() || hasField(s.typ, isProtobufState) {
		return nil
	}
	return droppedField(s, s.dropped[0])
}

// isKeyType reports whether encoding/json can both write and read a type as the key of a map.
func isKeyType(key *shape) bool {
	if key.typ.Implements(textMarshaler) && key.typ.Kind() != reflect.String {
		return reflect.PointerTo(key.typ).Implements(textUnmarshaler)
	}
	zero := reflect.Zero(key.typ)
	return key.typ.Kind() == reflect.String || zero.CanInt() || zero.CanUint()
}

// checkMethods checks a type that encodes or decodes itself.
func checkMethods(s *shape) *problem {
	embedded, others := embeddedMarshaler(s)
	if len(others) > 0 && inheritsMarshaler(s.typ) {
		return newProblem(fmt.Sprintf("of %v would be dropped, since the embedded %v writes the JSON of the whole "+
			"struct; give the embedded field a name", s.typ, embedded)).in(others[0].Name)
	}
	if s.marshals && s.unmarshals {
		return nil
	}
	onlyText := s.marshals && !reflect.PointerTo(s.typ).Implements(jsonMarshaler)
	if onlyText && s.typ.Kind() != reflect.String {
		return newProblem(fmt.Sprintf("cannot be read back, since %v has MarshalText but no UnmarshalText; add that",
			s.typ))
	}
	return checkStoresAField(s)
}

// embeddedMarshaler returns an embedded type that has a marshaler, and the exported fields beside it.
func embeddedMarshaler(s *shape) (embedded reflect.Type, others []reflect.StructField) {
	if !s.marshals || s.typ.Kind() != reflect.Struct {
		return nil, nil
	}
	for f := range s.typ.Fields() {
		embedsMarshaler := f.Anonymous && (hasMarshaler(f.Type) || hasMarshaler(reflect.PointerTo(f.Type)))
		holdsData := f.Type.Size() > 0 && !isSynchronization(f.Type)
		switch {
		case embedsMarshaler && embedded == nil:
			embedded = f.Type
		case holdsData && isMeantToArrive(f):
			others = append(others, f)
		}
	}
	if embedded == nil {
		return nil, nil
	}
	return embedded, others
}

// inheritsMarshaler reports whether a struct is known to have its marshaler only from an embedded field. Reflection
// does not tell that directly, but it shows whether the compiler has generated the method, as it does for a promoted
// one.
func inheritsMarshaler(t reflect.Type) bool {
	if isGeneric := strings.HasSuffix(t.Name(), "]"); isGeneric {
		return false // The compiler generates every method of a generic type.
	}
	name := "MarshalText"
	if reflect.PointerTo(t).Implements(jsonMarshaler) {
		name = "MarshalJSON"
	}
	for _, receiver := range []reflect.Type{t, reflect.PointerTo(t)} {
		method, found := receiver.MethodByName(name)
		if found && !isGenerated(method) {
			return false
		}
	}
	return true
}

func isGenerated(method reflect.Method) bool {
	code := runtime.FuncForPC(method.Func.Pointer())
	if code == nil {
		return false
	}
	file, _ := code.FileLine(code.Entry())
	return file == "<autogenerated>"
}
