package decode

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// MaxDepth is the deepest nesting that encoding/json accepts.
const MaxDepth = 10000

const byteOrderMark = "\ufeff"

// View returns b as a string without copying. b must not change while the
// string, or any part of it, is in use.
func View(b []byte) string {
	return unsafe.String(unsafe.SliceData(b), len(b))
}

// ValidJSON reports whether s is one JSON value. Bytes in strings need not be
// UTF-8.
func ValidJSON(s string) bool {
	// gjson recurses with no limit, and enough brackets overflow the stack.
	if len(s) > MaxDepth && strings.Count(s, "[")+strings.Count(s, "{") > MaxDepth {
		return json.Valid([]byte(s))
	}
	return gjson.Valid(s)
}

func notJSON(s string) error {
	return errors.New("not valid JSON: " + whyNotJSON(strings.TrimPrefix(s, byteOrderMark)))
}

func whyNotJSON(s string) string {
	switch {
	case s == "":
		return "it is empty"
	case startsFramed(s):
		return "it starts with a zero byte and an id, as under a schema registry; set format: registry on the machine"
	}
	err := json.Unmarshal([]byte(s), new(struct{}))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Sprintf("%v, at byte %d", syntax, syntax.Offset)
	}
	return "it does not parse"
}

// Text returns the content of a JSON string, or a JSON number as it is written.
// raw is one JSON value, and the result may be part of it.
func Text(raw string) (string, error) {
	switch first := raw[0]; {
	case first == '-' || '0' <= first && first <= '9':
		return raw, nil
	case first != '"':
		return "", fmt.Errorf("want a string or a number, not %.40q", raw)
	case strings.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1], nil
	}
	text := gjson.Parse(raw).Str
	if lostCharacters(raw, text) {
		return "", fmt.Errorf("%.40q holds half of a surrogate pair", raw)
	}
	return text, nil
}

// lostCharacters reports whether unescaping raw put U+FFFD in the place of
// something else, which would make different keys equal.
func lostCharacters(raw, text string) bool {
	n := strings.Count(text, "\ufffd")
	return n > 0 && n > strings.Count(raw, "\ufffd")+strings.Count(strings.ToLower(raw), `\ufffd`)
}
