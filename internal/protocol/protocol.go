// Package protocol is the generated code of the gRPC protocols that the server speaks.
//
// Its descriptors stay out of the process-wide registry. Other Go libraries define
// the same names, and a program that linked both would panic as it starts.
package protocol

import (
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Files finds this package's descriptors, and then those of the process.
var Files = files{new(protoregistry.Files)}

// types is where the generated code registers its messages and enums.
var types = new(protoregistry.Types)

// files is a registry that falls back on the process-wide one, which has the files that the protocols import.
type files struct{ *protoregistry.Files }

func (f files) FindFileByPath(path string) (protoreflect.FileDescriptor, error) {
	if d, err := f.Files.FindFileByPath(path); err == nil {
		return d, nil
	}
	return protoregistry.GlobalFiles.FindFileByPath(path)
}

func (f files) FindDescriptorByName(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	if d, err := f.Files.FindDescriptorByName(name); err == nil {
		return d, nil
	}
	return protoregistry.GlobalFiles.FindDescriptorByName(name)
}
