package pbjson

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

func field(number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
}

func nest(levels int, wrap func([]byte) []byte) (b []byte) {
	for range levels {
		b = wrap(b)
	}
	return b
}

func TestIndexesAndLimits(t *testing.T) {
	s, err := Compile(`syntax = "proto2"; import "google/protobuf/any.proto";
		message T {
			repeated T children = 1; optional google.protobuf.Any any = 2;
			repeated int32 numbers = 3 [packed = true, (unknown.option) = 1]; optional bytes blob = 4;
			message A {} message B { optional int32 n = 1 [default = 7]; }
		}`, nil)
	if err != nil {
		t.Fatal(err)
	}
	child := func(b []byte) []byte { return field(1, b) }
	// The halves of each Any come apart, and are merged by the parser.
	packed := func(b []byte) []byte { return append(field(2, field(2, b)), field(2, field(1, []byte("x/T")))...) }
	first := func(message []byte) []byte { return append([]byte{0}, message...) }
	for i, c := range []struct {
		data []byte
		want string
	}{
		{[]byte{4, 0, 2, 8, 5}, `{"n":5} <nil>`},
		{[]byte{4, 0, 4}, "name no message"},
		{[]byte{2, 1}, "name no message"},
		{[]byte{1}, "name no message"},
		{[]byte{0xfe, 0xff, 0xff, 0xff, 0x0f}, "name no message"},
		{first(nest(maxDepth-1, child)), "<nil>"},
		{first(nest(maxDepth, child)), "nested past the limit"},
		{first(nest(3, packed)), `{"@type":"x/T"`},
		{first(nest(1000, packed)), "nested past the limit"},
		{first(field(2, field(1, []byte("x/Unknown")))), "x/Unknown"},
		{first(bytes.Repeat(child(nil), 1<<20)), "more than 64 MiB"},
		{first(field(3, make([]byte, 8<<20))), "more than 64 MiB"},
		{first(field(4, make([]byte, 8<<20))), "<nil>"},
	} {
		if got, err := s.JSON(c.data); !strings.Contains(fmt.Sprintf("%s %v", got, err), c.want) {
			t.Errorf("case %d: got %.80s, %v; want %q", i, got, err, c.want)
		}
	}
}
