package store

import (
	"context"
	"os"
)

// Identity returns a text that no other store has, not even a copy of this one. Nothing
// that is stored could say that, so it is where the tables are. On a server it
// therefore changes when that restarts or another takes its place.
func Identity(ctx context.Context, d Driver) (identity string, err error) {
	if d.Dialect() != SQLite {
		_, err = QueryRow(ctx, d, `SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()), current_database(), tableoid)
			FROM inorder_migrations LIMIT 1 /*mysql instead: SELECT concat_ws(' ', server_run(), database()) */`, nil, &identity)
		return identity, err
	}
	host, err := os.Hostname()
	if err == nil {
		_, err = QueryRow(ctx, d, "SELECT file FROM pragma_database_list WHERE name = 'main'", nil, &identity)
	}
	return host + " " + identity, err
}
