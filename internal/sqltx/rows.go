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

// Affected returns the count of a statement that has run, or its error.
func Affected(result sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}
