package store

import (
	"context"
)

// ReplayedFile is one whose records a machine was given.
type ReplayedFile struct {
	Digest  string
	Records int64
}

// Replays is the files that a machine was given.
type Replays struct {
	Conn
	Machine string
}

// Files returns them all.
func (r Replays) Files(ctx context.Context) (map[ReplayedFile]bool, error) {
	files := map[ReplayedFile]bool{}
	return files, r.Query(ctx, "SELECT digest, records FROM inorder_replays"+ofMachine, []any{r.Machine}, func(row Row) error {
		var f ReplayedFile
		err := row.Scan(&f.Digest, &f.Records)
		files[f] = true
		return err
	})
}

var insertReplay = NewInsert("inorder_replays", "machine:text digest:text records", "ON CONFLICT DO NOTHING")

// Add remembers one more.
func (r Replays) Add(ctx context.Context, f ReplayedFile) error {
	return r.Run(ctx, insertReplay.Set(1).Text(r.Machine, f.Digest).Int(f.Records))
}
