package config

import (
	"reflect"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/inorder/inorder/statemachine"
)

// transition is a [statemachine.Transition] as a file has it, with all its
// targets in one list.
type transition struct {
	Event string        `yaml:"event"`
	From  []string      `yaml:"from"`
	To    []string      `yaml:"to"`
	After time.Duration `yaml:"after"`
}

func (b *binder) bindTransition(n *yaml.Node, v reflect.Value, path string) *Error {
	var written transition
	if fault := b.bindStruct(n, reflect.ValueOf(&written).Elem(), path, map[string]bool{}, 0); fault != nil {
		return fault
	}
	if _, named := b.lines[join(path, "after")]; named && written.After == 0 && len(b.unset) == 0 {
		// Taken for absent, it would be a deadline that never comes.
		return faultf(join(path, "after"), "missing: write a duration, such as 15m or 30d")
	}
	t := statemachine.Transition{Event: written.Event, From: written.From, After: written.After}
	if len(written.To) > 0 {
		t.To, t.Or = written.To[0], append(t.Or, written.To[1:]...)
	}
	v.Set(reflect.ValueOf(t))
	return nil
}
