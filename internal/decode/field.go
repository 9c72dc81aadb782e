package decode

import (
	"fmt"
	"unsafe"

	"github.com/inorder/inorder/sequence"
)

// find returns the value at f's first place that is present, and that place's
// index. A place that cannot be read ends the search.
func (w *walk) find(f *field) (value string, which int, err error) {
	for i, at := range f.nodes {
		s, err := w.step(at)
		if err != nil {
			return "", i, f.fault(i, err)
		}
		if s.present {
			return s.value, i, nil
		}
	}
	return "", -1, f.absent
}

func (f *field) fault(which int, err error) error {
	return fmt.Errorf("%s at %q: %w", f.name, f.exprs[which], err)
}

// findText is find for a field that must be bytes, a JSON string or a JSON
// number. The result may be a view of the record.
func (w *walk) findText(f *field) (text string, which int, err error) {
	text, which, err = w.find(f)
	if err != nil || !w.tree[f.nodes[which]].Op.GivesJSON() {
		return text, which, err
	}
	if text, err = Text(text); err != nil {
		return "", which, f.fault(which, err)
	}
	return text, which, nil
}

func (w *walk) text(f *field, check func(string) error) (string, error) {
	text, which, err := w.findText(f)
	if err != nil {
		return "", err
	}
	if err := check(text); err != nil {
		return "", f.fault(which, err)
	}
	return text, nil
}

func (w *walk) number(f *field, mode sequence.Mode) (sequence.Number, error) {
	text, which, err := w.findText(f)
	if err != nil {
		return sequence.None, err
	}
	number, err := Number(text, mode)
	if err != nil {
		return sequence.None, f.fault(which, err)
	}
	return number, nil
}

// bytes returns a field that may be absent, without copying the record.
func (w *walk) bytes(f *field) ([]byte, error) {
	value, which, err := w.find(f)
	if which < 0 {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return within(w.record.Value, value), nil
}

// within returns s as a slice of body if it is a view of it, and else a copy.
func within(body []byte, s string) []byte {
	from := uintptr(unsafe.Pointer(unsafe.StringData(s))) - uintptr(unsafe.Pointer(unsafe.SliceData(body)))
	if to := from + uintptr(len(s)); from < to && to <= uintptr(len(body)) {
		return body[from:to:to]
	}
	return []byte(s)
}
