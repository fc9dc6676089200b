package payload

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// unknownMembers says what to do about a member of an object that the Go type has no field for.
type unknownMembers int

const (
	ignoreUnknown    unknownMembers = iota
	refuseUnlessZero                // Only null and the text of a zero value are ignored.
	refuseUnlessNull                // Only null is ignored.
)

const givenTwice = "is given twice, and only one of its values would be kept"

// maxPooledText bounds the texts whose decoders go back to the pool, since a decoder keeps its buffer.
const maxPooledText = 64 << 10

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// checkText finds what was changed when encoding/json decoded text, without an error, into a type of shape s.
func checkText(s *shape, text string, unknown unknownMembers) *problem {
	if text == "" || s.readsExactly() {
		return nil
	}
	if s.typ.Kind() == reflect.String && !mayHaveSurrogate(text) {
		return nil // Nothing else can change in a string.
	}
	dec := decoders.Get().(*jsontext.Decoder)
	dec.Reset(strings.NewReader(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	found := textCheck{dec, unknown}.value(s)
	if len(text) < maxPooledText {
		decoders.Put(dec)
	}
	return found
}

// mayHaveSurrogate reports whether a JSON text has an escape that could be half of a UTF-16 surrogate pair.
func mayHaveSurrogate(text string) bool {
	return strings.Contains(text, `\ud`) || strings.Contains(text, `\uD`)
}

// readsExactly reports whether the type is one that encoding/json either reads as it is or refuses, or one that is
// read by a method of its own.
func (s *shape) readsExactly() bool {
	kind := s.typ.Kind()
	isBoolOrInteger := kind >= reflect.Bool && kind <= reflect.Uintptr
	return isBoolOrInteger || s.typ == numberType || s.unmarshals
}

// textCheck walks through a text beside the type that it was decoded into. The text is known to be valid JSON, so no
// read fails, and the errors of the decoder are not looked at.
type textCheck struct {
	dec     *jsontext.Decoder
	unknown unknownMembers
}

func (c textCheck) read() jsontext.Value {
	value, _ := c.dec.ReadValue()
	return value
}

// skipBracket reads the start or the end of an array or object.
func (c textCheck) skipBracket() { _, _ = c.dec.ReadToken() }

// more reports whether the array or object has another element or member.
func (c textCheck) more() bool {
	kind := c.dec.PeekKind()
	return kind != ']' && kind != '}' && kind != 0
}

// value checks the next value of the text.
func (c textCheck) value(s *shape) *problem {
	for s.typ.Kind() == reflect.Pointer && s.elem != s { // A pointer type can point at itself.
		s = s.elem
	}
	if s.readsExactly() {
		c.read()
		return nil
	}
	if s.marshals {
		c.unknown = ignoreUnknown // The type's own method may write members that it has no field for.
	}
	switch next := c.dec.PeekKind(); {
	case next == '[':
		return c.array(s)
	case next == '{' && s.typ.Kind() == reflect.Struct:
		return c.structMembers(s)
	case next == '{':
		return c.mapMembers(s)
	case next == '0', next == '"' && isFloat(s.typ): // '0' is any number. The option "string" puts one in quotes.
		number := bytes.Trim(c.read(), `"`)
		return checkNumber(s.typ, string(number))
	case next == '"':
		return checkString(c.read())
	default:
		c.read()
		return nil
	}
}

// element returns the shape of what an array or object holds. The elements of an interface are interfaces too.
func (s *shape) element() *shape {
	if s.elem == nil {
		return s
	}
	return s.elem
}

func (c textCheck) array(s *shape) *problem {
	c.skipBracket()
	hasFixedLength := s.typ.Kind() == reflect.Array
	length := 0
	for c.more() {
		length++
		if hasFixedLength && length > s.typ.Len() {
			c.read() // An element that has no place is only counted.
			continue
		}
		if found := c.value(s.element()); found != nil {
			return found.in(anElement)
		}
	}
	c.skipBracket()
	if hasFixedLength && length != s.typ.Len() {
		return newProblem(fmt.Sprintf("has %d elements, and %v holds exactly %d", length, s.typ, s.typ.Len()))
	}
	return nil
}

func (c textCheck) mapMembers(s *shape) *problem {
	c.skipBracket()
	hasIntegerKeys := s.key != nil && s.key.typ.Kind() != reflect.String && !s.key.unmarshals
	seen := map[string]bool{}
	for c.more() {
		quoted := c.read()
		if found := checkString(quoted); found != nil {
			return found.in(aKey)
		}
		key := string(unquote(quoted))
		if hasIntegerKeys {
			key = strings.TrimLeft(key, "+0") // The integer keys "1" and "01" are the same.
		}
		if seen[key] {
			return newProblem(givenTwice).in(aKey)
		}
		seen[key] = true
		if found := c.value(s.element()); found != nil {
			return found.in(anElement)
		}
	}
	c.skipBracket()
	return nil
}

func (c textCheck) structMembers(s *shape) *problem {
	c.skipBracket()
	seen := make([]bool, len(s.stored))
	for c.more() {
		name := unquote(c.read())
		i := s.fieldNamed(name)
		if i < 0 {
			if found := c.unknownMember(string(name)); found != nil {
				return found
			}
			continue
		}
		if seen[i] {
			return newProblem(givenTwice).in(s.stored[i].Name)
		}
		seen[i] = true
		if found := c.value(s.stored[i].shape); found != nil {
			return found.in(s.stored[i].Name)
		}
	}
	c.skipBracket()
	return nil
}

// fieldNamed returns the position of the stored field that encoding/json gives a member to, or -1.
func (s *shape) fieldNamed(name []byte) int {
	if i, ok := s.byName[string(name)]; ok {
		return i
	}
	return slices.IndexFunc(s.stored, func(f field) bool { return strings.EqualFold(f.jsonName, string(name)) })
}

// fieldLike matches the names that may be shown. Any other is more likely the key of a map, and so is data.
var fieldLike = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,39}$`)

func (c textCheck) unknownMember(name string) *problem {
	if c.unknown == ignoreUnknown {
		c.read()
		return nil
	}
	text := string(c.read())
	if text == "null" || (c.unknown == refuseUnlessZero && isZeroText(text)) {
		return nil
	}
	if !fieldLike.MatchString(name) {
		return newProblem("has a member that the type has no field for")
	}
	return newProblem("has a value, and the type has no such field").in(name)
}

// isZeroText reports whether a JSON value is what a zero value in Go is written as. An object with members
// never is, since it may be a map, whose keys are data.
func isZeroText(text string) bool {
	switch text {
	case "false", `""`, "[]", "{}", `"0001-01-01T00:00:00Z"`:
		return true
	default:
		return jsontext.Value(text).Kind() == '0' && significantDigits(text) == ""
	}
}

// unquote returns the text of a JSON string. It may share the memory of quoted.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return bytes.Trim(quoted, `"`)
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // checkString reports what is wrong with it.
	return text
}

func checkString(quoted []byte) *problem {
	if !bytes.Contains(quoted, []byte(`\ud`)) && !bytes.Contains(quoted, []byte(`\uD`)) {
		return nil
	}
	if _, err := jsontext.AppendUnquote(nil, quoted); err != nil {
		return newProblem("has half of a UTF-16 surrogate pair, which a Go string cannot hold")
	}
	return nil
}

func isFloat(t reflect.Type) bool { return t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64 }

// checkNumber finds a number that has more digits than the float that it was read into. Few decimal fractions are
// exact in binary, so a number counts as kept if the float is written with the same digits again.
func checkNumber(t reflect.Type, text string) *problem {
	bits := 64 // An interface holds a float64.
	if t.Kind() == reflect.Float32 {
		bits = 32
	}
	given := significantDigits(text)
	number, err := strconv.ParseFloat(text, bits)
	if err != nil || given == "" {
		return nil //nolint:nilerr // The only text that is no number and was decoded is a quoted null.
	}
	// Go writes the fewest digits that identify a float, and some languages a fixed number of them.
	for _, precision := range []int{-1, len(given) - 1} {
		if significantDigits(strconv.FormatFloat(number, 'e', precision, bits)) == given {
			return nil
		}
	}
	return newProblem(fmt.Sprintf("is a number that a float%d would round", bits))
}

// significantDigits returns the digits of a number without sign, point, exponent and the zeros at both ends.
func significantDigits(number string) string {
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		number = number[:i]
	}
	return strings.Trim(strings.Replace(number, ".", "", 1), "-0")
}
