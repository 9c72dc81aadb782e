package pbjson

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/inorder/inorder/internal/decode"
)

const (
	// maxDepth is the limit of Protobuf's own parsers for C++ and Java.
	maxDepth = 100
	// maxWeight is some 200,000 small messages, or 2.7 MB of packed numbers.
	maxWeight = 4 * decode.MaxRecord
	// About what the library allocates for a message, and for a value.
	messageWeight = 256
	valueWeight   = 24

	anyName = "google.protobuf.Any"
)

var (
	errTooDeep  = fmt.Errorf("its messages are nested past the limit of %d levels", maxDepth)
	errTooHeavy = fmt.Errorf("it would take more than %d MiB to read", maxWeight>>20)
)

// scale estimates the memory that a message will take, before any is spent. Two
// bytes can be a whole message, and the library sets no limit on their number,
// or on an Any inside an Any.
type scale struct {
	types  *dynamicpb.Types
	weight int
	hasAny bool
}

// unmarshal reads a message if it, and all that is packed in it, is within the limits.
func (s *scale) unmarshal(descriptor protoreflect.MessageDescriptor, data []byte, depth int) (*dynamicpb.Message, error) {
	if err := s.weigh(descriptor, data, depth); err != nil {
		return nil, err
	}
	message := dynamicpb.NewMessage(descriptor)
	if err := (proto.UnmarshalOptions{Resolver: s.types}).Unmarshal(data, message); err != nil {
		return nil, fmt.Errorf("not a %s: %w", descriptor.FullName(), err)
	}
	if !s.hasAny {
		return message, nil
	}
	leavePacked := protorange.Options{Resolver: new(protoregistry.Types)}
	return message, leavePacked.Range(message, func(at protopath.Values) error {
		m, ok := at.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok || m.Descriptor().FullName() != anyName {
			return nil
		}
		fields := m.Descriptor().Fields()
		inner, err := s.types.FindMessageByURL(m.Get(fields.ByName("type_url")).String())
		if err != nil {
			return nil // protojson will say so
		}
		_, err = s.unmarshal(inner.Descriptor(), m.Get(fields.ByName("value")).Bytes(), depth+at.Len())
		return err
	}, nil)
}

// weigh leaves data that does not parse for the library to describe.
func (s *scale) weigh(message protoreflect.MessageDescriptor, data []byte, depth int) error {
	if depth >= maxDepth {
		return errTooDeep
	}
	s.weight += messageWeight + valueWeight*message.Fields().Len()
	s.hasAny = s.hasAny || message.FullName() == anyName
	for len(data) > 0 && s.weight <= maxWeight {
		number, wireType, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil
		}
		_, _, tagSize := protowire.ConsumeTag(data)
		content := data[tagSize:size]
		if data = data[size:]; wireType == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(content)
		}
		if err := s.weighField(s.field(message, number), content, depth); err != nil {
			return err
		}
	}
	if s.weight > maxWeight {
		return errTooHeavy
	}
	return nil
}

func (s *scale) weighField(field protoreflect.FieldDescriptor, content []byte, depth int) error {
	switch {
	case field == nil:
		s.weight += len(content)
	case field.Message() != nil:
		return s.weigh(field.Message(), content, depth+1)
	case field.Kind() == protoreflect.StringKind || field.Kind() == protoreflect.BytesKind:
		s.weight += valueWeight + len(content)
	default: // each byte of a packed list may be a value
		s.weight += valueWeight * len(content)
	}
	return nil
}

// field returns nil if the schema does not know the number.
func (s *scale) field(message protoreflect.MessageDescriptor, number protowire.Number) protoreflect.FieldDescriptor {
	if message.ExtensionRanges().Has(number) {
		if extension, err := s.types.FindExtensionByNumber(message.FullName(), number); err == nil {
			return extension.TypeDescriptor()
		}
	}
	return message.Fields().ByNumber(number)
}
