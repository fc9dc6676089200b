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
	switch s.typ {
	case timeType:
		return checkTime(v.Interface().(time.Time))
	case payloadType:
		return checkPayload(v.Interface().(history.Payload))
	case rawMessageType:
		return checkRawMessage(v.Bytes())
	}
	if c.inInterface {
		return c.selfEncodingInInterface(s, v)
	}
	return c.roundTrip(s, v)
}

// callsMarshaler reports whether encoding/json writes v with a method of its type. It can call a method with a pointer
// receiver only where it has the value's address, which in a map it has not.
func callsMarshaler(s *shape, v reflect.Value) bool {
	return s.marshalsByValue || (s.marshals && v.CanAddr())
}

// selfEncodingInInterface checks only how a value is written. The receiver gets the general form of the text, so no
// method reads it.
func (c valueCheck) selfEncodingInInterface(s *shape, v reflect.Value) *problem {
	if !callsMarshaler(s, v) {
		return c.parts(s, v)
	}
	if s.unmarshals && s.typeProblem != nil {
		// The callers add to the path, so they get a copy.
		return &problem{path: slices.Clone(s.typeProblem.path), text: s.typeProblem.text}
	}
	text, err := marshal(v)
	if err != nil {
		return notEncodedAgain(err)
	}
	if !utf8.Valid(text) || hasReplacedBytes(text) {
		return newProblem(invalidText)
	}
	return nil
}

// roundTrip encodes a value, decodes the text, and compares the two values.
func (c valueCheck) roundTrip(s *shape, sent reflect.Value) *problem {
	text, err := marshal(sent)
	if err != nil {
		return notEncodedAgain(err)
	}
	if !utf8.Valid(text) {
		return newProblem(invalidText)
	}
	back, err := unmarshal(text, s.typ)
	if err != nil && s.marshals && !callsMarshaler(s, sent) {
		return newProblem(
			fmt.Sprintf("is in a map, where JSON does not call the marshaler of *%v; store pointers", s.typ))
	}
	if err != nil {
		return unreadable(err)
	}

	switch {
	case reflect.DeepEqual(sent.Interface(), back.Interface()):
		return nil
	case hasReplacedBytes(text):
		return newProblem(invalidText)
	case callsMarshaler(s, sent) && s.unmarshals:
		return compareEncoded(s, sent, back, text)
	}
	// Only one of the two methods has run, so the parts of the value must have arrived.
	if found := c.parts(s, sent); found != nil {
		return found
	}
	if !sameParts(s, sent, back) {
		return changed(s)
	}
	return nil
}

// compareEncoded checks a value whose type has both methods. Those say what the value is, so it is enough if no field
// has been lost, and the value that was read back is written as the same text.
func compareEncoded(s *shape, sent, back reflect.Value, text []byte) *problem {
	if s.typ == bigFloatType {
		return compareBigFloats(sent.Interface().(big.Float), back.Interface().(big.Float))
	}
	_, others := embeddedMarshaler(s)
	for _, f := range others {
		part := sent.FieldByIndex(f.Index)
		if !same(shapeOf(part.Type()), part, back.FieldByIndex(f.Index)) {
			return changed(s).in(f.Name)
		}
	}
	if found := checkPrivateFieldsArrive(s, sent, back); found != nil {
		return found
	}
	if found := checkExportedFieldsArrive(s, sent, back); found != nil {
		return found
	}
	if !isWrittenAs(back, text) {
		return changed(s)
	}
	return nil
}

func compareBigFloats(sent, back big.Float) *problem {
	if sent.Cmp(&back) != 0 {
		return newProblem("is a big.Float that would be read back with another precision; use a big.Rat or a string")
	}
	return nil
}

func isWrittenAs(v reflect.Value, text []byte) bool {
	written, err := marshal(v)
	return err == nil && bytes.Equal(written, text)
}

// isFieldLost reports whether the field at index i was sent with a value, and has come back without one.
func isFieldLost(sent, back reflect.Value, i int) bool {
	return !isEmpty(sent.Field(i)) && isEmpty(back.Field(i))
}

// checkExportedFieldsArrive is for a struct whose methods may have been written before it had all its fields.
func checkExportedFieldsArrive(s *shape, sent, back reflect.Value) *problem {
	for i, f := range s.fields {
		if isMeantToArrive(f) && isFieldLost(sent, back, i) {
			return newProblem(fmt.Sprintf("is left out by the marshalers of %v; have them keep it, "+
				"or tag it `json:\"-\"` if it need not arrive", s.typ)).in(f.Name)
		}
	}
	return nil
}

// checkPrivateFieldsArrive is for a struct whose methods may handle only its exported fields.
func checkPrivateFieldsArrive(s *shape, sent, back reflect.Value) *problem {
	if len(s.dropped) == 0 || !slices.ContainsFunc(s.fields, isExported) {
		return nil
	}
	for _, f := range s.dropped {
		isEmbedded := len(f.Index) > 1
		if !isEmbedded && isFieldLost(sent, back, f.Index[0]) {
			return droppedField(s, f)
		}
	}
	return nil
}

// selfEncodingKeys checks the keys of the map m together, since two of them may be written as the same text.
func (c valueCheck) selfEncodingKeys(key *shape, m reflect.Value) *problem {
	keys := reflect.MakeMap(reflect.MapOf(key.typ, reflect.TypeFor[bool]()))
	for k := range m.Seq() {
		keys.SetMapIndex(k, reflect.ValueOf(true))
		if t, isTime := reflect.TypeAssert[time.Time](k); isTime {
			if found := checkTime(t); found != nil {
				return found
			}
		}
	}
	text, err := marshal(keys)
	if err != nil {
		return notEncodedAgain(err)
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
	if !isWrittenAs(back, text) {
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
	if p.Encrypted() {
		return newProblem("only stands for an encrypted value; read that with its key")
	}
	if p.Blob() != "" {
		return newProblem("is a reference to a blob; pass its text")
	}
	return nil
}

func checkRawMessage(text []byte) *problem {
	if !utf8.Valid(text) {
		return newProblem(invalidText)
	}
	return nil
}

// hasReplacedBytes reports whether text has the escape that encoding/json writes for a byte that is not UTF-8.
func hasReplacedBytes(text []byte) bool {
	withoutEscapedBackslashes := bytes.ReplaceAll(text, []byte(`\\`), nil)
	return bytes.Contains(withoutEscapedBackslashes, []byte(`\ufffd`))
}

func changed(s *shape) *problem {
	return newProblem(fmt.Sprintf("would be read back as another value; give %v a MarshalJSON and an UnmarshalJSON "+
		"that agree", s.typ))
}

// notEncodedAgain is for a marshaler that has worked for the encoder, and then fails for the check.
func notEncodedAgain(err error) *problem {
	return newProblem(fmt.Sprintf("cannot be encoded twice: %v", err))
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
	err = json.Unmarshal(text, target.Interface())
	return target.Elem(), err
}

// panicAsError is deferred around a user's method that only a check calls, so that the check reports its panic.
func panicAsError(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("panic: %v", r)
	}
}
