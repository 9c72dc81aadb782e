package avrojson

import "testing"

// A registry does not check defaults, and Avro has readers disregard a logical
// type that is invalid.
func TestFlawsThatDoNotChangeTheEncoding(t *testing.T) {
	for _, c := range []struct {
		field string
		data  []byte
		want  string
	}{
		{`"type":"string","default":null`, []byte{2, 'x'}, `"x"`},
		{`"type":["null","int"],"default":"null"`, longs(1, 7), `7`},
		{`"type":"long","order":"ASCENDING"`, longs(7), `7`},
		{`"type":{"type":"enum","name":"E","symbols":["A"],"default":"B"}`, longs(0), `"A"`},
		{`"type":["null",{"type":"array","items":{"type":"map","values":
			{"type":"record","name":"I","fields":[{"name":"default","type":"boolean","default":"false"}]}}}]`,
			[]byte{2, 2, 2, 2, 'k', 1, 0, 0}, `[{"k":{"default":true}}]`},
		{`"type":{"type":"bytes","logicalType":"decimal","precision":4,"scale":2},"default":0`, []byte{2, 125}, `1.25`},
		{`"type":{"type":"fixed","name":"F","size":1,"logicalType":"decimal","precision":2,"scale":1}`, []byte{25}, `2.5`},
		{`"type":{"type":"bytes","logicalType":"decimal","scale":2}`, []byte{2, 125}, `"fQ=="`},
		{`"type":{"type":"bytes","logicalType":"decimal","precision":64,"scale":127}`, []byte{2, 125}, `"fQ=="`},
		{`"type":{"type":"fixed","name":"F","size":1,"logicalType":"decimal","precision":"2"}`, []byte{125}, `"fQ=="`},
	} {
		s, err := Compile(`{"type":"record","name":"R","fields":[{"name":"a",` + c.field + `}]}`)
		if err != nil {
			t.Errorf("%s: %v", c.field, err)
		} else if got, err := s.JSON(c.data); string(got) != `{"a":`+c.want+`}` {
			t.Errorf("%s: got %s, %v; want %s", c.field, got, err, c.want)
		}
	}
}
