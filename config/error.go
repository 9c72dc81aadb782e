package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Error is a fault in a configuration. It never holds a password.
type Error struct {
	// File and Line are zero for machines declared in Go.
	File string
	Line int
	// Path leads to the setting at fault, as in "machines[0].sequence.mode".
	// It is empty if the fault is in the file as a whole.
	Path string
	Err  error
}

func (e *Error) Error() string {
	text := e.Err.Error()
	if e.Path != "" {
		text = e.Path + ": " + text
	}
	if e.Line == 0 {
		return text
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, text)
}

func (e *Error) Unwrap() error { return e.Err }

func faultf(path, format string, args ...any) *Error {
	return &Error{Path: path, Err: fmt.Errorf(format, args...)}
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func index(path string, i int) string { return fmt.Sprintf("%s[%d]", path, i) }

// nearest returns the choice that word is a likely misspelling of, or "".
func nearest(word string, choices []string) string {
	best, bestDistance := "", 3
	if len(word) > 64 {
		return ""
	}
	for _, choice := range choices {
		d := levenshtein.ComputeDistance(strings.ToLower(word), choice)
		if d < bestDistance && d < len(choice) {
			best, bestDistance = choice, d
		}
	}
	return best
}
