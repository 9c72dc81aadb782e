package store

import (
	"context"
)

// ReplayedFile is one whose records a machine was given.
type ReplayedFile struct {
	Digest  string
	Records int64
}

// Replays is the files that a machine was given. Each is kept as a checkpoint, at its
// end, of a group that no consumer has.
type Replays struct {
	Conn
	Machine string
}

func (r Replays) group() string { return "inorder replay " + r.Machine }

// Files returns them all.
func (r Replays) Files(ctx context.Context) (map[ReplayedFile]bool, error) {
	ends, err := ReadCheckpoints(ctx, r, r.group())
	files := map[ReplayedFile]bool{}
	for file, end := range ends {
		files[ReplayedFile{file.Topic, int64(end.Offset)}] = true
	}
	return files, err
}

// Add remembers one more.
func (r Replays) Add(ctx context.Context, f ReplayedFile) error {
	return r.Run(ctx, setCheckpoint.Set(1).Text(r.group(), f.Digest).Int(0).Text("").Int(f.Records, 0))
}
