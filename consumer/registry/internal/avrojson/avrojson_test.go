package avrojson

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/avro"

	"github.com/inorder/inorder/internal/decode"
)

func compile(tb testing.TB, schemas ...string) *Schema {
	tb.Helper()
	s, err := Compile(schemas...)
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

func longs(values ...int64) (b []byte) {
	for _, n := range values {
		b = binary.AppendVarint(b, n)
	}
	return b
}

func TestValuesThatTheLibraryWrites(t *testing.T) {
	for _, c := range []struct {
		schema string
		value  any
		want   string
	}{
		{`{"type":"fixed","name":"u","size":16,"logicalType":"uuid"}`, [16]byte{0: 0xab, 15: 1}, `"ab000000-0000-0000-0000-000000000001"`},
		{`{"type":"fixed","name":"u","size":2,"logicalType":"uuid"}`, [2]byte{0, 0xff}, `"AP8="`},
		{`{"type":"fixed","name":"d","size":12,"logicalType":"duration"}`, avro.Duration{Months: 1, Days: 2, Milliseconds: 3}, `{"months":1,"days":2,"milliseconds":3}`},
		{`[{"type":"bytes","logicalType":"big-decimal"}]`, big.NewRat(-1, 8), `-0.125`},
		{`[{"type":"bytes","logicalType":"decimal","precision":3}]`, big.NewRat(128, 1), `128`},
		{`{"type":"long","logicalType":"timestamp-nanos"}`, -1, `"1969-12-31T23:59:59.999999999Z"`},
		{`{"type":"int","logicalType":"time-millis"}`, 61_001, `"00:01:01.001"`},
		{`{"type":"int","logicalType":"date"}`, -1, `"1969-12-31"`},
		{`{"type":"long","logicalType":"colour"}`, 7, `7`},
		{`"double"`, 12345678.0, `12345678`},
		{`"double"`, 1e300, `1e+300`},
		{`{"type":"record","name":"a.R","fields":[{"name":"x","type":{"type":"enum","name":"E","symbols":["A"]}},
			{"name":"y","type":{"type":"enum","name":"E","namespace":"b","symbols":["B"]}},{"name":"p","type":"E"},{"name":"q","type":"b.E"}]}`,
			map[string]any{"x": "A", "y": "B", "p": "A", "q": "B"}, `{"x":"A","y":"B","p":"A","q":"B"}`},
	} {
		data, err := avro.MustParse(c.schema).Encode(c.value)
		if err != nil {
			t.Fatal(c.schema, err)
		}
		if got, err := compile(t, c.schema).JSON(data); err != nil || string(got) != c.want {
			t.Errorf("%s: got %s, %v; want %s", c.schema, got, err, c.want)
		}
	}
}

func TestBlocksAndLimits(t *testing.T) {
	const list = `{"type":"record","name":"L","fields":[{"name":"next","type":["null","L"]}]}`
	nested := func(levels int) []byte { return append(bytes.Repeat(longs(1), levels-1), 0) }
	wide := `{"type":"array","items":{"type":"enum","name":"E","symbols":["` + strings.Repeat("A", 1000) + `"]}}`
	for _, c := range []struct {
		schema string
		data   []byte
		want   string
	}{
		{`{"type":"array","items":"int"}`, longs(-2, 2, 7, 8, 1, 9, 0), "[7,8,9] <nil>"},
		{list, nested(decode.MaxDepth), "}}} <nil>"},
		{list, nested(decode.MaxDepth + 1), "nested past the limit"},
		{`{"type":"record","name":"L","fields":[{"name":"next","type":"L"}]}`, nil, "nested past the limit"},
		{`{"type":"array","items":"null"}`, longs(1<<62, 0), "items that hold nothing"},
		{`{"type":"array","items":"int"}`, longs(1 << 62), "cut short"},
		{wide, append(longs(1<<20), make([]byte, 1<<20+1)...), "past the limit of 16 MiB"},
		{`"string"`, longs(1 << 62), "cut short"},
		{`"string"`, longs(-1), "cut short"},
		{`"string"`, []byte{2, 0xff}, "not UTF-8"},
		{`["null","int"]`, longs(2), "no choice 2"},
		{`[{"type":"bytes","logicalType":"decimal","precision":3}]`, append(longs(0, 2000), make([]byte, 2000)...), "past the limit of 1024"},
	} {
		if got, err := compile(t, c.schema).JSON(c.data); !strings.Contains(fmt.Sprintf("%s %v", got, err), c.want) {
			t.Errorf("%.80s: got %.80s, %v; want %q", c.schema, got, err, c.want)
		}
	}
}

func FuzzAgreesWithTheLibrary(f *testing.F) {
	const schema = `{"type":"record","name":"T","fields":[{"name":"v","type":["null","boolean","long","string","bytes","T",
		{"type":"enum","name":"E","symbols":["A","B"]},{"type":"array","items":"T"},{"type":"map","values":"T"}]}]}`
	ours, theirs := compile(f, schema), avro.MustParse(schema)
	f.Add(longs(7, 2, 2, -5, 6, 1, 0))
	f.Add(append(longs(8, 1, 1), 'k', 6, 4, '"', '\n', 0))
	parse := func(t *testing.T, text []byte) (v any) {
		d := json.NewDecoder(bytes.NewReader(text))
		if d.UseNumber(); d.Decode(&v) != nil {
			t.Fatalf("%q is not JSON", text)
		}
		return v
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var value any
		got, err := ours.JSON(data)
		if rest, theirErr := theirs.Decode(data, &value); theirErr != nil || len(rest) > 0 {
			if err == nil {
				parse(t, got)
			}
			return
		}
		if err != nil {
			if cause := err.Error(); !strings.Contains(cause, "UTF-8") && !strings.Contains(cause, "boolean") {
				t.Fatalf("the library reads %v, and we say %v", value, err)
			}
			return
		}
		if want, _ := json.Marshal(value); !reflect.DeepEqual(parse(t, got), parse(t, want)) {
			t.Fatalf("got %s; want %s", got, want)
		}
	})
}
