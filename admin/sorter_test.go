package admin

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/inorder/inorder/internal/entity"
)

func TestSorterMergesRunsInOrder(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := sorter{runBytes: 1000 + random.IntN(60000)}
		var want []placement
		for line := range int64(random.IntN(5000)) {
			want = append(want, placement{fmt.Sprint("\xff", random.IntN(2000)), fmt.Sprint(random.IntN(3)), fmt.Sprint(-line), fmt.Sprint(line), line, random.Int64N(5), random.Int64() - 1})
			if err := s.add(want[line]); err != nil || s.size >= s.runBytes {
				t.Fatalf("seed %d: holds %d bytes, %v", seed, s.size, err)
			}
		}
		slices.SortFunc(want, placement.compare)
		for range 2 {
			var got []placement
			if err := s.each(func(p placement) error { got = append(got, p); return nil }); err != nil || !slices.Equal(got, want) {
				t.Fatalf("seed %d: %d runs gave %d of %d rows, or out of order: %v", seed, len(s.runs), len(got), len(want), err)
			}
		}
		s.close()
	}
}

func TestConflictIsFoundAcrossRuns(t *testing.T) {
	s := sorter{runBytes: 100}
	defer s.close()
	for line, key := range []string{"a", "b", "c", "d", "e", "f", "a"} {
		if err := s.add(placement{key: key, line: int64(line), seq: int64(line)}); err != nil {
			t.Fatal(err)
		}
	}
	err := distinct(&s, []string{"new"}, func(string, entity.Standing) error { return nil })
	if bad, ok := errors.AsType[*RowError](err); !ok || bad.Line != 6 || len(s.runs) < 2 {
		t.Errorf("%d runs gave %v", len(s.runs), err)
	}
}
