package config

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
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
		if err := m.checkPlace(field, expr); err != nil {
			return &Error{Path: index(join("fields", field), i), Err: err}
		}
	}
	return nil
}

func (m Machine) checkPlace(field, expr string) error {
	parts, err := place.Parts(expr)
	if err != nil {
		return err
	}
	all, dense := place.IsAll(expr), field == "seq" && m.Sequence.Mode == sequence.Dense
	text := slices.ContainsFunc(parts, func(p place.Place) bool { return p.Last() == place.Text })
	switch {
	case all && (field == "type" || field == "payload"):
		return errors.New("all is for key, id, source and seq only")
	case text && field != "seq":
		return errors.New("| text says how a seq compares, and is for no other field")
	case dense && all:
		return errors.New("a position of several parts has no next number, so it needs sequence mode increasing")
	case dense && text:
		return errors.New("text has no next number, so it needs sequence mode increasing")
	case dense && parts[0].Last() == place.Seconds:
		return errors.New("seconds are a time, which needs sequence mode increasing")
	}
	return nil
}
