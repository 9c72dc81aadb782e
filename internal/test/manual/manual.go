// Package manual reads the Markdown pages, so that tests can hold them to the
// code. Those here check snippets, configurations, links and the names of tests;
// cmd/inorder checks the command lines.
package manual

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// Kind is what a Piece is.
type Kind int

// The kinds of Piece.
const (
	Block   Kind = iota // a fenced code block
	Span                // code within a line
	Link                // the destination of a link or an image
	Heading             // without its markup
)

// Piece is a part of a page that can be checked.
type Piece struct {
	Kind Kind
	// Language is a Block's, if it names one.
	Language string
	Text     string
	Path     string
	// Line is where the block or paragraph begins.
	Line int
}

// Where returns the piece's file and line.
func (p Piece) Where() string { return fmt.Sprintf("%s:%d", p.Path, p.Line) }

// Read returns the pieces of every page under the repository's root.
func Read(tb testing.TB, root string) (pieces []Piece) {
	tb.Helper()
	for _, pattern := range []string{"README.md", "CHANGELOG.md", "docs/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(root, pattern)) // a bad pattern matches nothing
		if len(paths) == 0 {
			tb.Fatalf("%s has no %s", root, pattern)
		}
		for _, path := range paths {
			pieces = append(pieces, ReadPage(tb, path)...)
		}
	}
	return pieces
}

// ReadPage returns the pieces of one page, in order.
func ReadPage(tb testing.TB, path string) (pieces []Piece) {
	tb.Helper()
	source, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	line := 1
	visit := func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			return ast.WalkContinue, nil
		}
		if node.Type() == ast.TypeBlock && node.Lines().Len() > 0 {
			line = 1 + bytes.Count(source[:node.Lines().At(0).Start], []byte("\n"))
		}
		if p, ok := pieceOf(node, source); ok {
			p.Path, p.Line = path, line
			pieces = append(pieces, p)
		}
		return ast.WalkContinue, nil
	}
	page := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(page, visit) // visit never fails
	return pieces
}

func pieceOf(node ast.Node, source []byte) (Piece, bool) {
	switch n := node.(type) {
	case *ast.FencedCodeBlock:
		return Piece{Kind: Block, Language: string(n.Language(source)), Text: string(n.Lines().Value(source))}, true
	case *ast.CodeSpan:
		return Piece{Kind: Span, Text: plain(n, source)}, true
	case *ast.Link:
		return Piece{Kind: Link, Text: string(n.Destination)}, true
	case *ast.Image:
		return Piece{Kind: Link, Text: string(n.Destination)}, true
	case *ast.Heading:
		return Piece{Kind: Heading, Text: plain(n, source)}, true
	}
	return Piece{}, false
}

func plain(node ast.Node, source []byte) (s string) {
	if t, ok := node.(*ast.Text); ok {
		return string(t.Value(source))
	}
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		s += plain(child, source)
	}
	return s
}
