// Package compile turns a declared machine into the one that the core decides by.
package compile

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/identity"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// Machine compiles a machine that is valid. Nothing is registered for it yet.
func Machine(declared config.Machine) (*entity.Machine, error) {
	d := declared.WithDefaults()
	table, err := d.Compile()
	if err != nil {
		return nil, err
	}
	// All that decides whether an entity waits, and for how long. Plain data cannot fail to marshal.
	parts := []any{d.Initial, d.Transitions, d.Final, d.Ignore, d.OnIllegal, d.Sequence.First, d.Sequence.GapTimeout}
	if len(d.Retired)+len(d.Renamed.States)+len(d.Renamed.Events) > 0 {
		parts = append(parts, d.Retired, d.Renamed)
	}
	definition, _ := json.Marshal(parts)
	digest := sha256.Sum256(definition)
	var retention []statemachine.Deadline
	if d.Retain > 0 {
		retention = []statemachine.Deadline{{Event: entity.Removal, After: d.Retain}}
	}
	return &entity.Machine{
		Name: d.Name, Table: table, Rules: sequence.Rules{Mode: d.Sequence.Mode, First: *d.Sequence.First},
		HoldIllegal: d.OnIllegal == config.Hold, Defers: d.OnIllegal == config.Defer, SkipsGaps: d.Sequence.OnGapTimeout == config.Skip,
		GapTimeout: d.Sequence.GapTimeout.Microseconds(), GapTimeoutText: d.Sequence.GapTimeout.String(), Retention: retention,
		Stamp: hex.EncodeToString(digest[:])[:entity.StampSize], Aliases: identity.Aliases,
	}, nil
}
