package payload

import (
	"fmt"
	"reflect"
	"slices"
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
	switch s.declared.Kind() {
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return newProblem(fmt.Sprintf(
			"is a %v, which JSON cannot hold; use another type, or tag the field `json:\"-\"`", s.declared.Kind()))
	case reflect.Interface:
		if s.declared.NumMethod() > 0 {
			return newProblem(fmt.Sprintf(
				"has the interface type %v, which JSON cannot read back; use a concrete type, or a string for an error",
				s.declared))
		}
	case reflect.Pointer:
		return checkType(s.elem, seen)
	case reflect.Slice, reflect.Array:
		return checkType(s.elem, seen).in(anElement)
	case reflect.Map:
		if !isKeyType(s.key.declared) {
			return newProblem(fmt.Sprintf("has keys of type %v, which JSON cannot write and read back; "+
				"use strings, integers, or a type with MarshalText and UnmarshalText", s.key.declared))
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
	if len(s.stored) > 0 || len(s.dropped) == 0 || isCheckedByValue(s) {
		return nil
	}
	return droppedField(s, s.dropped[0])
}

// isCheckedByValue reports whether the dropped fields of a struct are empty as a rule. Most URLs have no user, and most
// protobuf messages have no unknown fields.
func isCheckedByValue(s *shape) bool {
	return isNamed(s.declared, "net/url", "Userinfo") || slices.ContainsFunc(s.fields, isProtobufState)
}

// isKeyType reports whether encoding/json can both write and read a type as the key of a map.
func isKeyType(key Type) bool {
	kind := key.Kind()
	if key.Has(MarshalText) && kind != reflect.String {
		return key.Pointer().Has(UnmarshalText)
	}
	isInteger := reflect.Int <= kind && kind <= reflect.Uintptr
	return kind == reflect.String || isInteger
}

// checkMethods checks a type that encodes or decodes itself.
func checkMethods(s *shape) *problem {
	marshaler := MarshalText
	if s.declared.Pointer().Has(MarshalJSON) {
		marshaler = MarshalJSON
	}
	embedded, others := embeddedMarshaler(s)
	if len(others) > 0 && s.declared.Inherits(marshaler) {
		return newProblem(fmt.Sprintf("of %v would be dropped, since the embedded %v writes the JSON of the whole "+
			"struct; give the embedded field a name", s.declared, embedded)).in(others[0].Name)
	}
	if s.marshals && s.unmarshals {
		return nil
	}
	onlyText := s.marshals && marshaler == MarshalText
	if onlyText && s.declared.Kind() != reflect.String {
		return newProblem(fmt.Sprintf("cannot be read back, since %v has MarshalText but no UnmarshalText; add that",
			s.declared))
	}
	return checkStoresAField(s)
}

// embeddedMarshaler returns an embedded type that has a marshaler, and the exported fields beside it.
func embeddedMarshaler(s *shape) (embedded Type, others []field) {
	if !s.marshals {
		return nil, nil
	}
	for i, f := range s.fields {
		embedsMarshaler := f.Embedded && (hasMarshaler(f.Type) || hasMarshaler(f.Type.Pointer()))
		holdsData := !f.Type.IsEmpty() && !isSynchronization(f.Type)
		switch {
		case embedsMarshaler && embedded == nil:
			embedded = f.Type
		case holdsData && isMeantToArrive(f):
			others = append(others, field{Field: f, Index: []int{i}})
		}
	}
	if embedded == nil {
		return nil, nil
	}
	return embedded, others
}

// checkDroppedFields finds a field that JSON drops beside others that it keeps, in a struct that isWanted accepts.
// valueCheck refuses each value in which such a field is set.
func checkDroppedFields(s *shape, isWanted func(Type) bool, seen map[*shape]bool) *problem {
	if seen[s] || s.hasMethods() {
		return nil
	}
	seen[s] = true
	if len(s.dropped) > 0 && isWanted(s.declared) && !isCheckedByValue(s) {
		return droppedField(s, s.dropped[0])
	}
	for _, f := range s.stored {
		if found := checkDroppedFields(f.shape, isWanted, seen); found != nil {
			return found.in(f.Name)
		}
	}
	switch {
	case s.elem == nil:
		return nil
	case s.declared.Kind() == reflect.Pointer:
		return checkDroppedFields(s.elem, isWanted, seen)
	default:
		return checkDroppedFields(s.elem, isWanted, seen).in(anElement)
	}
}
