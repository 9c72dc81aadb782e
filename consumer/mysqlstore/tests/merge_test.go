package mysqlstore_test

import (
	"database/sql"
	"encoding/json"
	"strings"
	"testing"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/test/testenv"
)

// Together they are over MariaDB's default max_allowed_packet.
func TestMergedInsertsFitAPacketWhateverTheTypesOfTheirArguments(t *testing.T) {
	t.Parallel()
	s := testenv.MySQLStore(t, testenv.MySQLURL(t))
	_, err := s.DB().ExecContext(t.Context(), "CREATE TABLE docs (doc longtext)")
	check(t, err)
	doc := strings.Repeat(" ", 1<<20)
	create(t, s, func(w *consumer.Write) {
		for range 6 {
			for _, arg := range []any{json.RawMessage(doc), &doc, sql.NullString{String: doc, Valid: true}} {
				w.Exec("INSERT INTO docs VALUES (?)", arg)
			}
		}
	})
	if stored := column(t, s.DB(), "SELECT count(*) FROM docs"); stored[0] != "18" {
		t.Errorf("%s of 18 are stored", stored[0])
	}
}
