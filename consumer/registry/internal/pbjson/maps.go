package pbjson

import (
	"fmt"
	"slices"

	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/parser"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Serializers register a descriptor, in which a map is a list of messages with
// the option map_entry. Some registries print it that way too, and the compiler
// takes that option only from a descriptor.

// entries are the messages of a file that had the option.
type entries map[ast.Node]bool

// cutEntries takes the option out of a file.
func cutEntries(file *ast.FileNode) (entries, error) {
	found := entries{}
	return found, ast.Walk(file, &ast.SimpleVisitor{DoVisitMessageNode: func(message *ast.MessageNode) error {
		message.Decls = slices.DeleteFunc(message.Decls, func(element ast.MessageElement) bool {
			option, ok := element.(*ast.OptionNode)
			if !ok || option.Name.Parts[0].Value() != "map_entry" {
				return false
			}
			if option.Val.Value() == ast.Identifier("true") {
				found[message] = true
			}
			return true
		})
		return nil
	}})
}

// restore puts the option into the descriptors of those messages.
func (e entries) restore(file parser.Result, messages []*descriptorpb.DescriptorProto) error {
	for _, m := range messages {
		if e[file.MessageNode(m)] {
			if !isEntry(m) {
				return fmt.Errorf("the map entry %s does not have just a key and a value", m.GetName())
			}
			m.Options = &descriptorpb.MessageOptions{MapEntry: new(true)}
		}
		if err := e.restore(file, m.GetNestedType()); err != nil {
			return err
		}
	}
	return nil
}

// isEntry checks what the libraries take for granted.
func isEntry(m *descriptorpb.DescriptorProto) bool {
	for i, field := range m.GetField() {
		if int(field.GetNumber()) != i+1 || field.GetLabel() != descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL {
			return false
		}
	}
	noKeys := []protoreflect.Kind{protoreflect.DoubleKind, protoreflect.FloatKind, protoreflect.BytesKind}
	return len(m.GetField()) == 2 && m.Field[0].GetTypeName() == "" && !slices.Contains(noKeys, protoreflect.Kind(m.Field[0].GetType()))
}

// message returns the one that an index names, or nil. Like Confluent's reader for
// Java, it counts the messages in the schema's text. An index past those comes from
// a serializer that counts the entries of maps as well.
func (s *Schema) message(among protoreflect.MessageDescriptors, index int64) protoreflect.MessageDescriptor {
	left := index
	for i := range among.Len() {
		if m := among.Get(i); s.entriesInText || !m.IsMapEntry() {
			if left == 0 {
				return m
			}
			left--
		}
	}
	if index < 0 || index >= int64(among.Len()) || among.Get(int(index)).IsMapEntry() {
		return nil
	}
	return among.Get(int(index))
}
