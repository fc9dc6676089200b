package payload

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// field is a field of a struct, or of a struct that is embedded in it.
type field struct {
	Field
	// Index leads to the field from the outer struct.
	Index []int
	// jsonName is empty for a field that encoding/json does not see.
	jsonName string
	// tagged says that the tag gives jsonName.
	tagged bool
	// omitsZero says that the field is left out while it has the zero value.
	omitsZero bool
	// unsettable says that the field is behind an embedded pointer of an unexported type, which no decoder can set.
	unsettable bool
	// shape is set for a field that is stored.
	shape *shape
	// ambiguous says that the field is dropped together with another of the same name.
	ambiguous bool
}

// droppedField returns the problem of a field of s that holds data and is not stored.
func droppedField(s *shape, f field) *problem {
	return newProblem(fmt.Sprintf("of %v %s", s.declared, f.whyDropped())).in(f.Name)
}

// whyDropped returns the rest of a sentence that starts with the name of a field that is not stored.
func (f field) whyDropped() string {
	if f.jsonName == "" {
		return "is not exported, so JSON would drop it; export it, give its struct MarshalJSON and UnmarshalJSON, " +
			"or tag it `json:\"-\"` if it need not arrive"
	}
	return "shares the JSON name " + f.jsonName + " with another field, so JSON would drop it; " +
		"give each its own name in a json tag"
}

// fieldsOf divides the fields of a struct as encoding/json does. Those that hold no data, and those that are tagged
// "-", are in neither list.
func fieldsOf(t Type) (stored, dropped []field) {
	all := flatten(t, field{}, nil)
	for _, f := range all {
		if f.jsonName == "" {
			dropped = append(dropped, f)
			continue
		}
		rivals := f.rivalsAmong(all)
		if len(rivals) == 0 {
			stored = append(stored, f)
			continue
		}
		f.ambiguous = !slices.ContainsFunc(rivals, func(other field) bool { return other.outranks(f) })
		dropped = append(dropped, f)
	}
	return stored, dropped
}

// rivalsAmong returns the other fields that have f's JSON name, and that f does not outrank.
func (f field) rivalsAmong(all []field) (rivals []field) {
	for _, other := range all {
		isSelf := slices.Equal(other.Index, f.Index)
		if other.jsonName == f.jsonName && !isSelf && !f.outranks(other) {
			rivals = append(rivals, other)
		}
	}
	return rivals
}

// outranks reports whether encoding/json prefers f to another field of the same name.
func (f field) outranks(other field) bool {
	if len(f.Index) != len(other.Index) {
		return len(f.Index) < len(other.Index)
	}
	return f.tagged && !other.tagged
}

// validName matches the names that encoding/json accepts in a tag.
var validName = regexp.MustCompile(`^[\pL\p{Nd}!#$%&()*+\-./:;<=>?@\[\]^_{|}~ ]+$`)

// flatten lists the fields of t, with those of its embedded structs in their place. If t is itself embedded, outer is
// the field that embeds it, and enclosing lists the structs around it.
func flatten(t Type, outer field, enclosing []Type) (all []field) {
	enclosing = append(slices.Clip(enclosing), t)
	fields := t.Fields()
	for i, declared := range fields {
		if declared.Tag.Get("json") == "-" || isSynchronization(declared.Type) {
			continue
		}
		f := newField(declared, i, outer)
		inner := pointedAt(f.Type)
		isInlined := embedsStruct(declared) && !f.tagged
		switch {
		case isInlined && slices.Contains(enclosing, inner):
			f.jsonName = "" // A struct that embeds itself is written only once.
			all = append(all, f)
		case isInlined:
			all = append(all, flatten(inner, f, enclosing)...)
		case f.jsonName != "" || mayHoldData(declared, fields):
			all = append(all, f)
		}
	}
	return all
}

// newField reads the declaration and the tag of the field at an index, whose struct is embedded as outer.
func newField(declared Field, index int, outer field) field {
	f := field{Field: declared}
	f.Index = slices.Concat(outer.Index, []int{index})
	embedsHiddenPointer := embedsStruct(declared) && !f.Exported && f.Type.Kind() == reflect.Pointer
	f.unsettable = outer.unsettable || embedsHiddenPointer

	tag := strings.Split(declared.Tag.Get("json"), ",")
	name, options := tag[0], tag[1:]
	f.tagged = validName.MatchString(name)
	omitsEmpty := slices.Contains(options, "omitempty") && f.Type.Kind() != reflect.Struct // No struct counts as empty.
	f.omitsZero = omitsEmpty || slices.Contains(options, "omitzero")
	if f.Exported || embedsStruct(declared) {
		f.jsonName = f.Name
		if f.tagged {
			f.jsonName = name
		}
	}
	return f
}

func embedsStruct(f Field) bool {
	return f.Embedded && pointedAt(f.Type).Kind() == reflect.Struct
}

// pointedAt returns what a pointer points at, and any other type as it is.
func pointedAt(t Type) Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// isSynchronization reports whether t is a lock or the like, which has no value to send.
func isSynchronization(t Type) bool {
	t = pointedAt(t)
	return t.PkgPath() == "sync" && t.Name() != "Map"
}

var (
	cacheName    = regexp.MustCompile(`(?i)cache|memoi[sz]`)
	cacheMapName = regexp.MustCompile(`(?i:^memo$|index$|lookup$)|^by[A-Z]`)
)

// mayHoldData reports whether an unexported field among all those of its struct may hold data that should arrive.
// Nothing in a type proves that a field is only a cache, so a field counts as one only if its declaration says so.
func mayHoldData(f Field, all []Field) bool {
	switch kind := f.Type.Kind(); {
	case f.Name == "_", f.Type.IsEmpty(), kind == reflect.Func, kind == reflect.Chan, isProtobufState(f):
		return false
	case !slices.ContainsFunc(all, isExported):
		return true // There is nothing that a cache could be worked out from.
	case cacheName.MatchString(f.Name), kind == reflect.Map && cacheMapName.MatchString(f.Name):
		return false
	default:
		// The receiver's Once is fresh, so it fills the fields that it guards again.
		return !slices.ContainsFunc(all, isOnce)
	}
}

// isMeantToArrive reports whether a field is exported, and is not tagged "-".
func isMeantToArrive(f Field) bool { return f.Exported && f.Tag.Get("json") != "-" }

func isExported(f Field) bool { return f.Exported }

func isOnce(f Field) bool { return isNamed(f.Type, "sync", "Once") }

// isProtobufState recognizes the bookkeeping that every generated message has.
func isProtobufState(f Field) bool {
	return strings.HasPrefix(f.Type.PkgPath(), "google.golang.org/protobuf/internal/")
}
