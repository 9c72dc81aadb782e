package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"sort"
	"strconv"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

const (
	replayTopic = "replay"
	// In a file's range of offsets, the last ten digits count its records.
	rangeSize = 1e10
	ranges    = 9e8
)

// stretch is the records of an input up to one of them, and after the stretch before.
type stretch struct {
	last int64
	// digest hashes the records from the input's first to the stretch's last,
	// whatever its name, compression or line ends.
	digest uint64
}

func (s stretch) file() store.ReplayedFile {
	return store.ReplayedFile{Digest: strconv.FormatUint(s.digest, 16), Records: s.last}
}

// placer returns the function that gives replayed records the time and position
// that they lack. It returns io.EOF for a record that was added since.
//
// A line's position is normally its file's name and its number. But in arrival
// mode a position tells a repeat, and a store that lasts may see many files. They
// then form one partition, in which each stretch's digest decides its offsets.
// For a machine that reads the topic, they form one partition of each topic.
func (in *input) placer(ctx context.Context, a *app, s consumer.Store, m config.Machine, readsTopic bool) (_ func(*pass, *stream.Record) error, err error) {
	byContent := m.Sequence.Mode == sequence.Arrival && a.Store != ""
	var stretches []stretch
	if byContent {
		if stretches, err = in.stretches(ctx, a, store.Replays{Conn: store.DriverOf(s), Machine: m.Name}); err != nil {
			return nil, err
		}
	}
	return func(p *pass, r *stream.Record) error {
		if r.Time.IsZero() {
			r.Time = time.Now()
		}
		if !byContent || readsTopic && p.HadOffset() || !readsTopic && p.placed(r) {
			return nil
		}
		n := p.records.Load()
		i := sort.Search(len(stretches), func(i int) bool { return stretches[i].last >= n })
		if i == len(stretches) {
			return io.EOF
		}
		if !readsTopic {
			r.Partition = stream.Partition{Topic: replayTopic}
		}
		r.Offset = stream.Offset(int64(stretches[i].digest%ranges)*rangeSize + n)
		return nil
	}, nil
}

// stretches divides the input wherever a file that was replayed before ends, so
// that its lines keep their positions when more are added. It then remembers the
// input. Sharing first lines is not enough: two files can do that by chance.
func (in *input) stretches(ctx context.Context, a *app, replays store.Replays) (all []stretch, err error) {
	known, err := replays.Files(ctx)
	if err != nil {
		return nil, err
	}
	if err := in.keep(ctx, a); err != nil {
		return nil, err
	}
	var whole stretch
	h := sha256.New()
	err = in.read(ctx, a, "checking", func(p *pass) error {
		return p.each(func(r stream.Record) error {
			_, err := fmt.Fprintf(h, "%x %x %d %s", r.Key, r.Headers, len(r.Value), r.Value)
			if whole = (stretch{whole.last + 1, binary.BigEndian.Uint64(h.Sum(nil))}); known[whole.file()] {
				all = append(all, whole)
			}
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return append(all, whole), replays.Add(ctx, whole.file())
}
