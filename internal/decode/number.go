package decode

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/inorder/inorder/sequence"
)

const numberRange = "a whole number from 0 to 2^63-1"

var (
	firstTime = time.Unix(0, 0)
	lastTime  = time.Unix(0, math.MaxInt64)
)

// timeLayouts are RFC 3339 and the ways in which Java, Postgres and Ruby write
// its offset. Each accepts a fraction of a second.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05 Z0700"}

// Number reads decimal digits or, in increasing mode, a time as nanoseconds since
// 1970. It takes no exponent: a number printed with one has often lost digits.
func Number(text string, mode sequence.Mode) (sequence.Number, error) {
	if isTime := len(text) > len(time.DateOnly) && text[4] == '-'; !isTime {
		if n, err := strconv.ParseUint(text, 10, 63); err == nil {
			return sequence.Number(n), nil
		}
	}
	t, err := parseTime(text)
	switch {
	case err != nil && mode == sequence.Increasing:
		return 0, fmt.Errorf("%.40q is neither %s nor an RFC 3339 time with an offset", text, numberRange)
	case err != nil:
		return 0, fmt.Errorf("%.40q is not %s, written in digits alone", text, numberRange)
	case mode != sequence.Increasing:
		return 0, fmt.Errorf("%.40q is a time, which needs sequence mode increasing", text)
	case t.Before(firstTime) || t.After(lastTime):
		return 0, fmt.Errorf("%.40q is not between the years 1970 and 2262", text)
	}
	return sequence.Number(t.UnixNano()), nil
}

// withoutZeroFraction turns 2.0 into 2. [Number] does not, because in a
// spreadsheet 2.000 may be two thousand.
func withoutZeroFraction(text string) string {
	if !strings.HasSuffix(text, "0") {
		return text
	}
	if whole, ok := strings.CutSuffix(strings.TrimRight(text, "0"), "."); ok {
		return whole
	}
	return text
}

func parseTime(text string) (t time.Time, err error) {
	if date := len(time.DateOnly); len(text) > date && text[date] == ' ' {
		text = text[:date] + "T" + text[date+1:]
	}
	for _, layout := range timeLayouts {
		if t, err = time.Parse(layout, strings.ToUpper(text)); err == nil {
			break
		}
	}
	return t, err
}

var decimal = regexp.MustCompile(`^(\d{1,32})(?:\.(\d{1,32}))?(?:[eE]([+-]?\d{1,2}))?$`)

// nanoseconds moves the point of decimal seconds, where a float would round.
func nanoseconds(seconds string) (string, error) {
	if m := decimal.FindStringSubmatch(seconds); m != nil {
		exponent, _ := strconv.Atoi(cmp.Or(m[3], "0")) // two digits at most
		shift := 9 + exponent - len(m[2])
		digits, exact := strings.CutSuffix("0"+m[1]+m[2]+strings.Repeat("0", max(shift, 0)), strings.Repeat("0", max(-shift, 0)))
		if n, err := strconv.ParseUint(digits, 10, 63); err == nil && exact {
			return strconv.FormatUint(n, 10), nil
		}
	}
	return "", fmt.Errorf("%.40q is not seconds between the years 1970 and 2262, with up to nine decimals", seconds)
}
