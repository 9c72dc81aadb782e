package config

import (
	"cmp"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/inorder/inorder/internal/decode/place"
	"github.com/inorder/inorder/sequence"
)

// isAll reports whether n is a mapping where a place belongs.
func isAll(n *yaml.Node, path string) bool {
	return n.Kind == yaml.MappingNode && strings.Contains(path, ".fields.")
}

// bindAll reads {all: [PLACE, ...]} as the text that [All] gives.
func (b *binder) bindAll(n *yaml.Node, v reflect.Value, path string) *Error {
	if strings.Contains(path, ".all[") {
		return faultf(path, "want a place, not a mapping")
	}
	var group struct {
		All []string `yaml:"all"`
	}
	unset := len(b.unset)
	if fault := b.bind(n, reflect.ValueOf(&group).Elem(), path); fault != nil || len(b.unset) > unset {
		return fault
	}
	for i, expr := range group.All {
		if _, err := place.New(expr); err != nil {
			return &Error{Path: index(join(path, "all"), i), Err: err}
		}
	}
	v.SetString(All(group.All...))
	return nil
}

func (m Machine) checkFields() *Error {
	return cmp.Or(
		m.checkPlaces("key", m.Fields.Key),
		m.checkPlaces("seq", m.Fields.Seq),
		m.checkPlaces("type", m.Fields.Type),
		m.checkPlaces("id", m.Fields.ID),
		m.checkPlaces("payload", m.Fields.Payload),
		m.checkPlaces("source", m.Fields.Source),
	)
}

func (m Machine) checkPlaces(field string, places []string) *Error {
	for i, expr := range places {
		path := index(join("fields", field), i)
		switch parts, err := place.Parts(expr); {
		case err != nil:
			return &Error{Path: path, Err: err}
		case place.IsAll(expr) && field != "key" && field != "id" && field != "source":
			return faultf(path, "all is supported for key, id and source only")
		case field == "seq" && parts[0].Last() == place.Seconds && m.Sequence.Mode == sequence.Dense:
			return faultf(path, "seconds are a time, which needs sequence mode increasing")
		}
	}
	return nil
}
