package debezium

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/manual"
	"github.com/inorder/inorder/internal/test/testenv"
)

const machineName = "debezium-row"

// documented returns the manual's code block that holds the text.
func documented(t *testing.T, text string) string {
	for _, piece := range manual.ReadPage(t, "../../../docs/envelopes.md") {
		if strings.Contains(piece.Text, text) {
			return piece.Text
		}
	}
	t.Fatalf("the manual has no block with %q", text)
	return ""
}

func machines(t *testing.T, topic string) []config.Machine {
	file, err := config.Parse("envelopes.md", []byte(documented(t, "name: "+machineName+"\n")))
	testenv.Check(t, err)
	file.Machines[0].Topics = []string{topic}
	return file.Machines
}

func copyTables(t *testing.T) string { return documented(t, "CREATE VIEW items") }

type change struct {
	Before, After struct {
		ID   int64
		Note string
	}
	Source struct {
		Sequence string // Postgres
		File     string // MySQL
		Pos      int64
	}
}

// position is the last LSN in Postgres's sequence, or MySQL's file number and offset.
func (c change) position() (int64, error) {
	if c.Source.File != "" {
		file, err := strconv.ParseInt(strings.TrimPrefix(path.Ext(c.Source.File), "."), 10, 64)
		return file<<40 + c.Source.Pos, err
	}
	var lsns [2]json.Number
	if err := json.Unmarshal([]byte(c.Source.Sequence), &lsns); err != nil {
		return 0, err
	}
	return lsns[1].Int64()
}

func copyChange(_ context.Context, e consumer.Event, c change, w *consumer.Write) error {
	position, err := c.position()
	if err != nil {
		return err
	}
	switch e.Type {
	case "t":
		w.Exec(`INSERT INTO item_truncates VALUES ($1)`, position)
	case "d":
		w.Exec(`DELETE FROM item_rows WHERE id = $1`, c.Before.ID)
	default: // c, u, or r from a snapshot
		w.Exec(`INSERT INTO item_rows VALUES ($1, $2, $3)
			ON CONFLICT (id) DO UPDATE SET note = $2, position = $3`, c.After.ID, c.After.Note, position)
	}
	return nil
}

// table is notes by id.
type table map[int64]string

func read(t *testing.T, db *sql.DB) table {
	rows, err := db.QueryContext(t.Context(), "SELECT id, note FROM items")
	testenv.Check(t, err)
	defer rows.Close()
	all := table{}
	for rows.Next() {
		var id int64
		var note string
		testenv.Check(t, rows.Scan(&id, &note))
		all[id] = note
	}
	testenv.Check(t, rows.Err())
	return all
}

// difference names a row in which a copy differs from its source, if one does.
func difference(copied, source table) string {
	for _, rows := range []table{copied, source} {
		for id := range rows {
			if copied[id] != source[id] {
				return fmt.Sprintf("row %d is %q in the copy and %q in the source", id, copied[id], source[id])
			}
		}
	}
	return ""
}

// stage is what a connector sent during part of a run, and the table afterwards.
type stage struct {
	Name    string
	Table   table
	Records []record
}

type record struct {
	Partition  int32
	Key, Value json.RawMessage `json:",omitempty"`
}

// replay checks the copy after each stage. It takes one partition after another,
// which puts a truncate as far from the changes around it as it can be.
func replay(t *testing.T, stages []stage, partitions ...int32) {
	h := consumertest.New(t, consumer.Config{Machines: machines(t, "items")})
	h.Exec(copyTables(t))
	h.Handle(machineName, "*", consumer.JSON(copyChange))
	for _, s := range stages {
		for _, partition := range partitions {
			var records []stream.Record
			for _, r := range s.Records {
				if r.Partition == partition {
					records = append(records, stream.Record{Partition: stream.Partition{Topic: "items", Index: partition}, Key: r.Key, Value: r.Value})
				}
			}
			h.SendRecords(records...)
		}
		if d := difference(read(t, h.SQLite().DB()), s.Table); d != "" {
			t.Errorf("after %s, %s", s.Name, d)
		}
	}
	counts := h.Counts()
	// The truncate has no key, so it may be sent again to another partition.
	counts.Violations["partition_change"]--
	for kind, n := range counts.Violations {
		if n > 0 {
			t.Errorf("%d violations of the kind %s", n, kind)
		}
	}
}

func TestCapturedChangesGiveAnEqualCopy(t *testing.T) {
	for name := range databases {
		t.Run(name, func(t *testing.T) {
			file, err := os.ReadFile(capturePath(name))
			testenv.Check(t, err)
			var stages []stage
			testenv.Check(t, json.Unmarshal(file, &stages))
			replay(t, stages, 0, 1, 2)
			replay(t, stages, 2, 1, 0)
		})
	}
}

func capturePath(database string) string { return "testdata/" + database + ".json" }
