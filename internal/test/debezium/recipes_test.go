package debezium

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

func sent(topic, key, value string) stream.Record {
	return stream.Record{Partition: stream.Partition{Topic: topic}, Key: []byte(key), Value: []byte(value)}
}

func postgresChange(op, status string, lsn int) string {
	return fmt.Sprintf(`{"after":{"status":%s},"source":{"lsn":%d},"op":%q}`, status, lsn, op)
}

func TestRecipesKeepRowsApart(t *testing.T) {
	open, paid := postgresChange("r", `"open"`, 5), postgresChange("r", `"paid"`, 5)
	wide := func(tenant string) stream.Record {
		return sent("a", `{"schema":"`+strings.Repeat("x", 2000)+`","payload":{"id":1,"tenant":"`+tenant+`"}}`, `{"payload":`+open+`}`)
	}
	logged := func(file string, pos, sentAt int) stream.Record {
		return sent("a", `{"id":1}`, fmt.Sprintf(`{"after":{"n":%d},"source":{"file":%q,"pos":%[1]d,"row":0},"op":"u","ts_ms":%[3]d}`, pos, file, sentAt))
	}
	type outcomes = map[string]int64
	for name, c := range map[string]struct {
		recipe  string
		records []stream.Record
		want    outcomes
		states  map[string]string
	}{
		"a snapshot of two tables": {"debezium-row",
			[]stream.Record{sent("a", `{"id":1}`, open), sent("b", `{"id":1}`, open), sent("b", `{"id":1}`, open)},
			outcomes{"applied": 2, "duplicate": 1}, map[string]string{"a/1": "active", "b/1": "active"}},
		"a key with a wide schema": {"debezium-row",
			[]stream.Record{wide("x"), wide("y"), wide("x")}, outcomes{"applied": 2, "duplicate": 1}, nil},
		"a binlog that is sent again": {"debezium-binlog",
			[]stream.Record{logged("log.41", 900, 1), logged("log.42", 402, 2), logged("log.42", 790, 3), logged("log.42", 402, 4)},
			outcomes{"applied": 3, "duplicate": 1}, nil},
		"a primary key of another name, in two tables": {"debezium-status",
			[]stream.Record{sent("a", `{"no":1}`, paid), sent("a", `{"no":2}`, open), sent("b", `{"no":1}`, open)},
			outcomes{"applied": 3}, map[string]string{`a/{"no":1}`: "paid", `a/{"no":2}`: "open", `b/{"no":1}`: "open"}},
		"no primary key, and a truncate": {"debezium-status",
			[]stream.Record{sent("a", "", open), sent("a", "", `{"after":null,"source":{"lsn":9},"op":"t"}`)},
			outcomes{"malformed": 1, "ignored": 1}, nil},
		"a null status": {"debezium-status",
			[]stream.Record{
				sent("a", "1", postgresChange("c", "null", 1)), sent("a", "1", postgresChange("u", "null", 2)),
				sent("a", "1", paid), sent("a", "2", postgresChange("r", "null", 5)),
			}, outcomes{"applied": 4}, map[string]string{"a/1": "paid", "a/2": "unset"}},
	} {
		t.Run(name, func(t *testing.T) {
			file, err := config.Parse("envelopes.md", []byte(documented(t, "name: "+c.recipe+"\n")))
			testenv.Check(t, err)
			file.Machines[0].Topics = []string{"a", "b"}
			h := consumertest.New(t, consumer.Config{Machines: file.Machines})
			h.SendRecords(c.records...)
			got := h.Counts().Events
			maps.DeleteFunc(got, func(_ string, n int64) bool { return n == 0 })
			if !maps.Equal(got, c.want) {
				t.Errorf("got %v; want %v", got, c.want)
			}
			for key, want := range c.states {
				if got := h.State(key); got != want {
					t.Errorf("%s is %q; want %q", key, got, want)
				}
			}
		})
	}
}
