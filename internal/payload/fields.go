package payload

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// field is a field of a struct, or of a struct that is embedded in it. Its Index leads there from the outer one.
type field struct {
	reflect.StructField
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

// whyDropped goes on from the name of a field that is not stored.
func (f field) whyDropped() string {
	if f.jsonName == "" {
		return "is not exported, so JSON would drop it; export it, give its struct MarshalJSON and UnmarshalJSON, " +
			"or tag it `json:\"-\"` if it need not arrive"
	}
	return "shares the JSON name " + f.jsonName + " with another field, so JSON would drop it; " +
		"give each its own name in a json tag"
}

// fieldsOf sorts the fields of a struct as encoding/json does. Those that hold no data, and those that are tagged
// "-", are in neither list.
func fieldsOf(t reflect.Type) (stored, dropped []field) {
	all := flatten(t, field{}, nil)
	for _, f := range all {
		if f.jsonName == "" {
			dropped = append(dropped, f)
			continue
		}
		rivals := slices.DeleteFunc(slices.Clone(all), func(other field) bool {
			return other.jsonName != f.jsonName || slices.Equal(other.Index, f.Index) || f.outranks(other)
		})
		if len(rivals) == 0 {
			stored = append(stored, f)
			continue
		}
		f.ambiguous = !slices.ContainsFunc(rivals, func(other field) bool { return other.outranks(f) })
		dropped = append(dropped, f)
	}
	return stored, dropped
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

// flatten lists the fields of t, which is embedded as outer in the types of enclosing. An unexported field gets no
// jsonName.
func flatten(t reflect.Type, outer field, enclosing []reflect.Type) (all []field) {
	enclosing = append(slices.Clip(enclosing), t)
	for declared := range t.Fields() {
		tag := declared.Tag.Get("json")
		if tag == "-" || isSynchronization(declared.Type) {
			continue
		}
		f := field{StructField: declared, unsettable: outer.unsettable}
		f.Index = slices.Concat(outer.Index, declared.Index)
		options := strings.Split(tag, ",")
		f.tagged = validName.MatchString(options[0])
		f.omitsZero = slices.Contains(options[1:], "omitzero") ||
			(slices.Contains(options[1:], "omitempty") && f.Type.Kind() != reflect.Struct)

		inner := withoutPointer(f.Type)
		embedsStruct := f.Anonymous && inner.Kind() == reflect.Struct
		if embedsStruct && !f.IsExported() && inner != f.Type {
			f.unsettable = true
		}
		switch {
		case embedsStruct && !f.tagged && slices.Contains(enclosing, inner):
			f.jsonName = "" // A struct that embeds itself is written only once.
			all = append(all, f)
		case embedsStruct && !f.tagged:
			all = append(all, flatten(inner, f, enclosing)...)
		case embedsStruct || f.IsExported():
			f.jsonName = f.Name
			if f.tagged {
				f.jsonName = options[0]
			}
			all = append(all, f)
		case mayHoldData(declared, t):
			all = append(all, f)
		}
	}
	return all
}

func withoutPointer(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// isSynchronization reports whether t is a lock or the like, which has no value to send.
func isSynchronization(t reflect.Type) bool {
	t = withoutPointer(t)
	return t.PkgPath() == "sync" && t != reflect.TypeFor[sync.Map]()
}

var (
	cacheName    = regexp.MustCompile(`(?i)cache|memoi[sz]`)
	cacheMapName = regexp.MustCompile(`(?i:^memo$|index$|lookup$)|^by[A-Z]`)
)

// mayHoldData judges an unexported field of owner. Nothing in a type proves that a field is only a cache, so a field
// counts as one only if its declaration says so.
func mayHoldData(f reflect.StructField, owner reflect.Type) bool {
	switch kind := f.Type.Kind(); {
	case f.Name == "_", f.Type.Size() == 0, kind == reflect.Func, kind == reflect.Chan, isProtobufState(f):
		return false
	case !hasField(owner, reflect.StructField.IsExported):
		return true // There is nothing that a cache could be worked out from.
	case cacheName.MatchString(f.Name), kind == reflect.Map && cacheMapName.MatchString(f.Name):
		return false
	default:
		// The receiver's Once is fresh, so it fills the fields that it guards again.
		return !hasField(owner, isOnce)
	}
}

func hasField(t reflect.Type, matches func(reflect.StructField) bool) bool {
	return slices.ContainsFunc(slices.Collect(t.Fields()), matches)
}

func isOnce(f reflect.StructField) bool { return f.Type == reflect.TypeFor[sync.Once]() }

// isProtobufState recognizes the bookkeeping that every generated message has.
func isProtobufState(f reflect.StructField) bool {
	return strings.HasPrefix(f.Type.PkgPath(), "google.golang.org/protobuf/internal/")
}
