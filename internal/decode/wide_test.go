package decode

import (
	"cmp"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/sequence"
)

func withSeq(tb testing.TB, mode sequence.Mode, seq string) *Decoder {
	m := inMode(mode)
	m.Fields.Seq = []string{seq}
	return decoder(tb, m)
}

func TestWidePositions(t *testing.T) {
	const binlog = "{all: [body.a | text, body.b]}"
	nines := strings.Repeat("9", MaxPosition)
	// Stores hold these bytes.
	for _, c := range []struct{ seq, a, want string }{
		{"body.a", `9223372036854775807`, "9223372036854775807 "},
		{"body.a", `9223372036854775808`, "-1 n\x139223372036854775808"},
		{"body.a", `"00` + nines + `.0"`, "-1 n\x40" + nines},
		{"body.a", `1` + nines, "it has 65 digits, and the limit is 64"},
		{"body.a", `"01JNB0Z2"`, "add | text"},
		{"body.a | text", `"01JNB0Z2"`, "-1 t01JNB0Z2\x00"},
		{"body.a | text", `2.0`, "-1 t2.0\x00"},
		{"body.a | text", `"` + nines + `"`, "-1 t" + nines},
		{"body.a | text", `"x` + nines + `"`, "it has 65 bytes, and the limit is 64"},
		{"body.a | text", `""`, "it is empty"},
		{"body.a | text", `[]`, "want a string or a number"},
		{binlog, `"bin.\u0000"`, "-1 tbin.\x00\xff\x00n\x0242"},
		{binlog, `null`, "no seq"},
		{"{all: [body.a, body.b]}", `"1970-01-01T00:00:01Z"`, "-1 n\x0a1000000000n\x0242"},
		{"{all: [body.a | seconds, body.b]}", `1.0`, "-1 n\x0a1000000000n\x0242"},
		{"{all: [body.a, body.b]}", `0`, "-1 n\x00n\x0242"},
		{"{all: [body.a, body.b]}", `"bin.000041"`, "add | text"},
		{"{all: [body.a, body.b]}", `-1`, "is neither"},
	} {
		e, err := withSeq(t, sequence.Increasing, c.seq).Decode(record("k", `{"type":"t","b":42,"a":`+c.a+`}`))
		if got := fmt.Sprintf("%d %s%v", e.Seq, e.Wide, err); !strings.Contains(got, c.want) || err != nil && e.Wide != "" {
			t.Errorf("%s with %s: got %q; want %q", c.seq, c.a, got, c.want)
		}
	}
	got := outcome(withSeq(t, sequence.Dense, "body.a"), record("k", `{"type":"t","a":9223372036854775808}`))
	if !strings.HasSuffix(got, "needs sequence mode increasing") {
		t.Errorf("in dense mode: %s", got)
	}
}

func TestOnlyAFilterThatWouldHelpIsAdvised(t *testing.T) {
	d := withSeq(t, sequence.Increasing, "body.a")
	for value, want := range map[string]string{
		`9.5`: "", `-1`: "", `""`: "", `1e3`: "", `"1,000"`: "", `"2026-03-01T12:00:00"`: "", `"2026-03-01"`: "",
		`"` + strings.Repeat("x", MaxPosition+1) + `"`: "",
		`1700000000.25`: "seconds to its place", `"01JNB0Z2"`: "text to its place",
	} {
		reason, filter, _ := strings.Cut(outcome(d, record("k", `{"type":"t","a":`+value+`}`)), "add | ")
		if filter != want || !strings.Contains(reason, "up to 64 digits") {
			t.Errorf("%s: %s%q; want %q", value, reason, filter, want)
		}
	}
}

// part is one part of a position, as a record holds it.
type part struct {
	value  string
	isText bool
}

// naiveNumber is nil for what is neither digits nor a time in RFC 3339.
func naiveNumber(value string) *big.Int {
	if at, err := time.Parse(time.RFC3339, value); err == nil {
		return big.NewInt(at.UnixNano())
	}
	n, _ := new(big.Int).SetString(value, 10)
	return n
}

func naiveOrder(a, b part) int {
	switch {
	case a.isText && b.isText:
		return strings.Compare(a.value, b.value)
	case a.isText:
		return 1
	case b.isText:
		return -1
	}
	return naiveNumber(a.value).Cmp(naiveNumber(b.value))
}

func decodeParts(tb testing.TB, parts []part) (Event, error) {
	var places, headers []string
	for i, p := range parts {
		name := strconv.Itoa(i)
		places, headers = append(places, "header."+name), append(headers, name, p.value)
		if p.isText {
			places[i] += " | text"
		}
	}
	seq := places[0]
	if len(places) > 1 {
		seq = config.All(places...)
	}
	return withSeq(tb, sequence.Increasing, seq).Decode(record("k", `{"type":"t"}`, headers...))
}

// checkOrder compares two positions, unless it returns why one is malformed.
func checkOrder(t *testing.T, a, b []part) error {
	x, errX := decodeParts(t, a)
	y, errY := decodeParts(t, b)
	if err := cmp.Or(errX, errY); err != nil {
		return err
	}
	want := slices.CompareFunc(a, b, naiveOrder)
	if (x.Wide == "") != (y.Wide == "") && len(a)+len(b) > 2 {
		return nil // a plain number comes first, whatever the parts of the other
	}
	if got := cmp.Or(strings.Compare(x.Wide, y.Wide), cmp.Compare(x.Seq, y.Seq)); got != want {
		t.Fatalf("%#v and %#v compare as %d, not %d", a, b, got, want)
	}
	return nil
}

func TestWidePositionsSortLikeTheirParts(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	word := func(alphabet string) string {
		b := make([]byte, []int{1, 1, 2, 3, 19, 20, MaxPosition}[rng.IntN(7)])
		for i := range b {
			b[i] = alphabet[rng.IntN(len(alphabet))]
		}
		return string(b)
	}
	parts := func(n int) (all []part) {
		for range n {
			at := time.Unix(0, rng.Int64()>>rng.IntN(64)).In(time.FixedZone("", 3600*rng.IntN(3)))
			all = append(all, []part{{word("\x00\x01\xffnt"), true}, {word("0019"), false}, {at.Format(time.RFC3339Nano), false}}[rng.IntN(3)])
		}
		return all
	}
	for range 3000 {
		a := parts(1 + rng.IntN(3))
		shared := rng.IntN(len(a) + 1)
		b := slices.Concat(a[:shared], parts(max(1-shared, rng.IntN(3))))
		if err := checkOrder(t, a, b); err != nil {
			t.Fatal(err)
		}
	}
}

func FuzzWideOrder(f *testing.F) {
	f.Add("a", "\x00b", "a\x00", "b", uint8(15))
	f.Add("bin.9", "10", "bin.9", "009", uint8(5))
	f.Add("2026-03-01T12:00:00Z", "t", "99999999999999999999", "1", uint8(2))
	f.Fuzz(func(t *testing.T, a, b, c, d string, texts uint8) {
		var parts []part
		for i, value := range []string{a, b, c, d} {
			parts = append(parts, part{value, texts>>i&1 == 1})
		}
		if slices.ContainsFunc(parts, func(p part) bool { return !p.isText && naiveNumber(p.value) == nil }) {
			_, _ = decodeParts(t, parts) // it must not panic
			return
		}
		_ = checkOrder(t, parts[:2], parts[2:])
		_ = checkOrder(t, parts[:1], parts[2:3])
	})
}
