package config

import (
	"encoding/json"
	"fmt"
	"strings"
)

const hidden = "***"

// The same fields without the methods, which would call themselves.
type (
	redactedFile File
	redactedSASL SASL
)

// Format prints f with its passwords hidden.
func (f File) Format(s fmt.State, verb rune) {
	_, _ = fmt.Fprintf(s, fmt.FormatString(s, verb), f.redacted())
}

// MarshalJSON encodes f with its passwords hidden, for structured logs.
func (f File) MarshalJSON() ([]byte, error) { return json.Marshal(f.redacted()) }

// Format prints s with its password hidden.
func (s SASL) Format(state fmt.State, verb rune) {
	_, _ = fmt.Fprintf(state, fmt.FormatString(state, verb), s.redacted())
}

// MarshalJSON encodes s with its password hidden, for structured logs.
func (s SASL) MarshalJSON() ([]byte, error) { return json.Marshal(s.redacted()) }

func (f File) redacted() redactedFile {
	f.Store = redactURL(f.Store)
	return redactedFile(f)
}

func (s SASL) redacted() redactedSASL {
	s.Password, s.ClientSecret = hidden, hidden
	s.TokenURL = redactURL(s.TokenURL)
	return redactedSASL(s)
}

// redactURL hides the user, the password and the query. It does not parse
// the URL, because a password with an unescaped / or ? parses as something else.
func redactURL(address string) string {
	if address == "" || strings.HasPrefix(address, "sqlite:") {
		return address
	}
	scheme, rest, isURL := strings.Cut(address, "://")
	rest, query, hasQuery := strings.Cut(rest, "?")
	if !isURL || strings.Contains(scheme, "=") || strings.Contains(query, "@") {
		return hidden
	}
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		rest = hidden + rest[at:]
	}
	if hasQuery {
		rest += "?" + hidden
	}
	return scheme + "://" + rest
}
