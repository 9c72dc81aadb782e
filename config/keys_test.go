package config

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"testing"

	"github.com/inorder/inorder/statemachine"
)

// schemaNode is what a JSON Schema says about keys.
type schemaNode struct {
	Ref                  string                 `json:"$ref"`
	Defs                 map[string]*schemaNode `json:"$defs"`
	Items                *schemaNode
	AnyOf                []*schemaNode
	Properties           map[string]*schemaNode
	AdditionalProperties any
}

func TestSchemaHasTheLoadersKeys(t *testing.T) {
	var root schemaNode
	text, err := os.ReadFile("inorder.schema.json")
	if err := errors.Join(err, json.Unmarshal(text, &root)); err != nil {
		t.Fatal(err)
	}
	var compare func(*schemaNode, reflect.Type)
	compare = func(s *schemaNode, typ reflect.Type) {
		switch {
		case typ == reflect.TypeFor[statemachine.Transition]():
			compare(s, reflect.TypeFor[transition]())
		case typ.Kind() == reflect.Pointer:
			compare(s, typ.Elem())
		case typ.Kind() == reflect.Slice && typ.Elem().Kind() == reflect.Struct:
			compare(s.Items, typ.Elem())
		case typ.Kind() != reflect.Struct:
		case s.Ref != "":
			compare(root.Defs[path.Base(s.Ref)], typ)
		case s.AnyOf != nil:
			compare(s.AnyOf[len(s.AnyOf)-1], typ)
		default:
			keys := keysOf(typ)
			if has := slices.Sorted(maps.Keys(s.Properties)); !slices.Equal(has, slices.Sorted(slices.Values(keys))) || s.AdditionalProperties != false {
				t.Errorf("%v has the keys %v; the schema has %v, and others: %v", typ, keys, has, s.AdditionalProperties)
			}
			for i, key := range keys {
				if property := s.Properties[key]; property != nil {
					compare(property, typ.Field(i).Type)
				}
			}
		}
	}
	compare(&root, reflect.TypeFor[File]())
}
