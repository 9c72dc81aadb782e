package eventfile

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
)

// wrongKinds tell from its first line a file in which no line would be an event.
var wrongKinds = []struct {
	start *regexp.Regexp
	cause string
}{
	{regexp.MustCompile(`^\[\s*(\{|$)`), "the file is one JSON array, not JSON Lines; jq -c '.[]' puts each event on a line"},
	{regexp.MustCompile(`^\{$`), "the file is pretty-printed JSON, not JSON Lines; jq -c . puts each event on a line"},
	{regexp.MustCompile(`^\{.*\}\s*\r\s*\{`), "lines end in a bare carriage return; save the file with LF or CRLF"},
	{regexp.MustCompile(`^\x00?\{\x00`), "the file looks like UTF-16 with no byte-order mark; save it as UTF-8"},
}

var kcatLine = regexp.MustCompile(`^\{"topic":"[^"]*","partition":\d+,"offset":\d+,("tstype"|"broker"):`)

func checkFirstLine(line []byte, format Format) error {
	line = line[:min(len(line), bufferSize)]
	for _, kind := range wrongKinds {
		if kind.start.Match(line) {
			return errors.New(kind.cause)
		}
	}
	if format == Plain && kcatLine.Match(line) {
		return errors.New("the lines are whole records from kcat -J; read them with --envelope")
	}
	return nil
}

// readPlain leaves the key nil if the line is not JSON or has no usable key.
func readPlain(record *stream.Record, line []byte) {
	record.Value = bytes.Clone(line)
	body := decode.View(line)
	if !decode.ValidJSON(body) {
		return
	}
	if raw := gjson.Get(body, "key").Raw; raw != "" {
		if key, err := decode.Text(raw); err == nil {
			record.Key = []byte(key)
		}
	}
}

// readEnvelope does not use encoding/json, which would replace the bytes that
// kcat prints for a binary key, header or value.
func readEnvelope(record *stream.Record, line string) error {
	if line[0] != '{' || !decode.ValidJSON(line) {
		return errors.New("the line is not a JSON object, as kcat -J prints")
	}
	hasPayload := false
	for name, raw := range gjson.Parse(line).AllRaw() {
		if err := setMember(record, name, raw); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		hasPayload = hasPayload || name == "payload"
	}
	if !hasPayload {
		return errors.New(`the line has no "payload", so it is not a record from kcat -J; read plain events without --envelope`)
	}
	return nil
}

func setMember(record *stream.Record, name, raw string) (err error) {
	var number int64
	switch name {
	case "key":
		record.Key = content(raw)
	case "payload":
		record.Value = content(raw)
	case "headers":
		record.Headers, err = headers(raw)
	case "topic":
		record.Partition.Topic = string(content(raw))
	case "partition":
		number, err = position(raw, 31)
		record.Partition.Index = int32(number)
	case "offset":
		number, err = position(raw, 63)
		record.Offset = stream.Offset(number)
	case "ts":
		if raw != "-1" && raw != "null" {
			number, err = position(raw, 63)
			record.Time = time.UnixMilli(number)
		}
	case "key_error", "payload_error":
		// kcat prints null for what it failed to read: that is no tombstone.
		err = fmt.Errorf("kcat could not read the record: %.200q", content(raw))
	}
	return err
}

func position(raw string, bits int) (int64, error) {
	n, err := strconv.ParseUint(raw, 10, bits)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number from 0 to 2^%d-1", raw, bits)
	}
	return int64(n), nil
}

// content returns a copy of a string's bytes, or of any other value's JSON,
// which is how kcat prints Avro. It returns nil for null alone.
func content(raw string) []byte {
	switch {
	case raw == "null":
		return nil
	case raw[0] == '"':
		raw = gjson.Parse(raw).Str
	}
	return append([]byte{}, raw...)
}

var errHeaders = errors.New("want a flat list of names, each followed by its value")

// headers reads [name, value, name, value], or {name: [value, value]}.
func headers(raw string) ([]stream.Header, error) {
	var list []stream.Header
	if raw[0] == '{' {
		for name, values := range gjson.Parse(raw).AllRaw() {
			if values[0] != '[' {
				values = "[" + values + "]"
			}
			for value := range gjson.Parse(values).ValuesRaw() {
				list = append(list, stream.Header{Name: strings.Clone(name), Value: content(value)})
			}
		}
		return list, nil
	}
	if raw == "null" {
		return nil, nil
	}
	wantValue := false
	for item := range gjson.Parse(raw).ValuesRaw() {
		switch {
		case wantValue:
			list[len(list)-1].Value = content(item)
		case item[0] == '"':
			list = append(list, stream.Header{Name: strings.Clone(gjson.Parse(item).Str)})
		default:
			return nil, errHeaders
		}
		wantValue = !wantValue
	}
	if wantValue {
		return nil, errHeaders
	}
	return list, nil
}
