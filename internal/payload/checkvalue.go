package payload

import (
	"encoding/json"
	"fmt"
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

// checkEncoded finds what v would lose in storage. Text is what encoding/json has made of v.
func checkEncoded[T any](s *shape, v T, text string) *problem {
	if s.typ != payloadType && isTooDeep(text) {
		return newProblem(tooDeep)
	}
	// This escape is how encoding/json writes a byte that is not UTF-8.
	check := valueCheck{checkStrings: strings.Contains(text, `\ufffd`)}
	if !s.needsValueCheck && !check.checkStrings {
		return nil
	}
	// The value is addressable, as it was for the encoder. It is a copy, so that v does not escape on the short way.
	value := reflect.ValueOf(new(v)).Elem()
	if found := check.value(s, value); found != nil {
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

// isTooDeep reports whether a text that encoding/json has written is nested too deeply to be read. Only its depth can
// make such a text invalid. The cheap tests come first, and rule out nearly every text.
func isTooDeep(text string) bool {
	if len(text) <= 2*maxDepth || !strings.ContainsAny(text[:1], "[{") {
		return false
	}
	brackets := strings.Count(text, "[") + strings.Count(text, "{")
	return brackets > maxDepth && !json.Valid([]byte(text))
}

// valueCheck is the state of a walk through a value. The walk takes the same way as encoding/json.
type valueCheck struct {
	// checkStrings says that the text shows signs of invalid UTF-8.
	checkStrings bool
	// inInterface says that the receiver does not get this part's Go type, but the general form of its JSON.
	inInterface bool
	// depth bounds the walk, which could meet a cycle in fields that a marshaler does not follow.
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
		return c.interfaceContent(v)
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

// interfaceContent checks the value that an interface holds.
func (c valueCheck) interfaceContent(v reflect.Value) *problem {
	if v.IsNil() {
		return nil
	}
	c.inInterface = true
	content := v.Elem()
	found := c.value(shapeOf(content.Type()), content)
	if found != nil && content.Type().Implements(errorType) {
		// The fields of an error are seldom the user's own, so advice on those would be of no use.
		return newProblem(fmt.Sprintf(
			"is an error (%v), which JSON cannot store; send the text from its Error method instead", content.Type()))
	}
	return found
}

// fitsFloat64 reports whether v is no integer, or is one that a float64 holds exactly.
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
	pointsAtNil := canBeNil(s.elem.typ) && v.Elem().IsNil()
	if pointsAtNil && !s.elem.marshals && !c.inInterface {
		return newProblem("points at nil, and would arrive as a nil pointer; leave it nil, or point it at a value")
	}
	return c.value(s.elem, v.Elem())
}

func (c valueCheck) elements(s *shape, v reflect.Value) *problem {
	if s.elem.typ.Kind() == reflect.Uint8 && !s.elem.hasMethods() {
		return nil // Bytes always arrive.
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
			return droppedField(s, f)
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
