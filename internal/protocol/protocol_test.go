package protocol

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// facts describes a file as the tables in testdata do: one row for each fact on the wire.
func facts(file protoreflect.FileDescriptor) (rows []string) {
	row := func(cells ...string) {
		cells = append(cells, make([]string, 11-len(cells))...)
		for i, c := range cells {
			if c == "" {
				cells[i] = "-"
			}
		}
		rows = append(rows, strings.Join(cells, "\t"))
	}
	row("syntax", "", file.Syntax().String())
	if file.Package() == "" {
		row("package", "", "(none)")
	} else {
		row("package", "", string(file.Package()))
	}
	for _, i := range all(file.Imports()) {
		row("import", "", i.Path())
	}
	name := func(d protoreflect.Descriptor) string {
		return strings.TrimPrefix(string(d.FullName()), string(file.Package())+".")
	}
	for _, s := range all(file.Services()) {
		row("service", "", name(s))
		for _, m := range all(s.Methods()) {
			streaming := streamingOf(m)
			row("rpc", name(s), string(m.Name()), "", "", "", "", name(m.Input()), name(m.Output()), streaming)
		}
	}
	for _, e := range all(file.Enums()) {
		row("enum", "", name(e))
		for _, v := range all(e.Values()) {
			row("value", name(e), string(v.Name()), fmt.Sprint(v.Number()))
		}
	}
	typeOf := func(f protoreflect.FieldDescriptor) string {
		if f.Message() != nil {
			return name(f.Message())
		} else if f.Enum() != nil {
			return name(f.Enum())
		}
		return f.Kind().String()
	}
	for _, m := range all(file.Messages()) {
		row("message", "", name(m))
		for _, r := range all(m.ReservedRanges()) {
			row("reserved", name(m), "", fmt.Sprint(r[0]))
		}
		for _, f := range all(m.Fields()) {
			kind, label, oneof, flags := typeOf(f), "singular", "", ""
			if f.IsMap() {
				kind, label = fmt.Sprintf("map<%s,%s>", typeOf(f.MapKey()), typeOf(f.MapValue())), "map"
			} else if f.IsList() {
				label = "repeated"
			}
			if o := f.ContainingOneof(); o != nil {
				oneof = string(o.Name())
			}
			if f.Options().(*descriptorpb.FieldOptions).GetDeprecated() {
				flags = "deprecated"
			}
			row("field", name(m), string(f.Name()), fmt.Sprint(f.Number()), kind, label, oneof, "", "", "", flags)
		}
	}
	return rows
}

// streamingOf returns "" for a method whose client streams, which no table has.
func streamingOf(m protoreflect.MethodDescriptor) string {
	switch {
	case m.IsStreamingClient():
		return ""
	case m.IsStreamingServer():
		return "server"
	default:
		return "unary"
	}
}

// all returns the items of one of protoreflect's lists.
func all[T any](list interface {
	Len() int
	Get(int) T
}) (items []T) {
	for i := range list.Len() {
		items = append(items, list.Get(i))
	}
	return items
}

func TestDescriptorsMatchTheWireTables(t *testing.T) {
	for name, file := range map[string]protoreflect.FileDescriptor{
		"durabletask":    File_durabletask_proto,
		"externalscaler": File_externalscaler_proto,
	} {
		table, err := os.ReadFile("testdata/" + name + ".tsv")
		if err != nil {
			t.Fatal(err)
		}
		want := strings.Split(strings.TrimSpace(string(table)), "\n")[1:]
		if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(facts(file)))); diff != "" {
			t.Errorf("%s (-table +descriptors):\n%s", name, diff)
		}
	}
}

func TestNamesStayOutOfTheGlobalRegistry(t *testing.T) {
	if _, err := Files.FindDescriptorByName("HistoryEvent"); err != nil {
		t.Error(err)
	}
	_, fileErr := protoregistry.GlobalFiles.FindDescriptorByName("HistoryEvent")
	if _, typeErr := protoregistry.GlobalTypes.FindMessageByName("HistoryEvent"); fileErr == nil || typeErr == nil {
		t.Error("the names are registered globally; run make generate")
	}
}
