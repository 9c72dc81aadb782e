package avrojson

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/avro"
)

// maxDecimal bounds a decimal's bytes and its scale. Printing one takes more
// than linear time.
const maxDecimal = 1024

const (
	localLayout = "2006-01-02T15:04:05.999999999"
	clockLayout = "15:04:05.999999"
)

func days(n int64) time.Time  { return time.Unix(n*24*60*60, 0) }
func nanos(n int64) time.Time { return time.Unix(0, n) }

var times = map[string]struct {
	from   func(int64) time.Time
	layout string
}{
	"date":                   {days, time.DateOnly},
	"time-millis":            {time.UnixMilli, clockLayout},
	"time-micros":            {time.UnixMicro, clockLayout},
	"timestamp-millis":       {time.UnixMilli, time.RFC3339Nano},
	"timestamp-micros":       {time.UnixMicro, time.RFC3339Nano},
	"timestamp-nanos":        {nanos, time.RFC3339Nano},
	"local-timestamp-millis": {time.UnixMilli, localLayout},
	"local-timestamp-micros": {time.UnixMicro, localLayout},
	"local-timestamp-nanos":  {nanos, localLayout},
}

// logical returns how a type's integers and bytes are written. A logical type
// that is unknown, or does not fit its type, is disregarded, as Avro requires.
func logical(s *avro.SchemaNode) (number func([]byte, int64) []byte, bytes func(out, b []byte) ([]byte, error)) {
	number, bytes = appendInteger, appendBase64
	if !s.OkLogicalType() {
		return number, bytes
	}
	if t, ok := times[s.LogicalType]; ok {
		number = func(out []byte, n int64) []byte {
			return append(t.from(n).UTC().AppendFormat(append(out, '"'), t.layout), '"')
		}
	}
	switch scale := int64(s.Scale); s.LogicalType {
	case "decimal":
		bytes = func(out, b []byte) ([]byte, error) { return appendDecimal(out, b, scale) }
	case "big-decimal":
		bytes = appendBigDecimal
	case "uuid":
		bytes = appendUUID
	case "duration":
		bytes = appendDuration
	}
	return number, bytes
}

func appendInteger(out []byte, n int64) []byte { return strconv.AppendInt(out, n, 10) }

func appendBase64(out, b []byte) ([]byte, error) {
	return append(base64.StdEncoding.AppendEncode(append(out, '"'), b), '"'), nil
}

func appendUUID(out, b []byte) ([]byte, error) {
	return fmt.Appendf(out, `"%x-%x-%x-%x-%x"`, b[:4], b[4:6], b[6:8], b[8:10], b[10:]), nil
}

func appendDuration(out, b []byte) ([]byte, error) {
	d := avro.DurationFromBytes(b)
	return fmt.Appendf(out, `{"months":%d,"days":%d,"milliseconds":%d}`, d.Months, d.Days, d.Milliseconds), nil
}

func appendDecimal(out, unscaled []byte, scale int64) ([]byte, error) {
	if len(unscaled) > maxDecimal || scale > maxDecimal || scale < -maxDecimal {
		return out, fmt.Errorf("a decimal's bytes or scale are past the limit of %d", maxDecimal)
	}
	n := new(big.Int).SetBytes(unscaled)
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		out = append(out, '-')
		n.Sub(new(big.Int).Lsh(big.NewInt(1), 8*uint(len(unscaled))), n)
	}
	digits := n.String()
	switch {
	case scale < 0:
		return fmt.Appendf(out, "%se%d", digits, -scale), nil
	case scale == 0:
		return append(out, digits...), nil
	}
	digits = strings.Repeat("0", max(0, int(scale)+1-len(digits))) + digits
	point := len(digits) - int(scale)
	return append(append(append(out, digits[:point]...), '.'), digits[point:]...), nil
}

// appendBigDecimal reads bytes that hold the unscaled value and then the scale.
func appendBigDecimal(out, b []byte) ([]byte, error) {
	inner := converter{in: b}
	unscaled := inner.take(inner.long())
	scale, size := binary.Varint(inner.in)
	if size <= 0 || size != len(inner.in) {
		return out, errors.New("a big-decimal is damaged")
	}
	return appendDecimal(out, unscaled, scale)
}

// appendFloat uses an exponent only where encoding/json would, so that a whole
// number can be a sequence number.
func appendFloat(out []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(out, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(out, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(out, `"-Infinity"`...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(out, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(out, f, 'f', -1, bits)
}

// appendString escapes only what JSON requires. The fingerprint of a payload
// that is part of a record depends on that.
func appendString(out, s []byte) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	from := 0
	for i, b := range s {
		switch {
		case b == '"' || b == '\\':
			out, from = append(append(out, s[from:i]...), '\\'), i
		case b < ' ':
			out, from = append(append(out, s[from:i]...), '\\', 'u', '0', '0', hex[b>>4], hex[b&15]), i+1
		}
	}
	return append(append(out, s[from:]...), '"')
}
