package admin

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// placement is a checked ImportRow. Its state is an index.
type placement struct {
	key, source, wide, data string
	line, state, seq        int64
}

func (p placement) compare(o placement) int {
	if c := strings.Compare(p.key, o.key); c != 0 {
		return c
	}
	return cmp.Or(strings.Compare(p.source, o.source), cmp.Compare(p.line, o.line))
}

func (p placement) size() int {
	return placementBytes + len(p.key) + len(p.source) + len(p.wide) + len(p.data)
}

const (
	runBytes       = 16 << 20
	placementBytes = 96
	blockBytes     = 32 << 10
)

// sorter orders placements by key and source in bounded memory: whenever it holds runBytes,
// it moves them to a temporary file as one sorted run.
type sorter struct {
	runBytes int
	held     []placement
	size     int
	runs     []*os.File
}

// block is a part of a run, as it is stored.
type block struct {
	Texts   []string
	Numbers []int64
}

func (s *sorter) add(p placement) error {
	s.held = append(s.held, p)
	if s.size += p.size(); s.size < s.runBytes {
		return nil
	}
	if err := s.spill(); err != nil {
		return fmt.Errorf("sort the rows in a temporary file: %w", err)
	}
	s.held, s.size = s.held[:0], 0
	return nil
}

func (s *sorter) spill() error {
	file, err := os.CreateTemp("", "inorder-import-")
	if err != nil {
		return err
	}
	s.runs = append(s.runs, file)
	_ = os.Remove(file.Name()) // so that not even a crash leaves it; Windows refuses until close
	slices.SortFunc(s.held, placement.compare)
	w := bufio.NewWriter(file)
	out := gob.NewEncoder(w)
	for rows := s.held; len(rows) > 0; {
		var b block
		for size := 0; len(rows) > 0 && size < blockBytes; rows = rows[1:] {
			p := rows[0]
			b.Texts, b.Numbers, size = append(b.Texts, p.key, p.source, p.wide, p.data), append(b.Numbers, p.line, p.state, p.seq), size+p.size()
		}
		if err := out.Encode(b); err != nil {
			return err
		}
	}
	return w.Flush()
}

// cursor reads one run. The one for the rows in memory has no decoder.
type cursor struct {
	rows []placement
	in   *gob.Decoder
}

func (c *cursor) fill() error {
	if len(c.rows) > 0 || c.in == nil {
		return nil
	}
	var b block
	if err := c.in.Decode(&b); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("read the sorted rows back: %w", err)
	}
	for texts, numbers := b.Texts, b.Numbers; len(texts) > 0; texts, numbers = texts[4:], numbers[3:] {
		c.rows = append(c.rows, placement{texts[0], texts[1], texts[2], texts[3], numbers[0], numbers[1], numbers[2]})
	}
	return nil
}

// each hands fn all placements in order. It may be called again.
func (s *sorter) each(fn func(placement) error) error {
	slices.SortFunc(s.held, placement.compare)
	cursors := []*cursor{{rows: s.held}}
	for _, file := range s.runs {
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return err
		}
		c := &cursor{in: gob.NewDecoder(file)}
		if err := c.fill(); err != nil {
			return err
		}
		cursors = append(cursors, c)
	}
	for {
		if cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return len(c.rows) == 0 }); len(cursors) == 0 {
			return nil
		}
		next := slices.MinFunc(cursors, func(a, b *cursor) int { return a.rows[0].compare(b.rows[0]) })
		if err := fn(next.rows[0]); err != nil {
			return err
		}
		next.rows = next.rows[1:]
		if err := next.fill(); err != nil {
			return err
		}
	}
}

func (s *sorter) close() {
	for _, file := range s.runs { // nothing is lost if either fails
		_ = file.Close()
		_ = os.Remove(file.Name())
	}
}
