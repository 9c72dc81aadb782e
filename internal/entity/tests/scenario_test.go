package entity_test

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var rewrite = flag.Bool("rewrite", false, "replace the scenarios' expected output with what they print")

const indent = "  "

// scenarios returns the text of each, by path.
func scenarios(t *testing.T) map[string]string {
	paths, err := filepath.Glob("../testdata/*/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	texts := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[filepath.ToSlash(path)] = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	return texts
}

func TestScenarios(t *testing.T) {
	for path, text := range scenarios(t) {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(path, "../testdata/"), ".txt"), func(t *testing.T) {
			w, lines := newWorld(t), strings.Split(text, "\n")
			var played []string
			for i := 0; i < len(lines); i++ {
				line, number := lines[i], i+1
				if played = append(played, line); line == "" || line[0] == '#' {
					continue
				}
				var got, want []string
				for ; i+1 < len(lines) && strings.HasPrefix(lines[i+1], indent); i++ {
					want = append(want, lines[i+1])
				}
				for _, said := range w.do(line) {
					got = append(got, indent+said)
				}
				if played = append(played, got...); !*rewrite && !slices.Equal(got, want) {
					t.Errorf("%s:%d: %s\ngot:\n%s\nwant:\n%s", path, number, line, strings.Join(got, "\n"), strings.Join(want, "\n"))
				}
			}
			if *rewrite {
				w.check(os.WriteFile(path, []byte(strings.Join(played, "\n")), 0o600))
			}
		})
	}
}

// signs has, for each Outcome, output that only it leads to.
var signs = map[string]string{
	"DropDuplicate":    `1 duplicate`,
	"RejectStale":      `rejected \S+ \(stale\)`,
	"RejectConflict":   `rejected \S+ \(conflict\)`,
	"HoldBelowFirst":   `waits: below_first .*`,
	"ParkAtGap":        `violation gap`,
	"Park":             `parked \S+\n[^ ].*`,
	"Ignore":           `ignored \S+`,
	"HoldUnknownEvent": `waits: unknown_event \(the machine has no event .*`,
	"HoldUnknownState": `waits: unknown_event \(the machine has no state .*`,
	"HoldIllegal":      `waits: illegal_transition .*`,
	"Defer":            `violation early_event`,
	"RejectIllegal":    `rejected \S+ \(illegal_transition\)`,
	"Apply":            `applied \S+`,
}

// The outcomes are read from the source, so a new one fails until it has a scenario.
func TestEveryOutcomeHasAScenario(t *testing.T) {
	var all strings.Builder
	for _, text := range scenarios(t) {
		all.WriteString(text)
	}
	outcomes := declaredOutcomes(t)
	for _, name := range outcomes {
		if sign, ok := signs[name]; !ok || !regexp.MustCompile("(?m)^"+indent+sign+"$").MatchString(all.String()) {
			t.Errorf("no scenario reaches %s", name)
		}
	}
	if len(outcomes) != len(signs) {
		t.Errorf("%d signs for the outcomes %v", len(signs), outcomes)
	}
}

func declaredOutcomes(t *testing.T) (names []string) {
	file, err := parser.ParseFile(token.NewFileSet(), "../judge.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, decl := range file.Decls {
		block, ok := decl.(*ast.GenDecl)
		if !ok || block.Tok != token.CONST {
			continue
		}
		if of, ok := block.Specs[0].(*ast.ValueSpec).Type.(*ast.Ident); ok && of.Name == "Outcome" {
			for _, spec := range block.Specs {
				names = append(names, spec.(*ast.ValueSpec).Names[0].Name)
			}
		}
	}
	return names
}
