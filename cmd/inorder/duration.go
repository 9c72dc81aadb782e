package main

import (
	"fmt"
	"regexp"
	"time"
)

// duration is a flag's length of time: Go's form, which may start with days.
type duration time.Duration

var days = regexp.MustCompile(`^(\d{1,5}(?:\.\d+)?)d(.*)$`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *duration) UnmarshalText(text []byte) error {
	var whole time.Duration
	rest := string(text)
	if parts := days.FindStringSubmatch(rest); parts != nil {
		hours, _ := time.ParseDuration(parts[1] + "h") // the pattern allows only what fits
		whole, rest = 24*hours, "0s"+parts[2]
	}
	part, err := time.ParseDuration(rest)
	if err != nil || part < 0 || whole+part < 0 {
		return fmt.Errorf("%q is not a length of time, such as 2s, 90m, 12h or 30d", text)
	}
	*d = duration(whole + part)
	return nil
}
