package admin_test

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

// rows yields lines of "key,state" or "key,state,seq".
func rows(lines ...string) iter.Seq2[admin.ImportRow, error] {
	return func(yield func(admin.ImportRow, error) bool) {
		for i, line := range lines {
			fields := strings.Split(line, ",")
			if len(fields) < 2 {
				yield(admin.ImportRow{}, io.ErrUnexpectedEOF)
				return
			}
			row := admin.ImportRow{Line: i + 1, Key: fields[0], State: fields[1]}
			if len(fields) > 2 {
				row.Seq = new(sequence.Number(must(strconv.Atoi(fields[2]))))
			}
			if !yield(row, nil) {
				return
			}
		}
	}
}

func TestImportIsSafeToRepeat(t *testing.T) {
	eachMode(t, func(t *testing.T, s *shop) {
		file := rows("a,paid,2", "b,paid", "a,paid,2", "idle,shipped")
		equal(t, "first", must(s.Import(s.ctx, file)), admin.Imported{Created: 3})
		s.stands("b", "paid@-")
		s.Send("a", "3:ship")
		s.Send("b", "7:ship")
		equal(t, "again", must(s.Import(s.ctx, file)), admin.Imported{Unchanged: 3})
		s.stands("a", "shipped@3")
		equal(t, "b", must(s.Entity(s.ctx, "b")).State, "shipped")

		equal(t, "newer", must(s.Import(s.ctx, rows("a,delivered,4"))), admin.Imported{Updated: 1})
		s.stands("a", "delivered@4")
	})
}

func TestImportLeavesAResetEntityAlone(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		must(s.Import(s.ctx, rows("a,paid,9")))
		s.carryOut(s.Reset(s.ctx, admin.Request{Key: "a"}))
		s.Send("a", "1:ship")
		must(s.Import(s.ctx, rows("a,paid,9")))
		s.stands("a", "shipped@1")
	})
}

func TestForgottenImportIsHintedAtAndDrains(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		for _, key := range []string{"a", "b", "c"} {
			s.Send(key, "5:pay 6:ship")
		}
		contains(t, s.status().Attention, "`inorder import`")
		equal(t, "imported", must(s.Import(s.ctx, rows("a,created,4", "b,created", "c,paid,5"))), admin.Imported{Updated: 3})
		s.Consume()
		s.history("a", "5:pay 6:ship")
		s.history("b", "5:pay 6:ship")
		s.history("c", "6:ship")
		equal(t, "attention", s.status().Attention, []string{})
		equal(t, "parked", s.status().Parked, 0)
	})
}

func TestBadRowImportsNothing(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		for line, want := range map[string]string{
			"b,settled,1":                       `line 2: the machine has no state "settled"`,
			"b,paid,-1":                         "line 2: the number -1 is negative",
			",paid":                             "line 2: the key is missing",
			strings.Repeat("k", 1025) + ",paid": "line 2: the key has 1025 bytes",
			"a,paid,3":                          `line 2: the key "a" is also on line 1`,
			"a,paid":                            `line 2: the key "a" is also on line 1`,
			"a,shipped,2":                       `line 2: the key "a" is also on line 1`,
		} {
			_, err := s.Import(s.ctx, rows("a,paid,2", line))
			if _, ok := errors.AsType[*admin.RowError](err); !ok {
				t.Errorf("%q gave %v", line, err)
			}
			contains(t, err, want)
		}
		if _, err := s.Import(s.ctx, rows("a,paid,2", "cut")); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("a failing source gave %v", err)
		}
		equal(t, "entities", s.status().Entities, 0)
	})
}

func TestImportRacesWithAConsumer(t *testing.T) {
	eachShop(t, sequence.Dense, func(t *testing.T, s *shop) {
		const n, live = 2100, 300
		var lines []string
		var records []stream.Record
		for i := range n {
			if lines = append(lines, fmt.Sprintf("o%d,paid,2", i)); i%(n/live) == 0 {
				records = append(records, s.Records(fmt.Sprint("o", i), "3:ship")...)
			}
		}
		var importing sync.WaitGroup
		importing.Go(func() {
			if got, err := s.Import(s.ctx, rows(lines...)); err != nil || got.Created+got.Updated != n {
				t.Errorf("imported %+v, %v", got, err)
			}
		})
		s.Consume(records...)
		importing.Wait()
		s.Consume()
		equal(t, "states", s.status().States, map[string]int64{"paid": n - live, "shipped": live})
	})
}

func TestEventsRejectedForWantOfAnImportComeBack(t *testing.T) {
	for _, mode := range []sequence.Mode{sequence.Increasing, sequence.Arrival} {
		t.Run(string(mode), func(t *testing.T) {
			eachShop(t, mode, func(t *testing.T, s *shop) {
				for _, key := range []string{"a", "b", "c"} {
					s.Send(key, "50:pay 60:ship")
				}
				contains(t, s.status().Attention, "`inorder import`")
				file := rows("a,created,40", "b,created", "c,created,1")
				equal(t, "imported", must(s.Import(s.ctx, file)), admin.Imported{Updated: 3})
				s.carryOut(s.Retry(s.ctx, admin.Request{Where: admin.Filter{Reason: "illegal_transition"}}))
				equal(t, "again", must(s.Import(s.ctx, file)), admin.Imported{Unchanged: 3})
				equal(t, "states", s.status().States, map[string]int64{"shipped": 3})
			})
		})
	}
}
