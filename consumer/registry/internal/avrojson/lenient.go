package avrojson

import (
	"encoding/json"
	"strings"

	"github.com/twmb/avro"
)

// lenient takes out of a schema what the library might refuse, though a registry
// accepts it and the data does not depend on it.
func lenient(schema string) string {
	var root any
	d := json.NewDecoder(strings.NewReader(schema))
	if d.UseNumber(); !json.Valid([]byte(schema)) || d.Decode(&root) != nil {
		return schema // the library says what is wrong
	}
	strip(root)
	return marshal(root)
}

// strip takes a type or a field, or a list of them.
func strip(part any) {
	switch part := part.(type) {
	case []any:
		for _, each := range part {
			strip(each)
		}
	case map[string]any:
		delete(part, "default")
		delete(part, "order")
		for _, inner := range []string{"type", "fields", "items", "values"} {
			strip(part[inner])
		}
		if part["logicalType"] != "decimal" || part["type"] != "bytes" && part["type"] != "fixed" {
			return
		}
		if _, err := avro.Parse(marshal(part), avro.WithLaxNames(nil)); err != nil {
			delete(part, "logicalType")
			delete(part, "precision")
			delete(part, "scale")
		}
	}
}

func marshal(decoded any) string {
	text, _ := json.Marshal(decoded) // it came from JSON
	return string(text)
}
