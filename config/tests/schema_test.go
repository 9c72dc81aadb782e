package config_test

import (
	"os"
	"regexp"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

func schema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	s, err := jsonschema.NewCompiler().Compile("../inorder.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func documented(t *testing.T) (files []string) {
	t.Helper()
	for _, page := range []string{"../../docs/configuration.md", "../../docs/envelopes.md", "../../docs/registry.md"} {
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
