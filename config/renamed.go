package config

import (
	"fmt"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
)

// bindRenames reads a mapping of old names to new ones.
func (b *binder) bindRenames(n *yaml.Node, v reflect.Value, path string) *Error {
	if n.Kind != yaml.MappingNode {
		return faultf(path, "want a mapping of old names to new ones, not %s", shape(n))
	}
	renames := map[string]string{}
	for pair := range slices.Chunk(n.Content, 2) {
		var old, name string
		key, value := pair[0], pair[1]
		if key.Tag == "!!merge" {
			return at(key, faultf(path, "want an old name, not <<"))
		}
		if fault := b.bind(key, reflect.ValueOf(&old).Elem(), path); fault != nil {
			return at(key, fault)
		}
		entry := fmt.Sprintf("%s[%.300q]", path, old)
		if _, repeated := renames[old]; repeated && old != "" {
			return at(key, faultf(path, "duplicate key %.300q, first on line %d", old, b.lines[entry]))
		}
		b.lines[entry] = key.Line
		if fault := b.bind(value, reflect.ValueOf(&name).Elem(), entry); fault != nil {
			return fault
		}
		renames[old] = name
	}
	v.Set(reflect.ValueOf(renames))
	return nil
}
