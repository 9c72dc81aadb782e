package main

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

const (
	replayTopic = "replay"
	// In a file's range of offsets, the last ten digits count its records.
	rangeSize = 1e10
	ranges    = 9e8
)

// placer returns the function that gives replayed records the time and position
// that they lack.
//
// A line's position is normally its file's name and its number. But in arrival
// mode a position tells a repeat, and a store that lasts may see many files. They
// then form one partition, in which each file's content decides its offsets.
func (c *replayCmd) placer(ctx context.Context, a *app, m config.Machine) (func(*pass, *stream.Record), error) {
	byContent := m.Sequence.Mode == sequence.Arrival && a.Store != ""
	var start int64
	if byContent {
		digest, err := c.Input.digest(ctx, a)
		if err != nil {
			return nil, err
		}
		start = int64(digest%ranges) * rangeSize
	}
	return func(p *pass, r *stream.Record) {
		if r.Time.IsZero() {
			r.Time = time.Now()
		}
		if byContent && !p.placed(r) {
			r.Partition, r.Offset = stream.Partition{Topic: replayTopic}, stream.Offset(start+p.records.Load())
		}
	}, nil
}

// digest hashes the input's records, whatever its name, compression or line ends.
func (in *input) digest(ctx context.Context, a *app) (uint64, error) {
	if err := in.keep(ctx, a); err != nil {
		return 0, err
	}
	h := sha256.New()
	err := in.read(ctx, a, "checking", func(p *pass) error {
		return p.each(func(r stream.Record) error {
			_, err := fmt.Fprintf(h, "%x %x %d %s", r.Key, r.Headers, len(r.Value), r.Value)
			return err
		})
	})
	return binary.BigEndian.Uint64(h.Sum(nil)), err
}
