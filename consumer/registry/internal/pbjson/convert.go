package pbjson

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
)

var errNoMessage = errors.New("its message indexes name no message of the Protobuf schema")

// JSON converts what follows a frame: the path to a message type, and a message.
func (s *Schema) JSON(data []byte) ([]byte, error) {
	descriptor, data, err := s.messageType(data)
	if err != nil {
		return nil, err
	}
	message, err := (&scale{types: s.types}).unmarshal(descriptor, data, 0)
	if err != nil {
		return nil, err
	}
	// A number of 0 and an enum's first value are not on the wire, and may be a
	// seq or a type.
	text, err := protojson.MarshalOptions{Resolver: s.types, UseProtoNames: true, EmitDefaultValues: true}.Marshal(message)
	if err != nil {
		return nil, err
	}
	// protojson varies its spaces from build to build, which would change keys
	// and fingerprints.
	compact := bytes.NewBuffer(make([]byte, 0, len(text)))
	err = json.Compact(compact, text)
	return compact.Bytes(), err
}

// messageType reads a count, and that many indexes into nested messages. No
// indexes stand for the file's first message.
func (s *Schema) messageType(data []byte) (found protoreflect.MessageDescriptor, rest []byte, err error) {
	next := func() int64 {
		n, size := binary.Varint(data)
		if size <= 0 {
			return -1
		}
		data = data[size:]
		return n
	}
	count, among := next(), s.file.Messages()
	if count == 0 && among.Len() > 0 {
		return among.Get(0), data, nil
	}
	for range count {
		if found = s.message(among, next()); found == nil {
			return nil, nil, errNoMessage
		}
		among = found.Messages()
	}
	if found == nil {
		return nil, nil, errNoMessage
	}
	return found, data, nil
}
