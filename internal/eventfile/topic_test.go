package eventfile

import (
	"errors"
	"io"
	"strings"
	"testing"
)

// topicsOf gives each record's topic, then any error.
func topicsOf(r *Reader) string {
	var found []string
	for {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return strings.Join(found, " ")
		} else if err != nil {
			return strings.Join(append(found, err.Error()), " ")
		}
		found = append(found, record.Partition.Topic)
	}
}

func TestALineOrItsFileNamesTheTopic(t *testing.T) {
	several := []string{"pay", "pay.eu", "orders"}
	for _, c := range []struct {
		name, text string
		format     Format
		known      []string
		want       string
	}{
		{"all.jsonl", `{"topic":"pay"}` + "\noops\n" + `{"topic":"orders"}`, Plain, several, "pay all.jsonl orders"},
		{"pay.jsonl", `{}` + "\n" + `{"topic":"orders"}` + "\n" + `{"topic":null}`, Plain, several, "pay orders pay"},
		{"pay.eu.2.jsonl", `{}`, Plain, several, "pay.eu"},
		{"orders", `{"payload":1}` + "\n" + `{"topic":"other","payload":1}`, Envelope, several, "orders other"},
		{"all.jsonl", `{}`, Plain, several[:1], "pay"},
		{"all.jsonl", `{"topic":"any"}`, Plain, nil, "any"},
		{"all.jsonl", `{"topic":"a b"}`, Plain, nil, "not a topic name"},
		{"all.jsonl", `{}`, Plain, nil, `all.jsonl:1: the machine reads record.topic, so the line needs a "topic"`},
		{"payments.jsonl", `{}`, Plain, several, `name the file after one of ["pay" "pay.eu" "orders"], as in pay.jsonl`},
		{"pay.jsonl", `{"topic":"ordres"}`, Plain, several, `pay.jsonl:1: topic "ordres" is not one of the machine's, ["pay" "pay.eu" "orders"]`},
	} {
		r, err := Open(save(t, c.name, c.text), nil, c.format)
		if err != nil {
			t.Fatal(err)
		}
		r.NeedTopics(c.known)
		if got := topicsOf(r); got != c.want && (!strings.Contains(got, c.name+":1: ") || !strings.Contains(got, c.want)) {
			t.Errorf("%s with %s: got %s; want %s", c.name, c.text, got, c.want)
		}
		_ = r.Close()
	}
}

// Stores know a line by its position, and "topic" may be the producer's own data.
func TestATopicMemberIsOtherwiseLeftAlone(t *testing.T) {
	records, err := readAll(save(t, "posts.jsonl", `{"topic":"cats"}`), nil, Plain)
	if err != nil || records[0].Partition.Topic != "posts.jsonl" {
		t.Error(records, err)
	}
}
