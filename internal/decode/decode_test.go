package decode

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

// null stands for nil bytes in a call to record or event.
const null = "<null>"

func orNil(s string) []byte {
	if s == null {
		return nil
	}
	return []byte(s)
}

func record(key, value string, headers ...string) *stream.Record {
	r := &stream.Record{Key: orNil(key), Value: orNil(value)}
	for h := range slices.Chunk(headers, 2) {
		r.Headers = append(r.Headers, stream.Header{Name: h[0], Value: orNil(h[1])})
	}
	return r
}

func event(key string, seq sequence.Number, typ, id, payload string) Event {
	return Event{Key: key, Seq: seq, Type: typ, ID: id, Payload: orNil(payload)}
}

func show(e Event) string {
	return fmt.Sprintf("%q %d %q %q %q", e.Key, e.Seq, e.Type, e.ID, e.Payload)
}

func decoder(tb testing.TB, m config.Machine) *Decoder {
	tb.Helper()
	d, err := New(m)
	if err != nil {
		tb.Fatal(err)
	}
	return d
}

func inMode(mode sequence.Mode) config.Machine {
	return config.Machine{Sequence: config.Sequence{Mode: mode}}
}

// outcome is "key seq type id", or the error.
func outcome(d *Decoder, r *stream.Record) string {
	e, err := d.Decode(r)
	if err != nil {
		return "error: " + err.Error()
	}
	return fmt.Sprintf("ok: %s %d %s %s.", e.Key, e.Seq, e.Type, e.ID)
}

func TestDefaultFields(t *testing.T) {
	const body = `{"seq":1,"type":"a"}`
	d := decoder(t, config.Machine{})
	for i, c := range []struct {
		record *stream.Record
		want   string
	}{
		{record("k", body, "id", "x"), "ok: k 1 a ."},
		{record("\xff\x00", " \n"+body+"\r\n"), "ok: \xff\x00 1 a ."},
		{record("k", body, "seq", "9", "seq", "2", "type", "b"), "ok: k 2 b ."},
		{record("k", body, "seq", null), "ok: k 1 a ."},
		{record("k", "not json", "seq", "2", "type", "b"), "ok: k 2 b ."},
		{record("k", null, "seq", "2", "type", "b"), "ok: k 2 b ."},
		{record("k", `{"d":{"seq":5},"s\u0065q":1,"type":"x","type":"\u00e9"}`), "ok: k 1 é ."},
		{record("k", `{"seq":1,"type":"a","x":0,"seq":2}`), "ok: k 2 a ."},
		{record("k", `{"seq":1,"type":"a","s\u0065q":2}`), "ok: k 2 a ."},
		{record("k", `{"seq":1,"seq":2,"type":"a"}`), "ok: k 2 a ."},
		{record("k", `{"seq":1,"type":3}`), "ok: k 1 3 ."},
		{record(null, null, "seq", "x"), "error: tombstone"},
		{record("k", null, "type", "b"), `no seq at ["header.seq" "body.seq"]`},
		{record("k", null, "type", ""), `type at "header.type": missing`},
		{record("k", body, "seq", "x"), `seq at "header.seq": "x" is not a whole number`},
		{record("k", body, "seq", ""), `seq at "header.seq"`},
		{record(null, body), `no key at ["record.key"]`},
		{record("", body), "no key"},
		{record("k", `{"seq":null,"type":"a"}`), "no seq"},
		{record("k", "null"), "no type"},
		{record("k", `["type"]`), "no type"},
		{record("k", ""), "not valid JSON: it is empty"},
		{record("k", body+"}"), "not valid JSON: invalid character '}' after top-level value, at byte 21"},
		{record("k", body[:19], "type", "a"), "not valid JSON"},
		{record("k", "\x00\x00\x00\x00\x01"), "set format: registry"},
		{record("k", "\ufeff"+body), "ok: k 1 a ."},
		{record("k", strings.Repeat("[", MaxRecord-1)), "exceeded max depth"},
		{record("k", `{"seq":1,"type":"a","d":[`+strings.Repeat("{},", MaxDepth)+`{}]}`), "ok: k 1 a ."},
		{record("k", `{"seq":1,"type":true}`), "want a string or a number"},
		{record("k", `{"seq":1,"type":"a\u0000"}`), "NUL"},
		{record("k", `{"seq":1,"type":"\ud800"}`), "surrogate"},
		{record("k", `{"seq":1,"type":"\ud83d\ude00\uFFFD"}`), "ok: k 1 😀\ufffd ."},
		{record("k", body, "type", "\xff"), "not UTF-8"},
		{record("k", body, "type", strings.Repeat("t", 256)), "ok: "},
		{record("k", body, "type", strings.Repeat("t", 257)), "limit is 256"},
		{record(strings.Repeat("k", MaxKey), body), "ok: "},
		{record(strings.Repeat("k", MaxKey+1), body), "limit is 1024"},
		{record("k", body+strings.Repeat(" ", MaxRecord-len(body)-1)), "ok: "},
		{record("k", body+strings.Repeat(" ", MaxRecord-len(body))), "limit is 16777216"},
	} {
		if got := outcome(d, c.record); !strings.Contains(got, c.want) {
			t.Errorf("case %d: got %q; want %q", i, got, c.want)
		}
	}
}

func TestNumbers(t *testing.T) {
	const bad = sequence.None
	for raw, want := range map[string][2]sequence.Number{ // dense, increasing
		`0`:                                {0, 0},
		`"010"`:                            {10, 10},
		`9007199254740993`:                 {9007199254740993, 9007199254740993},
		`"9223372036854775807"`:            {math.MaxInt64, math.MaxInt64},
		`-1`:                               {bad, bad},
		`2.0`:                              {2, 2},
		`"20.000"`:                         {20, 20},
		`2.5`:                              {bad, bad},
		`"2."`:                             {bad, bad},
		`"1970-01-01 00:00:01Z"`:           {bad, 1e9},
		`"1970-01-01T00:00:01.5+0000"`:     {bad, 15e8},
		`"1970-01-01 01:00:01.5+01"`:       {bad, 15e8},
		`"1970-01-01 01:30:01 +0130"`:      {bad, 1e9},
		`"1970-01-01 00:00:01"`:            {bad, bad},
		`1e3`:                              {bad, bad},
		`"+1"`:                             {bad, bad},
		`" 1"`:                             {bad, bad},
		`"0x1"`:                            {bad, bad},
		`[1]`:                              {bad, bad},
		`"1970-01-01T01:00:01.5+01:00"`:    {bad, 1_500_000_000},
		`"1970-01-01t00:00:00.000000001z"`: {bad, 1},
		`"1970-01-01T00:00:01"`:            {bad, bad},
		`"1969-12-31T23:59:59Z"`:           {bad, bad},
		`"2263-01-01T00:00:00Z"`:           {bad, bad},
	} {
		for i, mode := range []sequence.Mode{sequence.Dense, sequence.Increasing} {
			e, err := decoder(t, inMode(mode)).Decode(record("k", `{"type":"a","seq":`+raw+`}`))
			if e.Seq != want[i] || (err != nil) != (want[i] == bad) {
				t.Errorf("%s in %s mode: got %d, %v; want %d", raw, mode, e.Seq, err, want[i])
			}
		}
	}
}

func TestPlaces(t *testing.T) {
	for _, c := range []struct{ place, value, want string }{
		{"body.a", `{"a":12345678901234567890123}`, "ok: 12345678901234567890123 "},
		{"body.a.1.b", `{"a":[{"b":"x"},{"b":"y"}]}`, "ok: y "},
		{"body.a.b", `{"a":{"b":"x"},"a":{}}`, "ok: fallback "},
		{"body.a.b", `{"a":"{\"b\":1}"}`, "ok: fallback "},
		{"body.a | json.b", `{"a":"{\"b\":1}"}`, "ok: 1 "},
		{"body.a | json.b", `{"a":"null"}`, "ok: fallback "},
		{"body.a | json.b", `{"a":"{"}`, "not valid JSON"},
		{`body.a\.b.*`, `{"a.b":{"c":1,"*":2}}`, "ok: 2 "},
		{"body.a", `{"a":""}`, `key at "body.a": it is empty`},
		{"body.a", `{"a":{}}`, "want a string or a number"},
		{"body | int64be", "\xff\xff\xff\xff\xff\xff\xff\xfe", "ok: -2 "},
		{"body | int64be", "1234", "needs 8 bytes, and there are 4"},
	} {
		d := decoder(t, config.Machine{Fields: config.Fields{Key: []string{c.place, "record.key"}}})
		if got := outcome(d, record("fallback", c.value, "seq", "1", "type", "a")); !strings.Contains(got, c.want) {
			t.Errorf("%s in %s: got %q; want %q", c.place, c.value, got, c.want)
		}
	}
	if _, err := New(config.Machine{Fields: config.Fields{ID: []string{"id"}}}); err == nil {
		t.Error("New accepts a bad place")
	}
}

func TestArrivalMode(t *testing.T) {
	m := inMode(sequence.Arrival)
	m.Fields.ID = []string{"header.id"}
	d := decoder(t, m)
	for want, r := range map[string]*stream.Record{
		"ok: k -1 a e1.": record("k", "binary", "type", "a", "id", "e1", "seq", "x"),
		"ok: k -1 a .":   record("k", `{"type":"a","id":"k"}`),
		"limit is 1024":  record("k", "", "type", "a", "id", strings.Repeat("i", MaxID+1)),
	} {
		if got := outcome(d, r); !strings.Contains(got, want) {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}

func TestOnlyPayloadSharesTheRecord(t *testing.T) {
	d := decoder(t, config.Machine{Fields: config.Fields{ID: []string{"body.id"}, Payload: []string{"body.data"}}})
	r := record("key", `{"seq":1,"type":"type","id":"id","data":[]}`)
	e, err := d.Decode(r)
	clear(r.Key)
	clear(r.Value)
	if want := event("key", 1, "type", "id", "\x00\x00"); err != nil || !reflect.DeepEqual(e, want) || cap(e.Payload) != 2 {
		t.Errorf("got %s, %v", show(e), err)
	}
	if e, err := d.Decode(record("k", `{"seq":1,"type":"a"}`)); err != nil || e.Payload != nil {
		t.Errorf("with no data: %s, %v", show(e), err)
	}
}

func TestMalformedKeepsWhatWasRead(t *testing.T) {
	e, err := decoder(t, config.Machine{}).Decode(record("k", `{"type":"a\u0000","seq":4}`))
	if err == nil || e.Key != "k" || e.Seq != 4 || e.Type != "" {
		t.Errorf("got %s, %v", show(e), err)
	}
}

func TestCheck(t *testing.T) {
	small, long := record("", ""), strings.Repeat("x", MaxKey+1)
	for _, c := range []struct {
		mode   sequence.Mode
		record *stream.Record
		event  Event
		want   string
	}{
		{sequence.Dense, small, Event{Key: "k", Type: "a"}, "<nil>"},
		{sequence.Arrival, small, Event{Key: "k", Type: "a", Seq: sequence.None}, "<nil>"},
		{sequence.Arrival, small, Event{Key: "k", Type: "a"}, "seq: "},
		{sequence.Increasing, small, Event{Key: "k", Type: "a", Seq: sequence.None}, "seq: "},
		{sequence.Dense, small, Event{Type: "a"}, "key: "},
		{sequence.Dense, small, Event{Key: long, Type: "a"}, "key: "},
		{sequence.Dense, small, Event{Key: "k", Type: "\xff"}, "type: "},
		{sequence.Dense, small, Event{Key: "k", Type: "a", ID: long}, "id: "},
		{sequence.Dense, &stream.Record{Value: make([]byte, MaxRecord+1)}, Event{Key: "k", Type: "a"}, "record: "},
	} {
		if got := fmt.Sprint(decoder(t, inMode(c.mode)).Check(c.record, c.event)); !strings.HasPrefix(got, c.want) {
			t.Errorf("got %q; want %q", got, c.want)
		}
	}
}

func TestMarshalledEventsComeBackConcurrently(t *testing.T) {
	d := decoder(t, config.Machine{Fields: config.Fields{Key: []string{"body.entity.id"}, Payload: []string{"body.data | json"}}})
	alphabet := []rune("a\"\\/{}[]:,<\n\u2028é😀\ufffd")
	var group sync.WaitGroup
	for seed := range uint64(4) {
		group.Go(func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			text := func() (s string) {
				for range 1 + rng.IntN(8) {
					s += string(alphabet[rng.IntN(len(alphabet))])
				}
				return s
			}
			for range 1000 {
				payload, _ := json.Marshal(map[string]string{text(): text()})
				want := event(text(), sequence.Number(rng.Int64()), text(), "", string(payload))
				body, _ := json.MarshalIndent(map[string]any{
					text() + "noise": map[string]any{"seq": 1, "type": []string{text()}},
					"entity":         map[string]string{"id": want.Key},
					"seq":            want.Seq, "type": want.Type, "data": string(payload),
				}, "", strings.Repeat("\t", rng.IntN(2)))
				if got, err := d.Decode(&stream.Record{Value: body}); err != nil || !reflect.DeepEqual(got, want) {
					t.Errorf("seed %d: got %s, %v from %s", seed, show(got), err, body)
					return
				}
			}
		})
	}
	group.Wait()
}

func FuzzDecode(f *testing.F) {
	f.Add("body.type", []byte(`{"seq":1,"type":"a\n"}`), []byte("k"))
	f.Add("body.a.0 | json.b", []byte(`{"seq":"2020-01-01T00:00:00Z","a":["{\"b\":1}"]}`), []byte("k"))
	f.Add("{all: [body.a | json | lower, record.key | seconds]}", []byte("\ufeff{\"seq\":1.0,\"a\":\"B\"}"), []byte("1.5"))
	f.Add("record.key | int64be", []byte(`{"seq":1}`), []byte("12345678"))
	f.Add("{all: [record.topic | lower, record.key]}", []byte(`{"seq":1}`), []byte("k"))
	f.Fuzz(func(t *testing.T, place string, value, key []byte) {
		m := inMode(sequence.Increasing)
		m.Fields = config.Fields{Type: []string{place}, Payload: []string{place}, Source: []string{place}}
		d, err := New(m)
		if err != nil {
			return
		}
		r := &stream.Record{Partition: stream.Partition{Topic: "Orders"}, Key: key, Value: value}
		e, err := d.Decode(r)
		if err != nil {
			if cause := err.Error(); !utf8.ValidString(cause) || strings.ContainsFunc(cause, unicode.IsControl) {
				t.Fatalf("cause %q cannot be stored", cause)
			}
			if errors.Is(err, ErrTombstone) && value != nil {
				t.Fatal("a tombstone with a value")
			}
			return
		}
		var members map[string]json.RawMessage
		if err := errors.Join(d.Check(r, e), json.Unmarshal(bytes.TrimPrefix(value, []byte(byteOrderMark)), &members)); err != nil {
			t.Fatal(err)
		}
		var typ string
		if place == "body.type" && json.Unmarshal(members["type"], &typ) == nil && typ != e.Type {
			t.Fatalf("type is %q, and encoding/json reads %q", e.Type, typ)
		}
	})
}
