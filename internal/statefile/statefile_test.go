package statefile

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/sequence"
)

// readAll returns "KEY STATE SEQ;" for each row.
func readAll(r io.Reader, mode sequence.Mode) (rows string, err error) {
	for row, err := range Rows(r, config.Machine{Sequence: config.Sequence{Mode: mode}}) {
		if err != nil {
			return rows, err
		}
		seq := "-"
		if row.Seq != nil {
			seq = fmt.Sprint(*row.Seq)
		}
		rows += fmt.Sprintf("%s %s %s;", row.Key, row.State, seq)
	}
	return rows, nil
}

var alike = map[string]string{
	"plain":       "key,state,seq\n007,paid,3\nb,new,\n",
	"spreadsheet": "Orders, as of \"today\";;\r\n;;\r\nSeq;Note;KEY;State;\r\n3;\"x;\r\ny\";007;paid;\r\n;;;;\r\n;;b;new;\r\n",
	"no sources":  "key,state,seq,source,source\n007,paid,3, web,x\nb,new,,app,y\n",
	"hint":        "sep=|\nkey|state|seq\n007|paid|3\nb|new|NULL",
	"tabs":        "key\tnote\tstate\tseq\n007\t\tpaid\t3\nb\t\tnew\t\\N\n",
	"typed":       "key, state, seq\n\n007, \"paid\", 3 \nb, new\n",
	"data frame":  ",key,state,seq\n0,007,paid,3.0\n1,b,new,\n",
	"json":        "\n" + `{"key":"007","state":"paid","seq":3,"x":{"seq":9}}` + "\r\n\r\n" + `{"key":"b","state":"new","seq":null}`,
	"json quoted": `{"key_base64":"MDA3","state":"paid","seq":"3"}` + "\n\ufeff" + `{"Key":"b","State":"new"}`,
}

func TestFormsOfOneFile(t *testing.T) {
	for name, text := range alike {
		if got, err := readAll(strings.NewReader(text), sequence.Dense); err != nil || got != "007 paid 3;b new -;" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestNumbersAreExact(t *testing.T) {
	text := `{"key":9007199254740993,"state":"s","seq":9223372036854775807}` + "\n" + `{"key":"b","state":"s","seq":"1970-01-01T00:00:01Z"}`
	got, err := readAll(strings.NewReader(text), sequence.Increasing)
	if want := "9007199254740993 s 9223372036854775807;b s 1000000000;"; err != nil || got != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                                      "empty",
		"a,paid,3\n":                               "header",
		"key,state\ra,paid\r":                      "carriage return",
		"k\x00e\x00y\x00":                          "not UTF-8",
		"key,state,Key\n":                          "line 1: two columns",
		"title\nkey,state,seq\n\na,paid,1.000\n":   `line 4: seq: "1.000"`,
		"key,state,seq\na,paid,-1\n":               `line 2: seq: "-1"`,
		"key,state,seq\na,paid,1,234\n":            "line 2: the row has 4 fields",
		"title\nkey,state\n\"a,paid\nb,new\n":      "line 3: extraneous or missing",
		"key,state\ncaf\xe9,paid\n":                "line 2: the text is not UTF-8",
		"key,state\na ,paid\n":                     "space around it",
		"key,state\n1.23457E+11,paid\n":            "rounded",
		"[\n{}\n]":                                 "line 1: want one JSON object on each line, not an array",
		"{\n}":                                     "pretty-printed",
		"{}\n{\"key\":":                            "line 2: the line is not one JSON object",
		`{"key":"a","state":"s","seq":1.5}`:        `seq: "1.5"`,
		`{"key":["a"]}`:                            "line 1: key:",
		`{"key":"a","key":"b"}`:                    "twice",
		`{"key":"a","key_base64":"Yg=="}`:          "differ",
		`{"key":"a","seq":"2020-01-01T00:00:00Z"}`: "increasing",
	} {
		if _, err := readAll(strings.NewReader(text), sequence.Dense); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestFailedReadIsNotTheEnd(t *testing.T) {
	broken := errors.New("cut short")
	for _, text := range []string{
		"key,state\n" + strings.Repeat("a,"+strings.Repeat("x", 999)+"\n", 99) + "a,",
		strings.Repeat(`{"x":"`+strings.Repeat("x", 999)+"\"}\n", 99) + `{"key":`,
	} {
		if _, err := readAll(io.MultiReader(strings.NewReader(text), iotest.ErrReader(broken)), sequence.Dense); !errors.Is(err, broken) {
			t.Errorf("%.20q: got %v", text, err)
		}
	}
}

func FuzzRows(f *testing.F) {
	for _, text := range alike {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		last := 0
		for row, err := range Rows(strings.NewReader(text), config.Machine{
			Sequence: config.Sequence{Mode: sequence.Increasing}, Fields: config.Fields{Source: []string{"record.topic"}},
		}) {
			if err != nil {
				return
			}
			if row.Line <= last || row.Line > strings.Count(text, "\n")+1 || row.Seq != nil && *row.Seq < 0 {
				t.Fatalf("%+v after line %d", row, last)
			}
			last = row.Line
		}
	})
}
