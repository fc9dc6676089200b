package payload

import (
	"reflect"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/limit"
)

// sizeDepth is how far down EstimateSize looks, which also ends a cycle.
const sizeDepth = 32

// EstimateSize returns roughly the bytes that v takes as a payload, without encoding it.
// It stops counting at the limit of a payload.
func EstimateSize[T any](v *T) int {
	var e sizeEstimate
	e.add(shapeOf(reflect.TypeFor[T]()), reflect.ValueOf(v).Elem(), 0)
	return min(e.bytes, limit.PayloadBytes)
}

type sizeEstimate struct{ bytes int }

func (e *sizeEstimate) done() bool { return e.bytes >= limit.PayloadBytes }

// add reads only what encoding/json reads, since the rest may be in use by other goroutines.
func (e *sizeEstimate) add(s *shape, v reflect.Value, depth int) {
	const perValue = 4
	e.bytes += perValue
	kind := v.Kind()
	switch {
	case s.typ == payloadType && v.CanInterface():
		p, _ := reflect.TypeAssert[history.Payload](v)
		e.bytes += len(p.Text())
	case kind == reflect.String, kind == reflect.Slice && s.elem.typ.Kind() == reflect.Uint8:
		e.bytes += v.Len()
	case s.marshals || depth == sizeDepth || e.done(): // The parts of the value are not counted.
	case kind == reflect.Pointer && !v.IsNil():
		e.add(s.elem, v.Elem(), depth+1)
	case kind == reflect.Interface && !v.IsNil():
		e.add(shapeOf(v.Elem().Type()), v.Elem(), depth+1)
	case kind == reflect.Slice, kind == reflect.Array:
		for i := 0; i < v.Len() && !e.done(); i++ {
			e.add(s.elem, v.Index(i), depth+1)
		}
	case kind == reflect.Map:
		entry := v.MapRange()
		for entry.Next() && !e.done() {
			e.add(s.key, entry.Key(), depth+1)
			e.add(s.elem, entry.Value(), depth+1)
		}
	case kind == reflect.Struct:
		for i := range s.stored {
			f := &s.stored[i]
			if value, err := v.FieldByIndexErr(f.Index); err == nil {
				e.bytes += len(f.jsonName)
				e.add(f.shape, value, depth+1)
			}
		}
	}
}
