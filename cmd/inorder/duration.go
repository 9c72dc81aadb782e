package main

import (
	"time"

	timespan "github.com/inorder/inorder/internal/duration"
)

// duration is a flag's length of time, which may start with days.
type duration time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := timespan.Parse(string(text))
	if err == nil {
		*d = duration(parsed)
	}
	return err
}
