package decode

import (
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

// field is a list of choices, of which the first present wins.
type field struct {
	name    string
	choices []choice
	absent  error
}

// choice is one place, or several that are taken together.
type choice struct {
	expr  string
	nodes []int // where its places end
	all   bool
}

func (t *tree) add(f *field, name string, exprs []string) error {
	*f = field{name: name, absent: fmt.Errorf("no %s at %q", name, exprs)}
	for _, expr := range exprs {
		parts, err := place.Parts(expr)
		if err != nil {
			return fmt.Errorf("fields.%s: %w", name, err)
		}
		c := choice{expr: expr, all: place.IsAll(expr)}
		for _, steps := range parts {
			at := -1
			for _, step := range steps {
				at = t.child(at, step)
			}
			c.nodes = append(c.nodes, at)
		}
		f.choices = append(f.choices, c)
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

// readsKey reports whether a place of f reads the record's key, other than as a
// binary integer.
func (t tree) readsKey(f field) bool {
	for _, c := range f.choices {
		for _, at := range c.nodes {
			for t[at].parent >= 0 && !t[at].Op.Binary() {
				at = t[at].parent
			}
			if t[at].Op == place.Key {
				return true
			}
		}
	}
	return false
}

// walk is one record's way through a tree. It takes a step only when a place
// needs it, so a body that no place reaches is never parsed.
type walk struct {
	tree   tree
	record *stream.Record
	slots  []slot // by node
	// bodyIsJSON says that the body is known to be valid, with no space around it.
	bodyIsJSON bool
}

// slot is the result of a step.
type slot struct {
	value   string // may be a view of the record
	present bool
	known   bool
	json    bool // value is valid JSON, not bare bytes
}

func textSlot(text string) slot { return slot{value: text, present: true, known: true} }

func jsonSlot(raw string) slot {
	return slot{value: raw, present: raw != "null", known: true, json: true}
}

// text returns bare bytes, a JSON string's content or a JSON number.
func (s slot) text() (string, error) {
	if s.json {
		return Text(s.value)
	}
	return s.value, nil
}

func (w *walk) step(at int) (slot, error) {
	if w.slots[at].known {
		return w.slots[at], nil
	}
	n := &w.tree[at]
	if n.Op == place.Topic {
		topic := w.record.Partition.Topic
		return slot{value: topic, present: topic != ""}, nil
	}
	if n.parent < 0 {
		value := w.start(n.Step)
		return slot{value: View(value), present: value != nil}, nil
	}
	from, err := w.step(n.parent)
	if err != nil || !from.present {
		return slot{}, err
	}
	if n.Op == place.Member {
		if !from.json {
			return slot{}, notJSON(from.value)
		}
		w.scan(from.value, w.tree[n.parent].members)
		return w.slots[at], nil
	}
	if n.Op == place.Parse && w.bodyIsJSON && w.tree[n.parent].Op == place.Body {
		return jsonSlot(from.value), nil
	}
	result, err := convert(n.Op, from)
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

// unmarked returns the body without its byte-order mark, if a place has read it
// as JSON. The mark of any other body is part of its stored fingerprint.
func (w *walk) unmarked(body string) string {
	if rest, marked := strings.CutPrefix(body, byteOrderMark); marked {
		for at, n := range w.tree {
			if n.Op == place.Parse && w.tree[n.parent].Op == place.Body && w.slots[at].json {
				return rest
			}
		}
	}
	return body
}
