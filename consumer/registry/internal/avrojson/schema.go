// Package avrojson turns Avro's binary encoding into plain JSON. A library
// parses the schema. Data is converted in one pass with no values in between,
// which is several times faster, and lets the limits stop it early.
package avrojson

import (
	"fmt"
	"strings"

	"github.com/twmb/avro"
)

// Schema converts the data of one writer's schema. It is safe for concurrent use.
type Schema struct{ root *node }

type kind uint8

const (
	null kind = iota
	boolean
	integer
	float
	double
	text
	blob
	fixed
	enum
	union
	array
	mapping
	record
)

var kinds = map[string]kind{
	"null": null, "boolean": boolean, "int": integer, "long": integer, "float": float, "double": double,
	"string": text, "bytes": blob, "fixed": fixed, "enum": enum, "union": union, "array": array, "map": mapping,
	"record": record, "error": record,
}

// node is a type. Those of a recursive schema form a cycle.
type node struct {
	kind kind
	// children are a record's fields, a union's branches, or the one type of an
	// array's or map's items.
	children []*node
	// labels are the JSON before each field, or of each symbol.
	labels []string
	size   int
	// number and bytes write an integer, or a blob or fixed, as its logical type.
	number func(out []byte, n int64) []byte
	bytes  func(out, b []byte) ([]byte, error)
}

// Compile parses the last of some schemas. Each may name the types of those
// before it.
func Compile(schemas ...string) (*Schema, error) {
	var cache avro.SchemaCache
	var last *avro.Schema
	for _, schema := range schemas {
		var err error
		if last, err = cache.Parse(lenient(schema), avro.WithLaxNames(nil)); err != nil {
			return nil, err
		}
	}
	root, err := named{}.compile(last.Root(), "")
	return &Schema{root}, err
}

// named holds the types defined so far, by full name.
type named map[string]*node

func (types named) compile(s *avro.SchemaNode, namespace string) (*node, error) {
	k, builtIn := kinds[s.Type]
	if !builtIn {
		return types.find(s.Type, namespace)
	}
	n := &node{kind: k, size: s.Size}
	n.number, n.bytes = logical(s)
	if k == record || k == enum || k == fixed {
		name := fullName(s.Name, s.Namespace)
		types[name], namespace = n, name[:max(0, strings.LastIndexByte(name, '.'))]
	}
	var children []*avro.SchemaNode
	switch k {
	case enum:
		for _, symbol := range s.Symbols {
			n.labels = append(n.labels, string(appendString(nil, []byte(symbol))))
		}
	case array:
		children = append(children, s.Items)
	case mapping:
		children = append(children, s.Values)
	case union:
		for i := range s.Branches {
			children = append(children, &s.Branches[i])
		}
	case record:
		var comma []byte
		for i := range s.Fields {
			n.labels, comma = append(n.labels, string(appendString(comma, []byte(s.Fields[i].Name)))+":"), []byte(",")
			children = append(children, &s.Fields[i].Type)
		}
	}
	for _, child := range children {
		compiled, err := types.compile(child, namespace)
		if err != nil {
			return nil, err
		}
		n.children = append(n.children, compiled)
	}
	return n, nil
}

func (types named) find(name, namespace string) (*node, error) {
	for _, full := range []string{fullName(name, namespace), strings.TrimPrefix(name, ".")} {
		if n := types[full]; n != nil {
			return n, nil
		}
	}
	return nil, fmt.Errorf("the type %q is used before it is defined", name)
}

func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}
