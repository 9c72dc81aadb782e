package decode

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/inorder/inorder/internal/decode/place"
)

// convert takes a step that starts from one value.
func convert(op place.Op, from slot) (slot, error) {
	switch op {
	case place.Parse:
		return parse(from.value)
	case place.Unwrap:
		return unwrap(from)
	}
	text, err := from.text()
	if err != nil {
		return slot{}, err
	}
	switch op {
	case place.Int32BE:
		text, err = bigEndian(text, 4)
	case place.Int64BE:
		text, err = bigEndian(text, 8)
	case place.Lower:
		text, err = lower(text)
	case place.Seconds:
		text, err = nanoseconds(text)
	}
	return textSlot(text), err
}

// parse passes text that is not JSON unchanged. A frame is not text.
func parse(value string) (slot, error) {
	switch unmarked := strings.TrimPrefix(value, byteOrderMark); {
	case ValidJSON(unmarked):
		return jsonSlot(strings.TrimSpace(unmarked)), nil
	case startsFramed(value):
		return slot{}, notJSON(value)
	}
	return textSlot(value), nil
}

func unwrap(from slot) (slot, error) {
	if !from.json || from.value[0] != '"' {
		return from, nil
	}
	result, err := parse(gjson.Parse(from.value).Str)
	if err == nil && !result.json {
		result.value, err = Text(from.value)
	}
	return result, err
}

func bigEndian(b string, size int) (string, error) {
	switch {
	case len(b) != size:
		return "", fmt.Errorf("int%dbe needs %d bytes, and there are %d", 8*size, size, len(b))
	case size == 4:
		return strconv.Itoa(int(int32(binary.BigEndian.Uint32([]byte(b))))), nil
	}
	return strconv.FormatInt(int64(binary.BigEndian.Uint64([]byte(b))), 10), nil
}

// lower refuses bytes that it would replace, which would make different keys equal.
func lower(text string) (string, error) {
	if !utf8.ValidString(text) {
		return "", fmt.Errorf("%.40q is not UTF-8, so it has no lower case", text)
	}
	return strings.ToLower(text), nil
}
