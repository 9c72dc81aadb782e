package eventfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const bufferSize = 64 << 10

// Text is an input file, uncompressed and without its byte-order mark. UTF-16
// is turned into UTF-8; all other bytes pass unchanged.
type Text struct {
	name   string
	text   io.Reader
	file   *os.File // nil for standard input, which is not ours to close
	source counter
	total  int64
}

// OpenText opens the file at path, or stdin if path is "-". Either may be
// compressed with gzip.
func OpenText(path string, stdin io.Reader) (*Text, error) {
	t := &Text{name: "stdin", source: counter{r: stdin}}
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		t.name, t.file, t.source.r = path, file, file
	}
	if file, ok := t.source.r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			t.total = info.Size()
		}
	}
	plain, err := uncompress(&t.source, strings.EqualFold(filepath.Ext(path), ".gz"))
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", t.name, explain(err)), t.Close())
	}
	t.text = transform.NewReader(plain, unicode.BOMOverride(transform.Nop))
	return t, nil
}

func uncompress(source io.Reader, namedGzip bool) (io.Reader, error) {
	r := bufio.NewReaderSize(source, bufferSize)
	start, err := r.Peek(2)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case err != nil && namedGzip:
		return nil, io.ErrUnexpectedEOF
	case namedGzip || string(start) == "\x1f\x8b":
		return gzip.NewReader(r)
	}
	return r, nil
}

func explain(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the file is cut short: %w", err)
	}
	return err
}

// Read reads the text. A truncated or damaged gzip file ends in an error
// other than io.EOF.
func (t *Text) Read(p []byte) (int, error) {
	n, err := t.text.Read(p)
	return n, explain(err)
}

// Name returns the path, or "stdin", for messages.
func (t *Text) Name() string { return t.name }

// Progress returns how many of the file's bytes, as stored, have been read.
// total is 0 if it is not known, as for a pipe. Any goroutine may call it.
func (t *Text) Progress() (read, total int64) { return t.source.n.Load(), t.total }

// Close closes the file. It leaves standard input open.
func (t *Text) Close() error {
	if t.file == nil {
		return nil
	}
	return t.file.Close()
}

type counter struct {
	r io.Reader
	n atomic.Int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.r.Read(p)
	c.n.Add(int64(n))
	return n, err
}
