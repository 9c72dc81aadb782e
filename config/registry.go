package config

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
)

// Format is how a machine's records are encoded.
type Format string

const (
	// FormatPlain reads keys and values as they are.
	FormatPlain Format = "plain"
	// FormatRegistry reads those that a schema registry's serializers have framed
	// as JSON, and any others as they are.
	FormatRegistry Format = "registry"
)

// Registry says how to reach a schema registry. Its password is hidden when it
// is printed or marshalled.
type Registry struct {
	// URL starts with http:// or https://, and holds no credentials.
	URL string `yaml:"url"`
	// Username and Password are for HTTP basic authentication, and optional.
	Username string `yaml:"username"`
	Password string `yaml:"password"`
}

// Validate returns r's first fault as an [*Error].
func (r Registry) Validate() error {
	if fault := r.check(); fault != nil {
		return fault
	}
	return nil
}

func (r Registry) check() *Error {
	switch u, err := url.Parse(r.URL); {
	case r.URL == "":
		return faultf("registry.url", "missing")
	case strings.Contains(r.URL, "@"):
		return faultf("registry.url", "give the credentials as registry.username and registry.password")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(r.URL, "?#, "):
		return faultf("registry.url", "want one http:// or https:// URL, with no query")
	case r.Username == "" && r.Password != "":
		return faultf("registry.username", "missing")
	}
	return nil
}

// checkIfSet passes a file that has no registry.
func (r Registry) checkIfSet() *Error {
	if r == (Registry{}) {
		return nil
	}
	return r.check()
}

type redactedRegistry Registry

// Format prints r with its password hidden.
func (r Registry) Format(s fmt.State, verb rune) {
	_, _ = fmt.Fprintf(s, fmt.FormatString(s, verb), r.redacted())
}

// MarshalJSON encodes r with its password hidden, for structured logs.
func (r Registry) MarshalJSON() ([]byte, error) { return json.Marshal(r.redacted()) }

func (r Registry) redacted() redactedRegistry {
	if r.URL = redactURL(r.URL); r.Password != "" {
		r.Password = hidden
	}
	return redactedRegistry(r)
}
