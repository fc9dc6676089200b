package payload

import (
	"maps"
	"math"
	"reflect"
	"time"
	"unicode/utf8"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
)

// Snapshot stands in for the stored form of a value, and costs a fraction of encoding and decoding it.
type Snapshot[T any] struct {
	// value is a copy that nobody else has.
	value T
}

// TakeSnapshot reports false unless it is sure that [Encode] accepts v, and of what [DecodeState] would make of the
// text. It is never sure of a part that has methods for JSON, other than a time, or of an interface that is not nil.
func TakeSnapshot[T any](v T) (_ Snapshot[T], sure bool) {
	copied, sure := copyWith(&copier{room: limit.PayloadBytes}, v)
	return Snapshot[T]{copied}, sure
}

// Value returns what [DecodeState] would. No part of that shares memory that can change with anything else.
func (s Snapshot[T]) Value() T {
	copied, _ := copyWith(&copier{room: math.MaxInt, isChecked: true}, s.value)
	return copied
}

// Encode returns the stored form.
func (s Snapshot[T]) Encode(what string) (history.Payload, error) { return Encode(what, s.value) }

func copyWith[T any](c *copier, v T) (copied T, sure bool) {
	s := shapeOf(reflect.TypeFor[T]())
	sure = s.typeProblem == nil && c.copy(s, reflect.ValueOf(&copied).Elem(), reflect.ValueOf(&v).Elem(), 0)
	return copied, sure
}

const (
	// maxCopyDepth ends the walk through a cycle.
	maxCopyDepth = 100
	// valueBytes bounds the text of a number, a time or a pair of brackets, with the punctuation around that.
	valueBytes = 48
	// escapeBytes bounds the text of one byte in a string, which the option "string" escapes twice.
	escapeBytes = 7
)

// copier is the state of a walk through a value.
type copier struct {
	// room is the least that the text of the parts so far leaves of the limit on a payload.
	room int
	// isChecked says that the value is itself a copy, so that its strings need no second look.
	isChecked bool
}

// spend counts bytes of text, and reports whether the text is still sure to fit.
func (c *copier) spend(bytes int) bool {
	c.room -= bytes
	return c.room >= 0
}

func (c *copier) acceptsString(text string) bool {
	return c.isChecked || (c.spend(escapeBytes*len(text)) && utf8.ValidString(text))
}

// copy fills in a zero value, and reports whether it is sure of the result.
func (c *copier) copy(s *shape, to, from reflect.Value, depth int) bool {
	switch {
	case depth > maxCopyDepth || !c.spend(valueBytes) || !to.CanSet():
		return false
	case s.typ == timeType:
		return copyTime(to, from)
	case s.hasMethods() || s.typ == numberType:
		return false
	case canBeNil(s.typ) && from.IsNil():
		return true
	}
	switch from.Kind() {
	case reflect.Interface:
		return false
	case reflect.Pointer:
		pointsAtNil := canBeNil(s.elem.typ) && from.Elem().IsNil()
		to.Set(reflect.New(s.elem.typ))
		return !pointsAtNil && c.copy(s.elem, to.Elem(), from.Elem(), depth+1)
	case reflect.Slice, reflect.Array:
		return c.copyElements(s, to, from, depth+1)
	case reflect.Map:
		return c.copyEntries(s, to, from, depth+1)
	case reflect.Struct:
		return c.copyFields(s, to, from, depth+1)
	case reflect.String:
		to.Set(from)
		return c.acceptsString(from.String())
	case reflect.Float32, reflect.Float64:
		to.Set(from)
		return isOrdinary(from.Float())
	default:
		to.Set(from)
		return true
	}
}

// isOrdinary leaves out what JSON cannot hold, and the negative zero, which the option omitempty may drop.
func isOrdinary(number float64) bool {
	isNegativeZero := number == 0 && math.Signbit(number)
	return !math.IsNaN(number) && !math.IsInf(number, 0) && !isNegativeZero
}

// copyTime goes through the text, which has neither the name of a zone nor a monotonic reading.
func copyTime(to, from reflect.Value) bool {
	sent, _ := reflect.TypeAssert[time.Time](from)
	text, err := sent.MarshalJSON()
	if err != nil {
		return false
	}
	back, _ := reflect.TypeAssert[*time.Time](to.Addr())
	err = back.UnmarshalJSON(text)
	return err == nil && back.Equal(sent)
}

func (c *copier) copyElements(s *shape, to, from reflect.Value, depth int) bool {
	if from.Kind() == reflect.Slice {
		to.Set(reflect.MakeSlice(s.typ, from.Len(), from.Len()))
	}
	if s.elem.typ.Kind() == reflect.Uint8 && !s.elem.hasMethods() {
		const byteBytes = len(`255,`)
		reflect.Copy(to, from)
		return c.spend(byteBytes * from.Len())
	}
	for i := range from.Len() {
		sure := c.copy(s.elem, to.Index(i), from.Index(i), depth)
		if !sure {
			return false
		}
	}
	return true
}

func (c *copier) copyEntries(s *shape, to, from reflect.Value, depth int) bool {
	// Reflection must hash each key again, so the maps that serve as sets, counters and labels are cloned.
	switch m := from.Interface().(type) {
	case map[string]struct{}:
		return cloneMap(c, to, m, nil)
	case map[string]bool:
		return cloneMap(c, to, m, nil)
	case map[string]int:
		return cloneMap(c, to, m, nil)
	case map[string]int64:
		return cloneMap(c, to, m, nil)
	case map[string]float64:
		return cloneMap(c, to, m, isOrdinary)
	case map[string]string:
		return cloneMap(c, to, m, c.acceptsString)
	}

	to.Set(reflect.MakeMapWithSize(s.typ, from.Len()))
	// One set of variables serves all the entries, which saves allocations for each.
	key, copiedKey := reflect.New(s.key.typ).Elem(), reflect.New(s.key.typ).Elem()
	elem, copiedElem := reflect.New(s.elem.typ).Elem(), reflect.New(s.elem.typ).Elem()
	for entries := from.MapRange(); entries.Next(); {
		key.SetIterKey(entries)
		elem.SetIterValue(entries)
		copiedElem.SetZero()
		sure := !s.key.hasMethods() && c.copy(s.key, copiedKey, key, depth) && c.copy(s.elem, copiedElem, elem, depth)
		if !sure {
			return false
		}
		to.SetMapIndex(copiedKey, copiedElem)
	}
	return true
}

// cloneMap copies a map whose elements hold no memory that can change. Accepts is nil if every element can be stored.
func cloneMap[E any](c *copier, to reflect.Value, m map[string]E, accepts func(E) bool) bool {
	to.Set(reflect.ValueOf(maps.Clone(m)))
	if c.isChecked {
		return true
	}
	for key, elem := range m {
		sure := c.acceptsString(key) && (accepts == nil || accepts(elem))
		if !sure {
			return false
		}
	}
	return c.spend(valueBytes * len(m))
}

func (c *copier) copyFields(s *shape, to, from reflect.Value, depth int) bool {
	for _, f := range s.dropped {
		part, err := from.FieldByIndexErr(f.Index)
		if err != nil || !isEmpty(part) {
			return false
		}
	}
	for i := range s.stored {
		f := &s.stored[i]
		target, err := to.FieldByIndexErr(f.Index) // It fails for a field behind an embedded pointer.
		if err != nil {
			return false
		}
		part := from.FieldByIndex(f.Index)
		if f.omitsZero && !isSafeFromOmission(part) {
			return false
		}
		sure := c.spend(escapeBytes*len(f.jsonName)) && c.copy(f.shape, target, part, depth)
		if !sure {
			return false
		}
	}
	return true
}

// zeroer is the method that the option omitzero asks.
type zeroer interface{ IsZero() bool }

// isSafeFromOmission reports whether omitempty and omitzero are sure to leave out v only if it is the zero value, and
// to decide that without the user's code. Such code could panic in [Snapshot.Encode], where no operation can fail.
func isSafeFromOmission(v reflect.Value) bool {
	zeroerType := reflect.TypeFor[zeroer]()
	switch {
	case v.Kind() == reflect.Pointer && v.IsNil():
		return true
	case v.Type() == timeType:
		t, _ := reflect.TypeAssert[time.Time](v)
		return v.IsZero() || !t.IsZero()
	case v.Type().Implements(zeroerType), reflect.PointerTo(v.Type()).Implements(zeroerType):
		return false
	default:
		return v.IsZero() || !isEmpty(v)
	}
}
