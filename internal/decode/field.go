package decode

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unsafe"

	"github.com/inorder/inorder/internal/decode/place"
)

// find returns the value of f's first choice that is present, and that choice's
// index. A place that cannot be read ends the search.
func (w *walk) find(f *field) (s slot, which int, err error) {
	for i := range f.choices {
		if c := &f.choices[i]; c.all {
			s, err = w.join(c.nodes)
		} else {
			s, err = w.step(c.nodes[0])
		}
		if err != nil {
			return slot{}, i, f.fault(i, err)
		}
		if s.present {
			return s, i, nil
		}
	}
	return slot{}, -1, f.absent
}

// partEscaper keeps a slash in a part from being taken for the end of it.
var partEscaper = strings.NewReplacer("%", "%25", "/", "%2F")

// join puts slashes between several places' texts, and is absent if any is.
// Stored keys and ids depend on this form.
func (w *walk) join(nodes []int) (slot, error) {
	var joined strings.Builder
	for i, at := range nodes {
		s, err := w.step(at)
		if err != nil || !s.present {
			return slot{}, err
		}
		text, err := s.text()
		if err != nil {
			return slot{}, err
		}
		if i > 0 {
			joined.WriteByte('/')
		}
		joined.WriteString(partEscaper.Replace(text))
	}
	return textSlot(joined.String()), nil
}

func (f *field) fault(which int, err error) error {
	return fmt.Errorf("%s at %q: %w", f.name, f.choices[which].expr, err)
}

// findText is find for a field that must be bytes, a JSON string or a JSON
// number. The result may be a view of the record.
func (w *walk) findText(f *field) (text string, which int, err error) {
	s, which, err := w.find(f)
	if err != nil {
		return "", which, err
	}
	if text, err = s.text(); err != nil {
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

// id is text for an event's id. Parts that are too long together give their
// digest, which tells events apart as well. Stored fingerprints depend on it.
func (w *walk) id(f *field) (string, error) {
	text, which, err := w.findText(f)
	switch {
	case err != nil || len(text) <= MaxID:
		return text, err
	case f.choices[which].all:
		return fmt.Sprintf("%x", sha256.Sum256([]byte(text))), nil
	}
	return "", f.fault(which, checkID(text))
}

// bytes returns a field that may be absent, without copying the record.
func (w *walk) bytes(f *field) ([]byte, error) {
	s, which, err := w.find(f)
	if which < 0 {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if w.tree[f.choices[which].nodes[0]].Op == place.Body {
		s.value = w.unmarked(s.value)
	}
	return within(w.record.Value, s.value), nil
}

// within returns s as a slice of body if it is a view of it, and else a copy.
func within(body []byte, s string) []byte {
	from := uintptr(unsafe.Pointer(unsafe.StringData(s))) - uintptr(unsafe.Pointer(unsafe.SliceData(body)))
	if to := from + uintptr(len(s)); from < to && to <= uintptr(len(body)) {
		return body[from:to:to]
	}
	return []byte(s)
}
