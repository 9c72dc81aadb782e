package decode

import (
	"math/big"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/sequence"
)

func TestFilters(t *testing.T) {
	for _, c := range []struct{ place, value, want string }{
		{"body.a | lower", `{"a":"ÉtÉ-\u0041"}`, "ok: été-a "},
		{"body | lower", "ABC", "ok: abc "},
		{"body | json | lower", `"ABC"`, "ok: abc "},
		{"body | lower", "A\xff", "not UTF-8"},
		{"body.a | lower", `{"a":[]}`, "want a string or a number"},
		{"body.a | lower", `{}`, "no key"},
		{"body | int32be", "\x00\x00\x01\x02", "ok: 258 "},
		{"body | int32be", "\xff\xff\xff\xff", "ok: -1 "},
		{"body | int32be", "12345678", "int32be needs 4 bytes, and there are 8"},
		{"body.a | seconds", `{"a":1700000000.000000001}`, "ok: 1700000000000000001 "},
		{"body.a | seconds", `{"a":"1700000000.1234560000"}`, "ok: 1700000000123456000 "},
		{"body.a | seconds", `{"a":1.700000000123E9}`, "ok: 1700000000123000000 "},
		{"body | seconds", "0", "ok: 0 "},
		{"body | seconds", "9223372036.854775807", "ok: 9223372036854775807 "},
		{"body | seconds", "9223372036.854775808", "is not seconds"},
		{"body | seconds", "1700000000123", "is not seconds"},
		{"body | seconds", "1.0000000001", "is not seconds"},
		{"body | seconds", "1e999999999", "is not seconds"},
		{"body | seconds", "-1", "is not seconds"},
		{"body | seconds", "", "is not seconds"},
		{"body | json", "o-1", "ok: o-1 "},
		{"body | json", `"o-1"`, "ok: o-1 "},
		{"body | json | json", "007", "ok: 007 "},
		{"body | json", "", "it is empty"},
		{"body | json", "\x00\x00\x00\x00\x07{}", "zero byte"},
		{"body.a | json", `{"a":"o \u0031"}`, "ok: o 1 "},
		{"body.a | json", `{"a":"o\ud800"}`, "surrogate"},
		{"body | json.a", "o-1", "not valid JSON"},
		{"body | json.a", "", "not valid JSON"},
		{"body.a | json.b", `{"a":"\ufeff{\"b\":1}"}`, "ok: 1 "},
	} {
		d := decoder(t, config.Machine{Fields: config.Fields{Key: []string{c.place}}})
		if got := outcome(d, record("", c.value, "seq", "1", "type", "a")); !strings.Contains(got, c.want) {
			t.Errorf("%s in %q: got %q; want %q", c.place, c.value, got, c.want)
		}
	}
}

func TestByteOrderMarkLeavesThePayloadOnlyIfTheBodyIsRead(t *testing.T) {
	const body = `{"seq":1,"type":"a"} `
	d := decoder(t, config.Machine{})
	if e, err := d.Decode(record("k", "\ufeff"+body)); err != nil || string(e.Payload) != body {
		t.Errorf("got %s, %v", show(e), err)
	}
	// Stored fingerprints of such records include the mark.
	if e, err := d.Decode(record("k", "\ufeff"+body, "seq", "1", "type", "a")); err != nil || string(e.Payload) != "\ufeff"+body {
		t.Errorf("with headers: got %s, %v", show(e), err)
	}
}

func TestAll(t *testing.T) {
	d := decoder(t, config.Machine{Fields: config.Fields{
		Key: []string{config.All("body.a | lower", "body.b"), "record.key"},
		ID:  []string{config.All("header.id", `body.c\,d`)},
	}})
	for value, want := range map[string]string{
		`{"a":"North","b":1,"c,d":2}`: "ok: north/1 1 t e/2.",
		`{"a":"x/y","b":"z"}`:         "ok: x%2Fy/z 1 t .",
		`{"a":"x","b":"y/z"}`:         "ok: x/y%2Fz ",
		`{"a":"x","b":"y%2Fz"}`:       "ok: x/y%252Fz ",
		`{"a":"x","b":""}`:            "ok: x/ ",
		`{"a":"x"}`:                   "ok: fallback ",
		`{"a":"x","b":{}}`:            `key at "{all: [body.a | lower, body.b]}": want a string or a number`,

		`{"a":"x","b":"` + strings.Repeat("y", MaxKey) + `"}`: "limit is 1024",
	} {
		if got := outcome(d, record("fallback", value, "seq", "1", "type", "t", "id", "e")); !strings.Contains(got, want) {
			t.Errorf("%.40s: got %q; want %q", value, got, want)
		}
	}
}

func FuzzSeconds(f *testing.F) {
	for _, seed := range []string{"0", "1700000000.5", "1.7E9", "17e-1", "0.000000001000"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, err := nanoseconds(text)
		if err != nil {
			return
		}
		want, ok := new(big.Rat).SetString(text)
		if !ok || want.Mul(want, big.NewRat(1e9, 1)).RatString() != got {
			t.Fatalf("%q gives %s, not %v", text, got, want)
		}
		if _, err := Number(got, sequence.Increasing); err != nil {
			t.Fatal(err)
		}
	})
}
