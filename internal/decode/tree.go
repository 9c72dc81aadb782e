package decode

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode/place"
)

// tree holds every place of a machine, merged where they start alike, so that
// a body is validated once and each object in it is scanned once, however many
// places lead through it.
type tree []node

type node struct {
	place.Step
	parent  int   // -1 if the step starts from the record
	members []int // the children that are place.Member steps
}

// field is a list of places, as the nodes where they end.
type field struct {
	name   string
	exprs  []string
	nodes  []int
	absent error
}

func (t *tree) add(f *field, name string, exprs []string) error {
	*f = field{name: name, exprs: slices.Clone(exprs), absent: fmt.Errorf("no %s at %q", name, exprs)}
	for _, expr := range exprs {
		steps, err := place.New(expr)
		if err != nil {
			return fmt.Errorf("fields.%s: %w", name, err)
		}
		at := -1
		for _, step := range steps {
			at = t.child(at, step)
		}
		f.nodes = append(f.nodes, at)
	}
	return nil
}

func (t *tree) child(parent int, step place.Step) int {
	at := slices.IndexFunc(*t, func(n node) bool { return n.parent == parent && n.Step == step })
	if at >= 0 {
		return at
	}
	at = len(*t)
	*t = append(*t, node{Step: step, parent: parent})
	if step.Op == place.Member {
		(*t)[parent].members = append((*t)[parent].members, at)
	}
	return at
}

// walk is one record's way through a tree. It takes a step only when a place
// needs it, so a body that no place reaches is never parsed.
type walk struct {
	tree   tree
	record *stream.Record
	slots  []slot // by node
}

// slot is the result of a step.
type slot struct {
	value   string // may be a view of the record
	present bool
	known   bool
}

func (w *walk) step(at int) (slot, error) {
	if w.slots[at].known {
		return w.slots[at], nil
	}
	n := &w.tree[at]
	if n.parent < 0 {
		value := w.start(n.Step)
		return slot{value: View(value), present: value != nil}, nil
	}
	from, err := w.step(n.parent)
	if err != nil || !from.present {
		return slot{}, err
	}
	if n.Op == place.Member {
		w.scan(from.value, w.tree[n.parent].members)
		return w.slots[at], nil
	}
	result, err := convert(n.Op, from.value)
	if err == nil {
		w.slots[at] = result
	}
	return result, err
}

// start returns the record's key, a header or the body; nil if it is absent.
func (w *walk) start(step place.Step) []byte {
	switch {
	case step.Op == place.Body:
		return w.record.Value
	case step.Op == place.Header:
		return w.record.Header(step.Name)
	case len(w.record.Key) == 0:
		return nil // producers send both null and empty for "no key"
	}
	return w.record.Key
}

// scan fills the slots of members in one pass over a JSON value. Of a repeated
// name the last wins, as it will when a handler unmarshals the payload.
func (w *walk) scan(value string, members []int) {
	for _, at := range members {
		w.slots[at] = slot{known: true}
	}
	array := value[0] == '['
	if !array && value[0] != '{' {
		return
	}
	position := 0
	gjson.Result{Type: gjson.JSON, Raw: value}.ForEachRaw(func(name, raw string) bool {
		if array {
			name = strconv.Itoa(position)
			position++
		}
		for _, at := range members {
			if w.tree[at].Name == name {
				w.slots[at] = jsonSlot(raw)
			}
		}
		return true
	})
}

func jsonSlot(raw string) slot { return slot{value: raw, present: raw != "null", known: true} }

func convert(op place.Op, value string) (slot, error) {
	switch {
	case op == place.Int64BE && len(value) != 8:
		return slot{}, fmt.Errorf("int64be needs 8 bytes, and there are %d", len(value))
	case op == place.Int64BE:
		number := int64(binary.BigEndian.Uint64([]byte(value)))
		return slot{value: strconv.FormatInt(number, 10), present: true, known: true}, nil
	case op == place.Unwrap && value[0] != '"':
		return jsonSlot(value), nil
	case op == place.Unwrap:
		value = gjson.Parse(value).Str
	}
	if !ValidJSON(value) {
		return slot{}, errors.New("not valid JSON: " + whyNotJSON(value))
	}
	return jsonSlot(strings.TrimSpace(value)), nil
}
