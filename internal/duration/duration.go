// Package duration reads and writes lengths of time as people do: in Go's
// form, which may start with days of 24 hours.
package duration

import (
	"fmt"
	"regexp"
	"strings"
	"time"
)

const day = 24 * time.Hour

var days = regexp.MustCompile(`^(\d{1,5}(?:\.\d+)?)d(.*)$`)

// Parse reads a length of time that is not negative, such as 90m or 1d12h.
func Parse(text string) (time.Duration, error) {
	var whole time.Duration
	rest := text
	if parts := days.FindStringSubmatch(text); parts != nil {
		hours, _ := time.ParseDuration(parts[1] + "h") // the pattern allows only what fits
		whole, rest = 24*hours, "0s"+parts[2]
	}
	part, err := time.ParseDuration(rest)
	if err != nil || part < 0 || whole+part < 0 {
		return 0, fmt.Errorf("%q is not a length of time, such as 2s, 90m, 12h or 30d", text)
	}
	return whole + part, nil
}

// Format writes d exactly, leaving out the units that are zero: 15m, 1d12h.
func Format(d time.Duration) string {
	if d < time.Minute {
		return d.String()
	}
	var b strings.Builder
	for i, unit := range [...]time.Duration{day, time.Hour, time.Minute} {
		if d >= unit {
			fmt.Fprintf(&b, "%d%c", d/unit, "dhm"[i])
			d %= unit
		}
	}
	if d > 0 {
		b.WriteString(d.String())
	}
	return b.String()
}
