package payload

import "reflect"

// sampleDepth is how far down Sample fills a value, which also ends a recursive type.
const sampleDepth = 6

// Sample makes up a value that is as unlike the zero value as can be: its pointers, slices,
// strings, numbers and flags are all set.
func Sample[T any]() T {
	var v T
	fill(reflect.ValueOf(&v).Elem(), sampleDepth)
	return v
}

func fill(v reflect.Value, depth int) {
	if depth == 0 || !v.CanSet() || v.Type() == rawMessageType {
		return
	}
	switch kind := v.Kind(); {
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString("1")
	case v.CanInt():
		v.SetInt(1)
	case v.CanUint():
		v.SetUint(1)
	case v.CanFloat():
		v.SetFloat(1)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), depth-1)
	case kind == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0), depth-1)
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
	case kind == reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), depth-1)
		}
	}
}
