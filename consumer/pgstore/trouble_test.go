package pgstore

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/inorder/inorder/internal/store"
)

var rowWait = &pgconn.PgError{Code: "55P03", Where: `while updating tuple (0,1) in relation "totals"`}

func TestRowWaitsMakeABatchSerialLongBeforeCareful(t *testing.T) {
	d, part := &driver{}, []*store.Change{{}, {}}
	b := newBatch(d, nil, false, nil)
	b.actions[part[0]] = []action{{}}
	for waits := range maxWaits + 3 {
		if b.plan(part); b.serial != (waits > 0) || b.careful != (waits > maxWaits+1) {
			t.Errorf("after %d waits: serial %v, careful %v", waits, b.serial, b.careful)
		}
		b.learnFromUser(part, rowWait)
	}
}

func TestRowWaitInASavepointMakesTheNextBatchSerial(t *testing.T) {
	d, part := &driver{}, []*store.Change{{}, {}}
	(&apart{batch: newBatch(d, nil, false, nil)}).fail(&group{changes: part}, rowWait)
	next := newBatch(d, nil, false, nil)
	if next.plan(part); !next.serial {
		t.Error("it is not")
	}
}
