package place

import (
	"slices"
	"strings"
	"testing"
)

func TestNew(t *testing.T) {
	body, parse, unwrap := Step{Op: Body}, Step{Op: Parse}, Step{Op: Unwrap}
	for expr, want := range map[string]Place{
		"record.key":           {{Op: Key}},
		"record.topic | lower": {{Op: Topic}, {Op: Lower}},
		"record.key|json.id":   {{Op: Key}, parse, {Member, "id"}},
		"header.a.b | int64be": {{Header, "a.b"}, {Op: Int64BE}},
		"body":                 {body},
		"body | json":          {body, parse, unwrap},
		`body.a\.b\|.0`:        {body, parse, {Member, "a.b|"}, {Member, "0"}},
		"body.a b | json.*":    {body, parse, {Member, "a b"}, unwrap, {Member, "*"}},
	} {
		if got, err := New(expr); err != nil || !slices.Equal(got, want) {
			t.Errorf("New(%q) = %v, %v; want %v", expr, got, err, want)
		}
	}
}

func TestBadPlaces(t *testing.T) {
	for expr, cause := range map[string]string{
		"":                          "want record.key",
		"seq":                       "want record.key",
		"header.":                   "want record.key",
		"record.key.id":             "record.key | json.PATH",
		"body.":                     "empty name",
		"body.a..b":                 "empty name",
		"body.a[0]":                 "after a dot",
		`body.a\`:                   "backslash",
		"body.a | body.b":           "as a list",
		"body.a, body.b":            "as a list",
		"body.a | int64be":          "not JSON",
		"body.a | lower | json":     "nothing can follow lower",
		"body.a | int32be":          "not JSON",
		"body.a | text | json":      "nothing can follow text",
		"header.a | int64be | json": "nothing can follow",
	} {
		if _, err := New(expr); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("New(%q): %v; want %q", expr, err, cause)
		}
	}
}
