package identity

import (
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/statemachine"
)

// repeats reports whether the second event is known as the first. Its content is what it has as a record.
func repeats(t *testing.T, types, contents [2]string, framed bool) bool {
	table, err := statemachine.New(statemachine.Definition{Name: "m", Renamed: statemachine.Renamed{Events: map[string]string{"pay": "capture"}}})
	if err != nil {
		t.Fatal(err)
	}
	var ids [2]entity.Identity
	var body entity.Body
	for i := range ids {
		e := decode.Event{Key: "k", Seq: 1, Type: types[i], Payload: []byte(contents[i])}
		if body.Record = (stream.Record{Value: e.Payload}); framed {
			e.Raw, e.Payload = e.Payload, []byte("{}")
		}
		ids[i], body.Payload = Of("m", "", &body.Record, &e), e.Payload
	}
	return slices.Contains(Aliases(&entity.Machine{Name: "m", Table: table}, "k", &ids[1], &body), ids[0].Fingerprint)
}

func TestRepeatIsKnownUnderAnotherName(t *testing.T) {
	for _, c := range []struct {
		pay, capture string
		same         bool
	}{
		{``, ``, true},
		{`{"action":"pay"}`, `{"action":"pay"}`, true},
		{`{"type":"pay","payer":"capture"}`, `{"type":"capture","payer":"capture"}`, true},
		{`{"button":"pay","type":"pay"}`, `{"button":"pay","type":"capture"}`, true},
		{`{"type":"pay","data":{"type":"pay"}}`, `{"type":"capture","data":{"type":"capture"}}`, true},
		{`{"data":"{\"type\":\"pay\"}"}`, `{"data":"{\"type\":\"capture\"}"}`, true},
		{`<type>pay</type>`, `<type>capture</type>`, true},
		{"\x00\x00\x00\x00\x01\x06payx", "\x00\x00\x00\x00\x01\x0ecapturex", true}, // Avro
		{"\x0a\x03pay\x10\x05", "\x0a\x07capture\x10\x05", true},                   // Protobuf
		{`{"type":"pay","sum":1}`, `{"type":"capture","sum":2}`, false},
		{`{"by":"payer"}`, `{"by":"captureer"}`, false},
	} {
		for _, framed := range []bool{false, true} {
			forth := repeats(t, [2]string{"pay", "capture"}, [2]string{c.pay, c.capture}, framed)
			if back := repeats(t, [2]string{"capture", "pay"}, [2]string{c.capture, c.pay}, framed); forth != c.same || back != c.same {
				t.Errorf("%q and %q, framed: %t: got %t and %t", c.pay, c.capture, framed, forth, back)
			}
		}
	}
}

func FuzzReplacingANameWithItselfChangesNothing(f *testing.F) {
	f.Add("\x01\x01\x01\x02\x01", "\x01")
	f.Add(`"a"a"aa a`, "a")
	f.Add(`"`+strings.Repeat("a", 17)+`"`, strings.Repeat("a", 17))
	f.Add("\x80"+strings.Repeat("a", 64), strings.Repeat("a", 64))
	f.Fuzz(func(t *testing.T, content, name string) {
		if statemachine.CheckName(name) != nil {
			return
		}
		if got := replace([]byte(content), mentions([]byte(content), name), name); string(got) != content {
			t.Errorf("got %q", got)
		}
	})
}
