package config

import (
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/inorder/inorder/statemachine"
)

func schema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	s, err := jsonschema.NewCompiler().Compile("inorder.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func documented(t *testing.T) (files []string) {
	t.Helper()
	for _, page := range []string{"../docs/configuration.md", "../docs/envelopes.md", "../docs/registry.md"} {
		text, err := os.ReadFile(page)
		blocks := regexp.MustCompile("(?s)```yaml(.*?)```").FindAllSubmatch(text, -1)
		if len(blocks) == 0 {
			t.Fatalf("no configs in %s: %v", page, err)
		}
		for _, block := range blocks {
			files = append(files, string(block[1]))
		}
	}
	return files
}

func TestSchemaAgreesWithLoader(t *testing.T) {
	for _, name := range []string{"DATABASE_URL", "KAFKA_BROKERS", "STAGE"} {
		t.Setenv(name, "")
	}
	s := schema(t)
	validate := func(text string) error {
		var value any
		if err := yaml.Unmarshal([]byte(text), &value); err != nil {
			t.Fatal(err)
		}
		return s.Validate(value)
	}
	for _, text := range append(documented(t), validFiles...) {
		mustParse(t, text)
		if err := validate(text); err != nil {
			t.Errorf("%v, in:\n%s", err, text)
		}
	}
	for _, c := range badFiles {
		if !c.beyondSchema && validate(c.text) == nil {
			t.Errorf("the schema misses %q in:\n%s", c.cause, c.text)
		}
	}
}

func TestSchemaHasTheLoadersKeys(t *testing.T) {
	var compare func(*jsonschema.Schema, reflect.Type)
	compare = func(s *jsonschema.Schema, typ reflect.Type) {
		switch {
		case typ == reflect.TypeFor[statemachine.Transition]():
			compare(s, reflect.TypeFor[transition]())
		case typ.Kind() == reflect.Pointer:
			compare(s, typ.Elem())
		case typ.Kind() == reflect.Slice && typ.Elem().Kind() == reflect.Struct:
			compare(s.Items2020, typ.Elem())
		case typ.Kind() != reflect.Struct:
		case s.Ref != nil:
			compare(s.Ref, typ)
		case s.AnyOf != nil:
			compare(s.AnyOf[len(s.AnyOf)-1], typ)
		default:
			keys := keysOf(typ)
			equal(t, slices.Sorted(maps.Keys(s.Properties)), slices.Sorted(slices.Values(keys)))
			equal[any](t, s.AdditionalProperties, false)
			for i, key := range keys {
				if property := s.Properties[key]; property != nil {
					compare(property, typ.Field(i).Type)
				}
			}
		}
	}
	compare(schema(t), reflect.TypeFor[File]())
}
