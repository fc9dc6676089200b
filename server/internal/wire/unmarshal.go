package wire

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
)

// Unmarshal decodes a worker's answer even if its strings are not valid UTF-8. The JavaScript SDK sends such an
// answer for an error whose text has half a surrogate pair, and would never learn that the answer was refused.
//
// The strings keep their bytes. The functions that read the answer repair the text of an error, and fail the step
// for any other invalid string, so that no value changes on its way.
func Unmarshal(data []byte, m proto.Message) error {
	if proto.Unmarshal(data, m) == nil {
		return nil
	}
	proto.Reset(m)
	return mergeFields(data, m.ProtoReflect(), uncheckedDepth)
}

// uncheckedDepth bounds the recursion. Strings that are nested deeper must be valid.
const uncheckedDepth = 100

// mergeFields decodes the fields of a message without checking their strings.
func mergeFields(data []byte, m protoreflect.Message, depth int) error {
	for len(data) > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return protowire.ParseError(size)
		}
		encoded := data[:size]
		data = data[size:]

		var err error
		field := m.Descriptor().Fields().ByNumber(number)
		if depth > 0 && kind == protowire.BytesType && canHoldText(field) {
			_, _, tagSize := protowire.ConsumeTag(encoded)
			value, _ := protowire.ConsumeBytes(encoded[tagSize:])
			err = mergeField(value, m, field, depth-1)
		} else {
			err = proto.UnmarshalOptions{Merge: true}.Unmarshal(encoded, m.Interface())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func canHoldText(field protoreflect.FieldDescriptor) bool {
	return field != nil && (field.Kind() == protoreflect.StringKind || field.Kind() == protoreflect.MessageKind)
}

// mergeField decodes one value of a field that holds a string or a message.
func mergeField(value []byte, m protoreflect.Message, field protoreflect.FieldDescriptor, depth int) error {
	isString := field.Kind() == protoreflect.StringKind
	switch {
	case field.IsMap():
		return mergeMapEntry(value, m.Mutable(field).Map(), field, depth)
	case field.IsList() && isString:
		m.Mutable(field).List().Append(protoreflect.ValueOfString(string(value)))
		return nil
	case field.IsList():
		return mergeFields(value, m.Mutable(field).List().AppendMutable().Message(), depth)
	case isString:
		m.Set(field, protoreflect.ValueOfString(string(value)))
		return nil
	default:
		return mergeFields(value, m.Mutable(field).Message(), depth)
	}
}

func mergeMapEntry(data []byte, into protoreflect.Map, field protoreflect.FieldDescriptor, depth int) error {
	entry := dynamicpb.NewMessage(field.Message())
	entry.Set(field.MapValue(), into.NewValue()) // This gives a message the Go type that the map holds.
	if err := mergeFields(data, entry, depth); err != nil {
		return err
	}
	into.Set(entry.Get(field.MapKey()).MapKey(), entry.Get(field.MapValue()))
	return nil
}
