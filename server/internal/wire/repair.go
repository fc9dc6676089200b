package wire

import (
	"bytes"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Unmarshal decodes a message even if its strings are not valid UTF-8. The JavaScript
// SDK sends such a one for an error whose text has half a surrogate pair, and never
// learns that its result was refused.
func Unmarshal(data []byte, m proto.Message) error {
	if proto.Unmarshal(data, m) == nil {
		return nil
	}
	return proto.Unmarshal(repair(data, m.ProtoReflect().Descriptor(), repairDepth), m)
}

// repairDepth bounds the copying, which is once for each level.
const repairDepth = 24

// repair replaces what is not UTF-8 in a message's strings, and leaves any other fault as it is.
func repair(data []byte, of protoreflect.MessageDescriptor, depth int) (out []byte) {
	for len(data) > 0 && depth > 0 {
		number, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			break
		}
		field, raw := of.Fields().ByNumber(number), data[:size]
		if data = data[size:]; field == nil || kind != protowire.BytesType {
			out = append(out, raw...)
			continue
		}
		_, _, tag := protowire.ConsumeTag(raw)
		value, _ := protowire.ConsumeBytes(raw[tag:])
		if field.Kind() == protoreflect.StringKind {
			value = bytes.ToValidUTF8(value, []byte("\uFFFD"))
		} else if field.Message() != nil {
			value = repair(value, field.Message(), depth-1)
		}
		out = protowire.AppendBytes(append(out, raw[:tag]...), value)
	}
	return append(out, data...)
}
