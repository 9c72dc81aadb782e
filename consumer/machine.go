package consumer

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// machine is a declared machine with everything that was registered for it.
type machine struct {
	config.Machine
	table    *statemachine.Machine
	sequence sequence.Rules
	fields   *decode.Decoder
	counters counters

	registered map[string]Handler
	onReject   RejectHook
	onGap      GapHook
	lookup     LookupHook
	decoder    Decoder

	// Set as each Run starts.
	handlers map[string]Handler // registered, inside their wrappers
	rules    int64
	entities map[string]*entity
	toLookUp queue[*entity]
	lookups  int
}

func newMachine(declared config.Machine) (m *machine, err error) {
	if len(declared.Topics) == 0 {
		return nil, errors.New("it has no topics")
	}
	m = &machine{Machine: declared.WithDefaults(), registered: map[string]Handler{}, counters: newCounters()}
	m.Topics = slices.Clone(m.Topics)
	m.sequence = sequence.Rules{Mode: m.Sequence.Mode, First: *m.Sequence.First}
	if m.table, err = m.Compile(); err != nil {
		return nil, err
	}
	m.fields, err = decode.New(m.Machine)
	return m, err
}

func (m *machine) dense() bool { return m.sequence.Mode == sequence.Dense }

func (m *machine) unnumbered() bool { return m.sequence.Mode == sequence.Arrival }

func (m *machine) binding(group string) store.Binding {
	b := store.Binding{
		Group: group, Mode: string(m.sequence.Mode), KeyFields: m.fields.KeyMapping(),
		Handled: len(m.registered) > 0 || m.onReject != nil,
	}
	if m.decoder != nil {
		b.KeyFields = "a Go decoder"
	}
	return b
}

// definition is all that decides whether the machine holds an entity, and for
// how long.
func (m *machine) definition() string {
	text, _ := json.Marshal(map[string]any{ // plain data cannot fail to marshal
		"initial": m.Initial, "transitions": m.Transitions, "ignore": m.Ignore, "on_illegal": m.OnIllegal,
		"first": m.sequence.First, "gap_timeout": m.Sequence.GapTimeout.String(), "on_unseen": m.lookup != nil,
	})
	return string(text)
}
