package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/eventfile"
	"github.com/inorder/inorder/internal/words"
)

// input is the file of events that publish and replay read.
type input struct {
	Events   string `arg:"" help:"JSON Lines: a file, a .gz, or - for stdin. Each line is a record's body, and its \"key\" is the record key."`
	Envelope bool   `help:"Each line is a whole record, as kcat -J prints it."`

	kept string // the path of a pipe's copy
}

func fileName(path string) string {
	if path == "-" {
		return "stdin"
	}
	return path
}

// rereadable reports whether the input is a file rather than a pipe.
func (in *input) rereadable() bool {
	info, err := os.Stat(in.Events)
	return in.kept != "" || in.Events != "-" && err == nil && info.Mode().IsRegular()
}

// keep makes the input rereadable, by copying it if it is a pipe.
func (in *input) keep(ctx context.Context, a *app) error {
	if in.rereadable() {
		return nil
	}
	pipe := a.stdin
	if in.Events != "-" {
		file, err := os.Open(in.Events)
		if err != nil {
			return err
		}
		defer file.Close()
		pipe = file
	}
	kept, err := a.tempFile("input")
	if err != nil {
		return err
	}
	_, err = io.Copy(kept, interruptible(ctx, pipe))
	in.kept = kept.Name()
	return errors.Join(err, kept.Close())
}

// interruptible returns a reader that fails once ctx ends, even if r is blocked.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	stop := context.AfterFunc(ctx, func() { in.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}

// stdinFor returns standard input if path stands for it.
func (a *app) stdinFor(ctx context.Context, path string) io.Reader {
	if path != "-" {
		return nil
	}
	return interruptible(ctx, a.stdin)
}

// pass is one reading of an input.
type pass struct {
	*eventfile.Reader
	ctx     context.Context
	name    string
	topic   string // of records that name none
	records atomic.Int64
}

// read calls use with the input open, and meanwhile shows progress under a verb.
func (in *input) read(ctx context.Context, a *app, verb string, use func(*pass) error) error {
	path, format := in.Events, eventfile.Plain
	if in.Envelope {
		format = eventfile.Envelope
	}
	var stdin io.Reader
	if in.kept == "" {
		stdin = a.stdinFor(ctx, path)
	} else {
		kept, err := os.Open(in.kept)
		if err != nil {
			return err
		}
		defer kept.Close()
		path, stdin = "-", kept
	}
	reader, err := eventfile.Open(path, stdin, format)
	if err != nil {
		return err
	}
	defer reader.Close()
	defer context.AfterFunc(ctx, func() { _ = reader.Close() })() // unblocks a named pipe
	p := &pass{Reader: reader, ctx: ctx, name: fileName(in.Events), topic: filepath.Base(fileName(path))}
	defer a.stderr.progress(func() string {
		return verb + ": " + words.Count(p.records.Load(), "event") + percent(reader.Progress())
	})()
	return use(p)
}

func percent(read, total int64) string {
	if total == 0 {
		return ""
	}
	return fmt.Sprintf(" (%d%%)", read*100/total)
}

// next returns the next record, or io.EOF.
func (p *pass) next() (stream.Record, error) {
	r, err := p.Next()
	if p.ctx.Err() != nil {
		return r, p.ctx.Err()
	}
	if err == nil {
		p.records.Add(1)
	}
	return r, err
}

// each calls fn for every record.
func (p *pass) each(fn func(stream.Record) error) error {
	for {
		r, err := p.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = fn(r)
		}
		if err != nil {
			return err
		}
	}
}

// placed reports whether a record has a position from its envelope.
func (p *pass) placed(r *stream.Record) bool {
	return r.Partition.Topic != p.topic || int(r.Offset) != p.Line()
}

// at adds the place of the last record to an error.
func (p *pass) at(err error) error { return fmt.Errorf("%s:%d: %w", p.name, p.Line(), err) }
