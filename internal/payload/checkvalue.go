package payload

import (
	"encoding/json"
	"math/big"
	"reflect"
	"strings"
	"unicode/utf8"
)

// maxDepth is the deepest nesting that encoding/json reads. It writes deeper ones without complaint.
const maxDepth = 10_000

const (
	invalidText = "is not valid UTF-8, so JSON would replace some of its bytes; use []byte for binary data"
	tooDeep     = "is nested more than 10,000 levels deep, which JSON cannot read back; use a flatter form"
)

// checkEncoded finds what v would lose as text, which encoding/json has just made of it.
func checkEncoded[T any](s *shape, v T, text string) *problem {
	mayBeTooDeep := len(text) > 2*maxDepth && s.typ != payloadType && strings.ContainsAny(text[:1], "[{")
	if mayBeTooDeep && strings.Count(text, "[")+strings.Count(text, "{") > maxDepth && !json.Valid([]byte(text)) {
		return newProblem(tooDeep)
	}
	// This is how encoding/json writes a byte that is not UTF-8.
	checkStrings := strings.Contains(text, `\ufffd`)
	if !s.needsValueCheck && !checkStrings {
		return nil
	}
	value := reflect.ValueOf(new(v)).Elem()
	if found := (valueCheck{checkStrings: checkStrings}).value(s, value); found != nil {
		return found
	}
	if !s.needsReadBack || s.typ == payloadType {
		return nil
	}
	if _, err := unmarshal([]byte(text), s.typ); err != nil {
		return unreadable(err)
	}
	return checkText(s, text, ignoreUnknown)
}

// valueCheck is the state of a walk through a value. The walk takes the same way as encoding/json.
type valueCheck struct {
	// checkStrings says that the text shows signs of invalid UTF-8.
	checkStrings bool
	// inInterface says that the receiver does not get this part's Go type, but the general form of its JSON.
	inInterface bool
	// depth ends a cycle through fields that a marshaler does not follow.
	depth int
}

func (c valueCheck) value(s *shape, v reflect.Value) *problem {
	if !s.needsValueCheck && !c.checkStrings && !c.inInterface {
		return nil
	}
	c.depth++
	if c.depth > 4*maxDepth {
		return newProblem(tooDeep)
	}
	if s.hasMethods() && v.CanInterface() {
		return c.selfEncoding(s, v)
	}
	return c.parts(s, v)
}

// parts checks a value as encoding/json treats it if its type has no methods for JSON.
func (c valueCheck) parts(s *shape, v reflect.Value) *problem {
	switch v.Kind() {
	case reflect.String:
		if !utf8.ValidString(v.String()) {
			return newProblem(invalidText)
		}
		if s.typ == numberType && v.Len() == 0 {
			return newProblem("is an empty json.Number, which would arrive as 0; set it, or tag the field omitempty")
		}
	case reflect.Interface:
		if !v.IsNil() {
			c.inInterface = true
			return c.value(shapeOf(v.Elem().Type()), v.Elem())
		}
	case reflect.Pointer:
		return c.pointer(s, v)
	case reflect.Slice, reflect.Array:
		return c.elements(s, v)
	case reflect.Map:
		return c.entries(s, v)
	case reflect.Struct:
		return c.fields(s, v)
	default:
		if c.inInterface && !fitsFloat64(v) {
			return newProblem("is an integer in an interface, and would be rounded to a float64 there; " +
				"use an integer type or a string in place of the interface")
		}
	}
	return nil
}

func fitsFloat64(v reflect.Value) bool {
	var exact big.Float
	switch {
	case v.CanInt():
		exact.SetInt64(v.Int())
	case v.CanUint():
		exact.SetUint64(v.Uint())
	}
	_, accuracy := exact.Float64()
	return accuracy == big.Exact
}

func (c valueCheck) pointer(s *shape, v reflect.Value) *problem {
	if v.IsNil() {
		return nil
	}
	if canBeNil(s.elem.typ) && v.Elem().IsNil() && !s.elem.marshals && !c.inInterface {
		return newProblem("points at nil, and would arrive as a nil pointer; leave it nil, or point it at a value")
	}
	return c.value(s.elem, v.Elem())
}

func (c valueCheck) elements(s *shape, v reflect.Value) *problem {
	if s.elem.typ.Kind() == reflect.Uint8 && !s.elem.hasMethods() {
		return nil
	}
	for i := range v.Len() {
		if found := c.value(s.elem, v.Index(i)); found != nil {
			return found.in(anElement)
		}
	}
	return nil
}

func (c valueCheck) entries(s *shape, v reflect.Value) *problem {
	for key, elem := range v.Seq2() {
		if key.Kind() == reflect.String && !utf8.ValidString(key.String()) {
			return newProblem(invalidText).in(aKey)
		}
		if found := c.value(s.elem, elem); found != nil {
			return found.in(anElement)
		}
	}
	if s.key.hasMethods() && v.CanInterface() {
		return c.selfEncodingKeys(s.key, v).in(aKey)
	}
	return nil
}

func (c valueCheck) fields(s *shape, v reflect.Value) *problem {
	for _, f := range s.dropped {
		part, err := v.FieldByIndexErr(f.Index) // It fails for a field behind a nil pointer.
		if err == nil && !isEmpty(part) {
			return newProblem("of " + s.typ.String() + " " + f.whyDropped()).in(f.Name)
		}
	}
	for _, f := range s.stored {
		part, err := v.FieldByIndexErr(f.Index)
		if err != nil || (f.omitsZero && part.IsZero()) {
			continue
		}
		if found := c.value(f.shape, part); found != nil {
			return found.in(f.Name)
		}
	}
	return nil
}

// isEmpty reports whether nothing is lost if v arrives as the zero value.
func isEmpty(v reflect.Value) bool {
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len() == 0
	}
	return v.IsZero()
}
