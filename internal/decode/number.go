package decode

import (
	"fmt"
	"math"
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

// Number reads decimal digits or, in increasing mode, an RFC 3339 time as
// nanoseconds since 1970.
func Number(text string, mode sequence.Mode) (sequence.Number, error) {
	if isTime := len(text) > len("2006-01-02") && text[4] == '-'; !isTime {
		if n, err := strconv.ParseUint(text, 10, 63); err == nil {
			return sequence.Number(n), nil
		}
	}
	t, err := time.Parse(time.RFC3339, strings.ToUpper(text))
	switch {
	case err != nil && mode == sequence.Increasing:
		return 0, fmt.Errorf("%.40q is neither %s nor an RFC 3339 time", text, numberRange)
	case err != nil:
		return 0, fmt.Errorf("%.40q is not %s, written in digits alone", text, numberRange)
	case mode != sequence.Increasing:
		return 0, fmt.Errorf("%.40q is a time, which needs sequence mode increasing", text)
	case t.Before(firstTime) || t.After(lastTime):
		return 0, fmt.Errorf("%.40q is not between the years 1970 and 2262", text)
	}
	return sequence.Number(t.UnixNano()), nil
}
