package payload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/taskhub-go/durable/history"
)

// selfEncoding checks a value whose type has a method to encode or decode it.
func (c valueCheck) selfEncoding(s *shape, v reflect.Value) *problem {
	marshals := s.marshalsByValue || (s.marshals && v.CanAddr())
	switch {
	case s.typ == timeType:
		return checkTime(v.Interface().(time.Time))
	case s.typ == payloadType:
		return checkPayload(v.Interface().(history.Payload))
	case s.typ == rawMessageType && !utf8.Valid(v.Bytes()):
		return newProblem(invalidText)
	case s.typ == rawMessageType:
		return nil
	case c.inInterface && !marshals:
		return c.parts(s, v)
	case c.inInterface && s.unmarshals && s.typeProblem != nil:
		return &problem{path: slices.Clone(s.typeProblem.path), text: s.typeProblem.text}
	}

	text, err := marshal(v)
	if err != nil {
		return newProblem(fmt.Sprintf("cannot be encoded twice: %v", err))
	}
	if !utf8.Valid(text) || (c.inInterface && hasReplacedBytes(text)) {
		return newProblem(invalidText)
	}
	if c.inInterface {
		return nil // The receiver gets the text's general form, and no method reads it.
	}
	back, err := unmarshal(text, s.typ)
	switch {
	case err != nil && s.marshals && !marshals:
		return newProblem(
			fmt.Sprintf("is in a map, where JSON does not call the marshaler of *%v; store pointers", s.typ))
	case err != nil:
		return unreadable(err)
	case reflect.DeepEqual(v.Interface(), back.Interface()):
		return nil
	case hasReplacedBytes(text):
		return newProblem(invalidText)
	case marshals && s.unmarshals:
		return compareEncoded(s, v, back, text)
	}
	if found := c.parts(s, v); found != nil {
		return found
	}
	if !sameParts(s, v, back) {
		return changed(s)
	}
	return nil
}

// compareEncoded judges a type that has both methods. Its methods say what its value is, so it is enough if what
// was read back is written as the same text.
func compareEncoded(s *shape, sent, back reflect.Value, text []byte) *problem {
	if s.typ == bigFloatType {
		a, b := sent.Interface().(big.Float), back.Interface().(big.Float)
		if a.Cmp(&b) != 0 {
			return newProblem("is a big.Float that would be read back with another precision; use a big.Rat or a string")
		}
		return nil
	}
	_, others := borrowedMarshaler(s)
	for _, f := range others {
		if !same(shapeOf(f.Type), sent.FieldByIndex(f.Index), back.FieldByIndex(f.Index)) {
			return changed(s).in(f.Name)
		}
	}
	if found := checkPrivateFieldsArrive(s, sent, back); found != nil {
		return found
	}
	if found := checkExportedFieldsArrive(s, sent, back); found != nil {
		return found
	}
	again, err := marshal(back)
	if err != nil || !bytes.Equal(again, text) {
		return changed(s)
	}
	return nil
}

// checkExportedFieldsArrive is for a struct whose methods may have been written before it had all its fields.
func checkExportedFieldsArrive(s *shape, sent, back reflect.Value) *problem {
	if s.typ.Kind() != reflect.Struct {
		return nil
	}
	for f := range s.typ.Fields() {
		i := f.Index[0]
		if f.IsExported() && f.Tag.Get("json") != "-" && !isEmpty(sent.Field(i)) && isEmpty(back.Field(i)) {
			return newProblem(fmt.Sprintf("is left out by the marshalers of %v; have them keep it, "+
				"or tag it `json:\"-\"` if it need not arrive", s.typ)).in(f.Name)
		}
	}
	return nil
}

// checkPrivateFieldsArrive is for a struct whose methods may see only to its exported fields.
func checkPrivateFieldsArrive(s *shape, sent, back reflect.Value) *problem {
	if len(s.dropped) == 0 || !hasField(s.typ, reflect.StructField.IsExported) {
		return nil
	}
	for _, f := range s.dropped {
		isOwn := len(f.Index) == 1
		if isOwn && !isEmpty(sent.Field(f.Index[0])) && isEmpty(back.Field(f.Index[0])) {
			return newProblem("of " + s.typ.String() + " " + f.whyDropped()).in(f.Name)
		}
	}
	return nil
}

// selfEncodingKeys checks the keys of the map m together, since two of them may be written as the same text.
func (c valueCheck) selfEncodingKeys(key *shape, m reflect.Value) *problem {
	keys := reflect.MakeMap(reflect.MapOf(key.typ, reflect.TypeFor[bool]()))
	for k := range m.Seq() {
		keys.SetMapIndex(k, reflect.ValueOf(true))
		if t, ok := reflect.TypeAssert[time.Time](k); ok && checkTime(t) != nil {
			return checkTime(t)
		}
	}
	text, err := marshal(keys)
	if err != nil {
		return newProblem(fmt.Sprintf("cannot be encoded twice: %v", err))
	}
	if hasReplacedBytes(text) {
		return newProblem(invalidText)
	}
	arrivesAs := keys.Type()
	if c.inInterface {
		arrivesAs = reflect.TypeFor[map[string]bool]()
	}
	back, err := unmarshal(text, arrivesAs)
	if err != nil {
		return unreadable(err)
	}
	if back.Len() != keys.Len() {
		return newProblem("is written as the same text as another, so one entry would be lost; use other keys")
	}
	again, err := marshal(back)
	if err != nil || !bytes.Equal(again, text) {
		return changed(key)
	}
	return nil
}

func checkTime(t time.Time) *problem {
	if _, offset := t.Zone(); offset%60 != 0 {
		return newProblem("is a time whose zone has an offset with seconds, which JSON would drop; convert it with UTC")
	}
	return nil
}

func checkPayload(p history.Payload) *problem {
	if p.Altered() {
		return newProblem(invalidText)
	}
	if p.Blob() != "" {
		return newProblem("is a reference to a blob; pass its text")
	}
	return nil
}

// hasReplacedBytes reports whether text has the escape that encoding/json writes for a byte that is not UTF-8.
func hasReplacedBytes(text []byte) bool {
	return bytes.Contains(bytes.ReplaceAll(text, []byte(`\\`), nil), []byte(`\ufffd`))
}

func changed(s *shape) *problem {
	return newProblem(fmt.Sprintf("would be read back as another value; give %v a MarshalJSON and an UnmarshalJSON "+
		"that agree", s.typ))
}

func unreadable(err error) *problem {
	return newProblem(
		fmt.Sprintf("cannot be read back (%v); give its type a MarshalJSON and an UnmarshalJSON that agree", err))
}

// marshal encodes v as it would be encoded in its place, where its address may or may not be known.
func marshal(v reflect.Value) (text []byte, err error) {
	defer panicAsError(&err)
	if v.CanAddr() {
		v = v.Addr()
	}
	return json.Marshal(v.Interface())
}

func unmarshal(text []byte, t reflect.Type) (v reflect.Value, err error) {
	defer panicAsError(&err)
	target := reflect.New(t)
	return target.Elem(), json.Unmarshal(text, target.Interface())
}

// panicAsError is deferred around a user's method that only a check calls, so that the check reports its panic.
func panicAsError(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("panic: %v", r)
	}
}
