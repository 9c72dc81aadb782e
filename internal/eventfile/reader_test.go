package eventfile

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
)

const clean = `{"key":"é","seq":1}` + "\n" + `{"seq":2,"key":12345678901234567890}` + "\n"

func readAll(path string, stdin io.Reader, format Format) (records []stream.Record, err error) {
	r, err := Open(path, stdin, format)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return records, err
		}
		records = append(records, record)
	}
}

// summary gives each record as key=value, then the error.
func summary(records []stream.Record, err error) string {
	var b strings.Builder
	for _, r := range records {
		fmt.Fprintf(&b, "%s=%s|", r.Key, r.Value)
	}
	return b.String() + fmt.Sprint(err)
}

func read(text string, format Format) string {
	return summary(readAll("-", strings.NewReader(text), format))
}

func zipped(text string) string {
	var b strings.Builder
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

func utf16(text string, order unicode.Endianness, bom unicode.BOMPolicy) string {
	encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
	return encoded
}

func save(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestHoweverItWasSaved(t *testing.T) {
	const want = `é={"key":"é","seq":1}|12345678901234567890={"seq":2,"key":12345678901234567890}|<nil>`
	first, second, _ := strings.Cut(clean, "\n")
	for name, text := range map[string]string{
		"clean":            clean,
		"no last newline":  strings.TrimSpace(clean),
		"CRLF and blanks":  "\r\n" + strings.ReplaceAll(clean, "\n", " \r\n\t\r\n  "),
		"byte-order marks": "\ufeff" + first + "\n\ufeff" + second,
		"UTF-16LE":         utf16(clean, unicode.LittleEndian, unicode.UseBOM),
		"gzipped UTF-16BE": zipped(utf16(clean, unicode.BigEndian, unicode.UseBOM)),
		"joined gzips":     zipped(first+"\n") + zipped(second),
	} {
		for _, got := range []string{read(text, Plain), summary(readAll(save(t, "events", text), nil, Plain))} {
			if got != want {
				t.Errorf("%s: got %s", name, got)
			}
		}
	}
}

func TestBadLinesStillBecomeRecords(t *testing.T) {
	lines := []string{`{"key":"a",`, "[1,2]", "{", "\xff", `{"key":null}`, `{"key":{}}`, `{"d":{"key":"a"}}`}
	if got, want := read(strings.Join(lines, "\n"), Plain), "="+strings.Join(lines, "|=")+"|<nil>"; got != want {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestErrorsNameLineAndCause(t *testing.T) {
	const kcat = `{"topic":"t","partition":0,"offset":0,"tstype":"create","payload":null}`
	for _, c := range []struct {
		format     Format
		text, want string
	}{
		{Plain, "\n[\n  {\n", "stdin:2: the file is one JSON array"},
		{Plain, `[{"key":"a"}]`, "stdin:1: the file is one JSON array"},
		{Plain, "[" + strings.Repeat(`{"key":"a"},`, 2<<20), "stdin:1: the file is one JSON array"},
		{Envelope, "{\r\n", "stdin:1: the file is pretty-printed"},
		{Plain, strings.ReplaceAll(clean, "\n", "\r"), "stdin:1: lines end in a bare carriage return"},
		{Plain, utf16(clean, unicode.LittleEndian, unicode.IgnoreBOM), "stdin:1: the file looks like UTF-16"},
		{Plain, kcat, "read them with --envelope"},
		{Plain, strings.Repeat("x", decode.MaxRecord+1), "stdin:1: the line is past the limit of 16 MiB"},
		{Envelope, clean, "without --envelope"},
		{Envelope, kcat + "\n\n% Reached end", "stdin:3: the line is not a JSON object"},
		{Envelope, `{"payload":"","offset":1.5}`, `stdin:1: offset: "1.5" is not`},
		{Envelope, `{"payload":"","partition":2147483648}`, "partition: "},
		{Envelope, `{"payload":"","headers":["a"]}`, "headers: want a flat list"},
		{Envelope, `{"payload":"","headers":[{"key":"a"},{"key":"b"}]}`, "headers: want a flat list"},
		{Envelope, `{"payload":null,"payload_error":"no schema"}`, "no schema"},
	} {
		if got := read(c.text, c.format); !strings.Contains(got, c.want) {
			t.Errorf("%.60q: got %.200q; want %q", c.text, got, c.want)
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, bytes.Repeat([]byte("x"), len(p))), nil }

func TestEndlessLineIsRefusedForGood(t *testing.T) {
	r, err := Open("-", endless{}, Plain)
	if err != nil {
		t.Fatal(err)
	}
	for range 2 {
		_, err := r.Next()
		if read, _ := r.Progress(); !errors.Is(err, errTooLong) || read > decode.MaxRecord+1<<20 {
			t.Fatalf("%v, after %d bytes", err, read)
		}
	}
}

func TestEveryTruncatedGzipIsAnError(t *testing.T) {
	whole := zipped(clean)
	for size := range len(whole) {
		records, err := readAll(save(t, "events.gz", whole[:size]), nil, Plain)
		if err == nil || !strings.Contains(err.Error(), "cut short") {
			t.Errorf("%d bytes: %v", size, err)
		}
		for _, r := range records {
			if r.Key == nil {
				t.Errorf("%d bytes: part of a line became a record: %q", size, r.Value)
			}
		}
	}
}

func TestPositionAndProgress(t *testing.T) {
	content := zipped("\n\n" + clean)
	r, err := Open(save(t, "events.gz", content), nil, Plain)
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	record, err := r.Next()
	if err != nil || record.Partition.Topic != "events.gz" || record.Offset != 3 || r.Line() != 3 {
		t.Errorf("got %+v, %v", record, err)
	}
	if read, total := r.Progress(); read != total || total != int64(len(content)) {
		t.Errorf("progress is %d of %d; want all of %d", read, total, len(content))
	}
}

// testdata/kcat.jsonl is what kcat 1.7.1 printed for these records.
func TestKcatOutput(t *testing.T) {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	want := []stream.Record{
		{Key: []byte("o-1"), Value: []byte(`{"seq":1,"type":"créer"}`)},
		{Key: []byte{0xff, 0}, Value: everyByte, Headers: []stream.Header{
			{Name: "seq", Value: []byte{0, 0, 0, 0, 0, 0, 1, 0x80}}, {Name: "null"}, {Name: "seq", Value: []byte{}},
		}},
		{Key: []byte("o-1")},
		{Value: []byte{}},
	}
	for i := range want {
		want[i].Partition.Topic, want[i].Offset, want[i].Time = "orders", stream.Offset(i), time.UnixMilli(1700000000123)
	}
	if got, err := readAll("testdata/kcat.jsonl", nil, Envelope); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v, %v\nwant %v", got, err, want)
	}
}

func TestOtherEnvelopeShapes(t *testing.T) {
	got, err := readAll("-", strings.NewReader(`{"partition":3,"ts":-1,"headers":{"a":["1",null],"b":2},"payload":{"n": 1}}`), Envelope)
	want := []stream.Record{{
		Partition: stream.Partition{Topic: "stdin", Index: 3}, Offset: 1, Value: []byte(`{"n": 1}`),
		Headers: []stream.Header{{Name: "a", Value: []byte("1")}, {Name: "a"}, {Name: "b", Value: []byte("2")}},
	}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestLinesOfAnyLengthSurvive(t *testing.T) {
	for seed := range uint64(10) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var want []string
		var text strings.Builder
		for i := range 12 {
			size := rng.IntN(3)*bufferSize + rng.IntN(40) - 20
			want = append(want, fmt.Sprintf(`{"key":"%c","d":"%s"}`, 'a'+i, strings.Repeat("x", max(0, size))))
			text.WriteString(want[i] + []string{"\n", "\r\n", "\n\n"}[rng.IntN(3)])
		}
		got, err := readAll("-", iotest.HalfReader(strings.NewReader(text.String())), Plain)
		if err != nil || !slices.EqualFunc(got, want, func(r stream.Record, line string) bool {
			return string(r.Value) == line && string(r.Key) == line[8:9]
		}) {
			t.Fatalf("seed %d: %d records, %v", seed, len(got), err)
		}
	}
}

func FuzzReader(f *testing.F) {
	f.Add(clean, false)
	f.Add(zipped(clean), false)
	f.Add(`{"topic":"a","key":"k"}`+"\n[]\n"+`{"topic":{},"key":"k"}`, false)
	f.Add(`{"topic":"t","offset":1,"ts":2,"headers":["a",null],"key":"\u0000","payload":"x"}`, true)
	f.Add(`{"headers":{"a":["b"]},"payload":{}}`, true)
	f.Fuzz(func(t *testing.T, text string, envelope bool) {
		format := Plain
		if envelope {
			format = Envelope
		}
		got := read(text, format)
		if !strings.HasSuffix(got, "<nil>") && !strings.Contains(got, "stdin:") {
			t.Fatalf("the error names no file: %q", got)
		}
		if slow := summary(readAll("-", iotest.OneByteReader(strings.NewReader(text)), format)); slow != got {
			t.Fatalf("read at once: %q; byte by byte: %q", got, slow)
		}
		if r, err := Open("-", strings.NewReader(text), format); err == nil && !envelope {
			r.NeedTopics([]string{"a", "b"})
			for record, err := r.Next(); err == nil; record, err = r.Next() {
				if topic := record.Partition.Topic; topic != "a" && topic != "b" && record.Key != nil {
					t.Fatalf("an event has the topic %q", topic)
				}
			}
		}
	})
}

func BenchmarkReader(b *testing.B) {
	const lines = 100_000
	var plain, envelope strings.Builder
	for i := range lines {
		body := fmt.Sprintf(`{"key":"o-%d","seq":1,"type":"create","time":"2000-01-01T00:00:00Z","data":{"article":%d,"points":0,"class":"A","coupon":"none","total":12.5}}`, i, i%977)
		fmt.Fprintln(&plain, body)
		fmt.Fprintf(&envelope, `{"topic":"orders","partition":0,"offset":%d,"tstype":"create","ts":1700000000123,"broker":0,"key":"o-%d","payload":%q}`+"\n", i, i, body)
	}
	run := func(name, text string, format Format) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				r, err := Open("-", strings.NewReader(text), format)
				for err == nil {
					_, err = r.Next()
				}
				if !errors.Is(err, io.EOF) {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.N*lines)/b.Elapsed().Seconds(), "lines/s")
		})
	}
	run("plain", plain.String(), Plain)
	run("gzip", zipped(plain.String()), Plain)
	run("envelope", envelope.String(), Envelope)
}
