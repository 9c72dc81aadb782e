package decode

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/inorder/inorder/internal/decode/place"
	"github.com/inorder/inorder/sequence"
)

// MaxPosition is the most bytes of a text, or digits of a number, in a position.
const MaxPosition = 64

// A wide position is its parts one after another, each of them either
//
//	'n', the count of its digits as a byte, and the digits with no leading zero
//	't', its bytes with 0xff after each zero byte, and a zero byte
//
// Two positions then compare bytewise as their parts do in order, with a number
// before a text. Stored positions and fingerprints depend on this form.
const (
	numberTag = 'n'
	textTag   = 't'
)

// position reads a seq. It is a number if it can be, and otherwise wide.
func (w *walk) position(f *field, mode sequence.Mode) (_ sequence.Number, wide string, _ error) {
	text, which, err := w.findText(f)
	if err != nil {
		return sequence.None, "", err
	}
	c := &f.choices[which]
	if !c.all && w.tree[c.nodes[0]].Op != place.Text {
		text = withoutZeroFraction(text)
		number, err := Number(text, mode)
		switch {
		case err == nil:
			return number, "", nil
		case mode != sequence.Increasing && !allDigits(text):
			return sequence.None, "", f.fault(which, err)
		}
	}
	if mode != sequence.Increasing {
		return sequence.None, "", f.fault(which, fmt.Errorf("%.40q is not %s, so it needs sequence mode increasing", text, numberRange))
	}
	if wide, err = w.wide(c.nodes); err != nil {
		return sequence.None, "", f.fault(which, err)
	}
	return sequence.None, wide, nil
}

// wide takes each part's kind from its place. Were it taken from the value, the
// hex 0030 would be a number, and come before the text 002f.
func (w *walk) wide(nodes []int) (string, error) {
	var room [128]byte
	b := room[:0]
	for _, at := range nodes {
		s, err := w.step(at)
		if err != nil {
			return "", err
		}
		text, err := s.text()
		if err != nil {
			return "", err
		}
		if w.tree[at].Op == place.Text {
			b, err = appendText(b, text)
		} else {
			b, err = appendNumber(b, withoutZeroFraction(text))
		}
		if err != nil {
			return "", err
		}
	}
	return string(b), nil
}

func appendNumber(b []byte, text string) ([]byte, error) {
	if !allDigits(text) {
		if _, err := parseTime(text); err != nil {
			return nil, fmt.Errorf("%.40q is neither a whole number of up to %d digits, with no sign, nor an RFC 3339 time with an offset%s",
				text, MaxPosition, advice(text))
		}
		nanos, err := Number(text, sequence.Increasing)
		if err != nil {
			return nil, err
		}
		text = strconv.FormatInt(int64(nanos), 10)
	}
	digits := strings.TrimLeft(text, "0")
	if len(digits) > MaxPosition {
		return nil, fmt.Errorf("it has %d digits, and the limit is %d", len(digits), MaxPosition)
	}
	return append(append(b, numberTag, byte(len(digits))), digits...), nil
}

var (
	likeSeconds = regexp.MustCompile(`^\d{9,10}\.\d{1,9}$`)
	// Numbers and times in other spellings would be out of order as text.
	likeNumberOrTime = regexp.MustCompile(`^[^a-zA-Z]*$|^[-+]?[\d.]+[eE][-+]?\d+$|\d:\d\d`)
)

// advice names the filter that would read a position that is no number, if one would.
func advice(text string) string {
	switch {
	case likeSeconds.MatchString(text):
		return "; if it is seconds since 1970, add | seconds to its place"
	case len(text) > MaxPosition || likeNumberOrTime.MatchString(text):
		return ""
	}
	return "; if such values sort bytewise, add | text to its place"
}

func appendText(b []byte, text string) ([]byte, error) {
	if err := checkRequired(text, MaxPosition); err != nil {
		return nil, err
	}
	return append(append(append(b, textTag), strings.ReplaceAll(text, "\x00", "\x00\xff")...), 0), nil
}

func allDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// PositionMapping names the forms that a seq takes, which do not compare with one
// another. It is empty if the only one is a number, wherever that is read from.
func (d *Decoder) PositionMapping() string {
	var forms []string
	for _, c := range d.seq.choices {
		var parts []string
		for _, at := range c.nodes {
			kind := "number"
			if d.tree[at].Op == place.Text {
				kind = "text"
			}
			parts = append(parts, kind)
		}
		if c.all {
			parts = []string{place.All(parts...)}
		}
		forms = append(forms, parts...)
	}
	slices.Sort(forms)
	if mapping := strings.Join(slices.Compact(forms), " or "); d.mode == sequence.Increasing && mapping != "number" {
		return mapping
	}
	return ""
}

// TextPosition returns the [Event.Wide] that "| text" gives for a position.
func (d *Decoder) TextPosition(text string) (string, error) {
	if d.mode != sequence.Increasing {
		return "", errors.New("position: it needs sequence mode increasing")
	}
	b, err := appendText(nil, text)
	if err != nil {
		return "", fmt.Errorf("position: %w", err)
	}
	return string(b), nil
}
