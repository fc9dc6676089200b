package payload

import (
	"encoding"
	"encoding/json"
	"math/big"
	"reflect"
	"sync"
	"time"

	"github.com/taskhub-go/durable/history"
)

// The types that have rules of their own.
var (
	payloadType    = reflect.TypeFor[history.Payload]()
	rawMessageType = reflect.TypeFor[json.RawMessage]()
	numberType     = reflect.TypeFor[json.Number]()
	timeType       = reflect.TypeFor[time.Time]()
	bigFloatType   = reflect.TypeFor[big.Float]()
	errorType      = reflect.TypeFor[error]()
)

// interfaces holds the interface that has each method.
var interfaces = map[Method]reflect.Type{
	MarshalJSON:   reflect.TypeFor[json.Marshaler](),
	UnmarshalJSON: reflect.TypeFor[json.Unmarshaler](),
	MarshalText:   reflect.TypeFor[encoding.TextMarshaler](),
	UnmarshalText: reflect.TypeFor[encoding.TextUnmarshaler](),
}

// shape is what the checks need to know of a type. It does not change once shapeOf has returned it.
type shape struct {
	declared Type
	// typ is the same type, for the checks of values and texts. It is nil if the type comes from source code.
	typ reflect.Type
	// marshals and unmarshals say that a pointer to the type has such a method, for JSON or for text.
	// marshalsByValue says that the type itself has one, which encoding/json needs for a value in a map.
	marshals, marshalsByValue, unmarshals bool

	// key and elem are those of a map. A pointer, slice or array has elem only.
	key, elem *shape
	// fields are those that a struct declares.
	fields []Field
	// stored are the fields of a struct that encoding/json writes, and dropped are the others that may hold data.
	stored, dropped []field
	byName          map[string]int // positions in stored

	// The fields below describe the type together with all the types that it contains.

	// typeProblem is why the type is unfit for storage, or nil.
	typeProblem *problem
	// needsValueCheck says that some values would change in storage, even if all their strings are valid UTF-8.
	needsValueCheck bool
	// needsReadBack says that only decoding can show whether a text is readable.
	needsReadBack bool
}

var (
	shapes   sync.Map   // from reflect.Type to *shape
	building sync.Mutex // held while new shapes are made, so that each type gets only one
)

func shapeOf(t reflect.Type) *shape {
	if s, ok := shapes.Load(t); ok {
		return s.(*shape)
	}
	building.Lock()
	defer building.Unlock()
	made := newShapes{}
	root := made.build(reflected{t})
	for _, s := range made {
		s.summarize()
	}
	for _, s := range made {
		shapes.Store(s.typ, s)
	}
	return root
}

// newShapes holds the shapes that are being made, so that a type can contain itself.
type newShapes map[Type]*shape

func (made newShapes) build(t Type) *shape {
	running, _ := t.(reflected)
	if s, ok := shapes.Load(running.Type); ok {
		return s.(*shape)
	}
	if s, ok := made[t]; ok {
		return s
	}
	s := &shape{declared: t, typ: running.Type}
	made[t] = s
	if t.Kind() != reflect.Pointer && t.Kind() != reflect.Interface {
		pointer := t.Pointer()
		s.marshals = hasMarshaler(pointer)
		s.marshalsByValue = hasMarshaler(t)
		s.unmarshals = pointer.Has(UnmarshalJSON) || pointer.Has(UnmarshalText)
	}
	switch t.Kind() {
	case reflect.Map:
		s.key = made.build(t.Key())
		s.elem = made.build(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array:
		s.elem = made.build(t.Elem())
	case reflect.Struct:
		s.fields = t.Fields()
		s.stored, s.dropped = fieldsOf(t)
		s.byName = map[string]int{}
		for i, f := range s.stored {
			s.stored[i].shape = made.build(f.Type)
			s.byName[f.jsonName] = i
		}
	}
	return s
}

func hasMarshaler(t Type) bool { return t.Has(MarshalJSON) || t.Has(MarshalText) }

func (s *shape) hasMethods() bool { return s.marshals || s.unmarshals }

// summarize fills in the fields that depend on the types inside s.
func (s *shape) summarize() {
	s.typeProblem = checkType(s, map[*shape]bool{})
	s.summarizePart(s, map[*shape]bool{})
}

// summarizePart notes which checks s needs because of part, and of the types inside part.
func (s *shape) summarizePart(part *shape, seen map[*shape]bool) {
	if part == nil || seen[part] {
		return
	}
	seen[part] = true

	kind := part.typ.Kind()
	isInterface := kind == reflect.Interface
	hasUnknownMethods := part.hasMethods() && part.typ != timeType && part.typ != rawMessageType
	if isInterface || hasUnknownMethods {
		s.needsReadBack = true
	}
	mayPointAtNil := kind == reflect.Pointer && canBeNil(part.elem.typ)
	if isInterface || part.hasMethods() || len(part.dropped) > 0 || part.typ == numberType || mayPointAtNil {
		s.needsValueCheck = true
	}

	s.summarizePart(part.key, seen)
	s.summarizePart(part.elem, seen)
	for _, f := range part.stored {
		s.summarizePart(f.shape, seen)
	}
}

// canBeNil reports whether a type has the value nil, which JSON writes as null.
func canBeNil(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		return true
	default:
		return false
	}
}
