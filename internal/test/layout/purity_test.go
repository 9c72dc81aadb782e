package layout

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// coreImports are all that internal/entity may import. None of them gives it I/O, a
// goroutine, a clock or randomness.
var coreImports = []string{
	"bytes", "cmp", "encoding/binary", "errors", "fmt", "hash/crc32", "iter", "maps", "math", "math/bits", "slices", "strconv", "strings",
	module + "consumer/stream", module + "internal/words", module + "sequence", module + "statemachine",
}

// impure says what a node has that the core must not, or "".
func impure(n ast.Node, imports map[string]string) string {
	switch n := n.(type) {
	case *ast.ImportSpec:
		if imported, _ := strconv.Unquote(n.Path.Value); !slices.Contains(coreImports, imported) {
			return "an import of " + imported
		}
	case *ast.ChanType:
		return "a channel"
	case *ast.SelectorExpr:
		if name := qualified(n, imports); strings.HasPrefix(name, "fmt.Print") || strings.HasPrefix(name, "fmt.Scan") {
			return name
		}
	case *ast.CallExpr:
		// A clock can be reached without its import, through a value. The core's own Now is a number.
		if f, ok := n.Fun.(*ast.SelectorExpr); ok && slices.Contains([]string{"Now", "Since", "Until"}, f.Sel.Name) {
			return "a clock"
		}
	}
	return concurrency(n)
}

var blockingNames = []string{
	"time.Sleep", "time.After", "time.AfterFunc", "time.Tick", "time.NewTimer", "time.NewTicker",
	"context.AfterFunc", "sync.WaitGroup", "sync.Cond", "sync.NewCond", "runtime.Gosched",
}

// unscheduled says how a node starts a goroutine or blocks behind the Runtime's back, or "".
func unscheduled(n ast.Node, imports map[string]string) string {
	switch n := n.(type) {
	case *ast.ImportSpec:
		if imported, _ := strconv.Unquote(n.Path.Value); within(imported, []string{"golang.org/x/sync", "math/rand"}) {
			return "an import of " + imported
		}
	case *ast.SelectorExpr:
		if name := qualified(n, imports); slices.Contains(blockingNames, name) {
			return name
		}
	}
	return concurrency(n)
}

func concurrency(n ast.Node) string {
	switch n := n.(type) {
	case *ast.GoStmt:
		return "a go statement"
	case *ast.SelectStmt:
		return "a select"
	case *ast.SendStmt:
		return "a send"
	case *ast.UnaryExpr:
		if n.Op == token.ARROW {
			return "a receive"
		}
	}
	return ""
}

// qualified names what is selected from a package by its import path, and otherwise returns "".
func qualified(s *ast.SelectorExpr, imports map[string]string) string {
	if x, ok := s.X.(*ast.Ident); ok && imports[x.Name] != "" {
		return imports[x.Name] + "." + s.Sel.Name
	}
	return ""
}

type rule func(n ast.Node, imports map[string]string) string

// breaches returns those of a file, which is read unless source is given.
func breaches(t *testing.T, broken rule, name string, source any) (found []string) {
	t.Helper()
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, source, 0)
	if err != nil {
		t.Fatal(err)
	}
	imports := map[string]string{}
	for _, spec := range file.Imports {
		imported, _ := strconv.Unquote(spec.Path.Value)
		if imports[path.Base(imported)] = imported; spec.Name != nil {
			imports[spec.Name.Name] = imported
		}
	}
	for n := range ast.Preorder(file) {
		if what := broken(n, imports); what != "" {
			found = append(found, fmt.Sprint(files.Position(n.Pos()), " has ", what))
		}
	}
	return found
}

func enforce(t *testing.T, broken rule, dir, except string) {
	t.Helper()
	names, err := filepath.Glob(filepath.Join("../../..", dir, "*.go"))
	if err != nil || len(names) == 0 {
		t.Fatalf("%s has no files: %v", dir, err)
	}
	for _, name := range names {
		if !strings.HasSuffix(name, "_test.go") && filepath.Base(name) != except {
			for _, breach := range breaches(t, broken, name, nil) {
				t.Error(breach)
			}
		}
	}
}

func TestEntityIsPure(t *testing.T) { enforce(t, impure, "internal/entity", "") }

// A simulation repeats a run only if it decides when each goroutine goes on.
func TestPipelineBlocksOnlyInItsRuntime(t *testing.T) {
	enforce(t, unscheduled, "internal/pipeline", "runtime.go")
}

func TestRulesNoticeBreaches(t *testing.T) {
	for _, c := range []struct {
		source              string
		impure, unscheduled bool
	}{
		{`import "slices"; func f(p P) { _ = p.Now + p.Since; slices.Sort(p.all) }`, false, false},
		{`import "time"`, true, false},
		{`import "sync"`, true, false},
		{`import _ "os"`, true, false},
		{`import "` + module + `internal/store"`, true, false},
		{`import "math/rand/v2"`, true, true},
		{`import "golang.org/x/sync/errgroup"`, true, true},
		{`import "fmt"; func f() { fmt.Println() }`, true, false},
		{`func f(p P) { p.clock.Now() }`, true, false},
		{`var c chan int`, true, false},
		{`func f() { go f() }`, true, true},
		{`func f() { select {} }`, true, true},
		{`func f(p P) { p.c <- 1 }`, true, true},
		{`func f(p P) { <-p.Done() }`, true, true},
		{`import clock "time"; func f() { clock.Sleep(1) }`, true, true},
		{`import "sync"; var wg sync.WaitGroup`, true, true},
	} {
		if found := breaches(t, impure, "x.go", "package x; "+c.source); len(found) > 0 != c.impure {
			t.Errorf("in the core, %s: %q", c.source, found)
		}
		if found := breaches(t, unscheduled, "x.go", "package x; "+c.source); len(found) > 0 != c.unscheduled {
			t.Errorf("in the pipeline, %s: %q", c.source, found)
		}
	}
}
