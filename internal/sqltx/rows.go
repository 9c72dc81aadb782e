package sqltx

import (
	"database/sql"

	"github.com/inorder/inorder/internal/store"
)

// EachRow streams rows through each, and closes them.
func EachRow(rows *sql.Rows, each func(store.Row) error) error {
	defer func() { _ = rows.Close() }() // Err reports the same
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
