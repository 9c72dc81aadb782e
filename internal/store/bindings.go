package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/inorder/inorder/sequence"
)

// Binding is what all consumers of a machine must agree on, lest one make the
// others' events look like duplicates.
type Binding struct {
	Group, Mode, KeyFields string
	// Sources and Positions are empty for a machine with no sources, and with plain numbers.
	Sources, Positions string
	Handled            bool
}

// ByDecoder is the KeyFields of a machine that has a consumer.Decoder.
const ByDecoder = "a Go decoder"

// The column key_fields holds the sources and positions too, each in brackets after the key.
const sourcesMark, positionsMark = " (with sources from ", " (with positions of "

func (b Binding) fields() string {
	text := b.KeyFields
	if b.Sources != "" {
		text += sourcesMark + b.Sources + ")"
	}
	if b.Positions != "" {
		text += positionsMark + b.Positions + ")"
	}
	return text
}

func (b *Binding) setFields(text string) {
	text, positions, _ := strings.Cut(text, positionsMark)
	key, sources, _ := strings.Cut(text, sourcesMark)
	b.KeyFields, b.Sources, b.Positions = key, strings.TrimSuffix(sources, ")"), strings.TrimSuffix(positions, ")")
}

// ErrBound reports a process whose Binding differs from the stored one.
var ErrBound = errors.New("the store knows this machine differently")

// Hooks says which of those that others must know about a consumer has.
type Hooks struct{ OnUnseen, OnRebuild, OnForget bool }

const insertBinding = `INSERT INTO inorder_bindings (machine, group_name, mode, key_fields, handled, looks_up)
	VALUES ($1, '', '', '', 0, 0) ON CONFLICT (machine) DO /*pg: NOTHING */ /*sqlite: NOTHING */ /*mysql: UPDATE SET mode = mode */`

// Bind checks b against what the store remembers, and remembers it unless it has no group. The hooks
// count only if no group consumes the machine yet: a process may still fail to start.
func Bind(ctx context.Context, d Driver, machine string, topics []string, b Binding, has Hooks) error {
	return d.InTx(ctx, func(c Conn) error {
		if _, err := c.Exec(ctx, insertBinding, machine); err != nil {
			return err
		}
		old, err := readBinding(ctx, c, machine, " /*pg: FOR UPDATE */")
		if err = cmp.Or(err, b.refusal(machine, old)); err != nil {
			return err
		}
		switch era, err := ReadEra(ctx, c, machine); {
		case err != nil:
			return err
		case era.Stage.Gone():
			return wasDropped(machine)
		case b.Group == "" && era.Stage != Live:
			return fmt.Errorf("machine %q: %w", machine, ErrRebuilding)
		case b.Group == "" && old.Group != "":
			return nil
		}
		if err := inherit(ctx, c, machine, b.Group, topics); err != nil {
			return err
		}
		_, err = c.Exec(ctx, "UPDATE inorder_bindings SET group_name = $2, mode = $3, key_fields = $4, handled = $5"+ofMachine,
			machine, b.Group, b.Mode, b.fields(), Flag(b.Handled))
		if err != nil || old.Group != "" {
			return err
		}
		return TellHooks(ctx, c, machine, has)
	})
}

func wasDropped(machine string) error {
	return fmt.Errorf("machine %q: %w: it was dropped. Take it out of the config; or, to have it read its topics afresh, "+
		"let `inorder drop` finish and run `inorder migrate --rebind --machine %q`", machine, ErrBound, machine)
}

// TellHooks remembers those of a process that its group has accepted. It takes no lock unless they are news.
func TellHooks(ctx context.Context, c Conn, machine string, has Hooks) error {
	const differ = ofMachine + "AND (looks_up <> $2 OR clears <> $3 OR erases <> $4) AND stage NOT IN ($5, $6)"
	args := []any{machine, Flag(has.OnUnseen), Flag(has.OnRebuild), Flag(has.OnForget), string(Dropping), string(Dropped)}
	news, err := QueryRow(ctx, c, "SELECT 1 FROM inorder_bindings"+differ, args, new(int64))
	if news {
		_, err = c.Exec(ctx, "UPDATE inorder_bindings SET looks_up = $2, clears = $3, erases = $4"+differ, args...)
	}
	return err
}

// Bound returns what a machine's latest consumer, if any, told the store: its mode,
// and whether it has an OnUnseen hook.
func Bound(ctx context.Context, c Conn, machine string) (mode sequence.Mode, looksUp bool, err error) {
	var flag int64
	_, err = QueryRow(ctx, c, "SELECT mode, looks_up FROM inorder_bindings WHERE machine = $1", []any{machine}, (*string)(&mode), &flag)
	return mode, flag != 0, err
}

// CheckBinding is the check of Bind alone.
func CheckBinding(ctx context.Context, c Conn, machine string, b Binding) error {
	old, err := readBinding(ctx, c, machine, "")
	return cmp.Or(err, b.refusal(machine, old))
}

// CheckDeclared is the checks of Bind for what a file declares. That does not say whether a consumer
// has handlers or a decoder, so it is taken to have what the last one had.
func CheckDeclared(ctx context.Context, c Conn, machine string, b Binding) error {
	if era, err := ReadEra(ctx, c, machine); err != nil {
		return err
	} else if era.Stage.Gone() {
		return wasDropped(machine)
	}
	old, err := readBinding(ctx, c, machine, "")
	if b.Handled = old.Handled; old.KeyFields == ByDecoder {
		b.KeyFields, b.Positions = ByDecoder, ""
	}
	return cmp.Or(err, b.refusal(machine, old))
}

func readBinding(ctx context.Context, c Conn, machine, locking string) (old Binding, err error) {
	var fields string
	var handled, started, filled int64
	_, err = QueryRow(ctx, c, `SELECT group_name, mode, key_fields, handled,
			(SELECT count(*) FROM inorder_progress c WHERE c.group_name = m.group_name),
			(SELECT count(*) FROM (SELECT 1 FROM inorder_entities LIMIT 1) AS one)
		FROM inorder_bindings m WHERE machine = $1`+locking, []any{machine},
		&old.Group, &old.Mode, &fields, &handled, &started, &filled)
	old.setFields(fields)
	old.Handled = handled != 0
	// A consumer that never reached its broker, as one with a mistake in its
	// settings, has no claim on the machine.
	if started == 0 {
		if old.Group = ""; filled == 0 {
			old.Mode = ""
		}
	}
	return old, err
}

func (b Binding) refusal(machine string, old Binding) error {
	if difference := b.differs(old); difference != "" {
		return fmt.Errorf("machine %q: %w: %s. To change that on purpose, stop its consumers and run "+
			"`inorder migrate --rebind --machine %q`", machine, ErrBound, difference, machine)
	}
	return nil
}

func (b Binding) differs(old Binding) string {
	const startsAgain = "after a rebind old events would count as new and numbering would start again"
	b.setFields(b.fields()) // split as the stored one was, should a place's name hold a mark
	switch {
	case old.Mode == "":
		return ""
	case b.Mode != old.Mode:
		return fmt.Sprintf("its sequence mode is %s, not %s, so stored numbers would be misread", old.Mode, b.Mode)
	case b.KeyFields != old.KeyFields:
		return fmt.Sprintf("its key is read from %s, not %s, so entities would be split", old.KeyFields, b.KeyFields)
	case b.Sources != old.Sources:
		return fmt.Sprintf("its source is read from %s, not %s, so %s", cmp.Or(old.Sources, "nowhere"), cmp.Or(b.Sources, "nowhere"), startsAgain)
	case b.Positions != old.Positions:
		return fmt.Sprintf("its seq is read as %s, not %s, so %s, or new events would be stale",
			cmp.Or(old.Positions, "number"), cmp.Or(b.Positions, "number"), startsAgain)
	case old.Group == "":
		return ""
	case b.Group != "" && b.Group != old.Group:
		return fmt.Sprintf("group %q consumes it, so group %q would see only duplicates", old.Group, b.Group)
	case old.Handled && !b.Handled:
		return "handlers feed it and this process has none, so events would be consumed without them"
	case b.Handled && !old.Handled:
		return "it was consumed without handlers, so these would miss the events consumed so far"
	}
	return ""
}

// Unbind makes the store accept, and remember, the next consumer of a machine.
func Unbind(ctx context.Context, c Conn, machine string) error {
	_, err := c.Exec(ctx, "UPDATE inorder_bindings SET group_name = '', mode = '', stage = CASE stage WHEN $2 THEN '' ELSE stage END WHERE machine = $1",
		machine, string(Dropped))
	return err
}
