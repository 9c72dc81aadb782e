package store

import "context"

// The conditions of a query about one machine, which is $1, and about one entity of it.
const (
	ofMachine = " WHERE machine = $1 "
	ofKey     = "AND key = $2 "
)

// query runs sql with the machine's name as $1.
func (es Entities) query(ctx context.Context, sql string, fn func(Row) error, args ...any) error {
	return es.Query(ctx, sql, append([]any{es.Machine.Name}, args...), fn)
}

// each is query for rows of one type.
func each[T any](ctx context.Context, es Entities, sql string, scan func(Row) (T, error), fn func(T) error, args ...any) error {
	return es.query(ctx, sql, scanning(scan, fn), args...)
}

// collect is each for a result that fits in memory.
func collect[T any](ctx context.Context, es Entities, sql string, scan func(Row) (T, error), args ...any) (rows []T, err error) {
	err = each(ctx, es, sql, scan, Into(&rows), args...)
	return rows, err
}

func scanning[T any](scan func(Row) (T, error), fn func(T) error) func(Row) error {
	return func(r Row) error {
		row, err := scan(r)
		if err != nil {
			return err
		}
		return fn(row)
	}
}

// Into returns a receiver for a stream, which appends to rows.
func Into[T any](rows *[]T) func(T) error {
	return func(row T) error {
		*rows = append(*rows, row)
		return nil
	}
}
