package payload

import (
	"bytes"
	"reflect"
)

// same reports whether a value that was read back holds what was sent. Unlike reflect.DeepEqual, it looks only at the
// fields that are stored, takes empty for nil, and compares interfaces and self-encoding values by their JSON.
func same(s *shape, sent, back reflect.Value) bool {
	comparesByJSON := sent.Kind() == reflect.Interface || (s.marshals && s.unmarshals)
	if !comparesByJSON {
		return sameParts(s, sent, back)
	}
	a, errA := generalForm(sent)
	b, errB := generalForm(back)
	return errA == nil && errB == nil && bytes.Equal(a, b)
}

// generalForm returns the JSON of v with its members sorted, so that a struct compares equal to the map made of it.
func generalForm(v reflect.Value) ([]byte, error) {
	text, err := marshal(v)
	if err != nil || v.Kind() != reflect.Interface {
		return text, err
	}
	general, err := unmarshal(text, reflect.TypeFor[any]())
	if err != nil {
		return nil, err
	}
	return marshal(general)
}

// sameParts is same without regard to the methods of the outermost type.
func sameParts(s *shape, sent, back reflect.Value) bool {
	switch sent.Kind() {
	case reflect.Pointer:
		if sent.IsNil() || back.IsNil() {
			return sent.IsNil() == back.IsNil()
		}
		return same(s.elem, sent.Elem(), back.Elem())
	case reflect.Slice, reflect.Array, reflect.Map:
		return sameElements(s, sent, back)
	case reflect.Struct:
		return sameFields(s, sent, back)
	case reflect.Func:
		return sent.IsNil() == back.IsNil()
	default:
		return sent.Equal(back)
	}
}

func sameElements(s *shape, sent, back reflect.Value) bool {
	if sent.Len() != back.Len() {
		return false
	}
	for key, a := range sent.Seq2() {
		var b reflect.Value
		if sent.Kind() == reflect.Map {
			b = back.MapIndex(key)
		} else {
			b = back.Index(int(key.Int()))
		}
		if !b.IsValid() || !same(s.elem, a, b) {
			return false
		}
	}
	return true
}

func sameFields(s *shape, sent, back reflect.Value) bool {
	for _, f := range s.stored {
		if !same(f.shape, fieldOrZero(sent, f), fieldOrZero(back, f)) {
			return false
		}
	}
	return true
}

// fieldOrZero returns a stored field of a struct, or the field's zero value if it is behind a nil pointer.
func fieldOrZero(v reflect.Value, f field) reflect.Value {
	part, err := v.FieldByIndexErr(f.Index)
	if err != nil {
		return reflect.Zero(f.shape.typ)
	}
	return part
}
