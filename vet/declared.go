package vet

import (
	"go/types"
	"reflect"

	"golang.org/x/tools/go/types/typeutil"

	"github.com/taskhub-go/durable/internal/payload"
)

// declaredTypes gives identical types the same [payload.Type].
type declaredTypes struct{ first typeutil.Map }

func (d *declaredTypes) of(t types.Type) payload.Type {
	t = types.Unalias(t)
	if d.first.At(t) == nil {
		d.first.Set(t, t)
	}
	return declared{d.first.At(t).(types.Type), d}
}

// declared is a [payload.Type] in source code.
type declared struct {
	typ types.Type
	all *declaredTypes
}

func (d declared) String() string { return types.TypeString(d.typ, (*types.Package).Name) }

var basicKinds = map[types.BasicKind]reflect.Kind{
	types.Bool: reflect.Bool, types.String: reflect.String,
	types.Int: reflect.Int, types.Int8: reflect.Int8, types.Int16: reflect.Int16,
	types.Int32: reflect.Int32, types.Int64: reflect.Int64,
	types.Uint: reflect.Uint, types.Uint8: reflect.Uint8, types.Uint16: reflect.Uint16,
	types.Uint32: reflect.Uint32, types.Uint64: reflect.Uint64, types.Uintptr: reflect.Uintptr,
	types.Float32: reflect.Float32, types.Float64: reflect.Float64,
	types.Complex64: reflect.Complex64, types.Complex128: reflect.Complex128,
	types.UnsafePointer: reflect.UnsafePointer,
}

// Kind makes a type parameter a string, which passes every check. Its argument is checked where that is given.
func (d declared) Kind() reflect.Kind {
	if _, isParameter := d.typ.(*types.TypeParam); isParameter {
		return reflect.String
	}
	switch t := d.typ.Underlying().(type) {
	case *types.Basic:
		return basicKinds[t.Kind()]
	case *types.Pointer:
		return reflect.Pointer
	case *types.Slice:
		return reflect.Slice
	case *types.Array:
		return reflect.Array
	case *types.Map:
		return reflect.Map
	case *types.Struct:
		return reflect.Struct
	case *types.Chan:
		return reflect.Chan
	case *types.Signature:
		return reflect.Func
	default:
		return reflect.Interface
	}
}

func (d declared) PkgPath() string {
	if named, ok := d.typ.(*types.Named); ok && named.Obj().Pkg() != nil {
		return named.Obj().Pkg().Path()
	}
	return ""
}

func (d declared) Name() string {
	if named, ok := d.typ.(*types.Named); ok {
		return named.Obj().Name()
	}
	return ""
}

func (d declared) NumMethod() int        { return types.NewMethodSet(d.typ).Len() }
func (d declared) Key() payload.Type     { return d.all.of(d.typ.Underlying().(*types.Map).Key()) }
func (d declared) Pointer() payload.Type { return d.all.of(types.NewPointer(d.typ)) }

func (d declared) Elem() payload.Type {
	return d.all.of(d.typ.Underlying().(interface{ Elem() types.Type }).Elem())
}

func (d declared) Fields() (fields []payload.Field) {
	t := d.typ.Underlying().(*types.Struct)
	for i := range t.NumFields() {
		f := t.Field(i)
		fields = append(fields, payload.Field{
			Name: f.Name(), Type: d.all.of(f.Type()), Tag: reflect.StructTag(t.Tag(i)),
			Embedded: f.Embedded(), Exported: f.Exported(),
		})
	}
	return fields
}

func (d declared) IsEmpty() bool {
	switch t := d.typ.Underlying().(type) {
	case *types.Array:
		return t.Len() == 0 || d.Elem().IsEmpty()
	case *types.Struct:
		for _, f := range d.Fields() {
			if !f.Type.IsEmpty() {
				return false
			}
		}
		return true
	default:
		return false
	}
}

var (
	bytesType   = types.NewSlice(types.Typ[types.Byte])
	marshaler   = types.NewSignatureType(nil, nil, nil, nil, tupleOf(bytesType, errorType), false)
	unmarshaler = types.NewSignatureType(nil, nil, nil, tupleOf(bytesType), tupleOf(errorType), false)
)

func tupleOf(parts ...types.Type) *types.Tuple {
	var variables []*types.Var
	for _, t := range parts {
		variables = append(variables, types.NewParam(0, nil, "", t))
	}
	return types.NewTuple(variables...)
}

func (d declared) Has(m payload.Method) bool {
	signature := unmarshaler
	if m == payload.MarshalJSON || m == payload.MarshalText {
		signature = marshaler
	}
	o, _, _ := types.LookupFieldOrMethod(d.typ, false, nil, string(m))
	method, isMethod := o.(*types.Func)
	return isMethod && types.Identical(method.Type(), signature)
}

func (d declared) Inherits(m payload.Method) bool {
	_, path, _ := types.LookupFieldOrMethod(d.typ, true, nil, string(m))
	return len(path) > 1
}
