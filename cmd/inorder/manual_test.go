package main

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/mattn/go-shellwords"

	"github.com/inorder/inorder/internal/test/manual"
)

func grammar(t *testing.T) *kong.Kong {
	return newApp(nil, io.Discard, io.Discard).parser(t.Context(), new(commands), func(int) {})
}

// commandLine matches a call, alone or in a pipeline, without its comment.
var commandLine = regexp.MustCompile(`(?m)(?:^|\| |&& )inorder ([^#|\n]+)`)

func TestManualsCommandLinesParse(t *testing.T) {
	checked := 0
	for _, p := range manual.Read(t, "../..") {
		text := p.Text
		if p.Kind == manual.Span {
			text = strings.ReplaceAll(text, "\n", " ")
		} else if p.Language != "sh" {
			continue
		}
		for _, line := range commandLine.FindAllStringSubmatch(text, -1) {
			args, err := shellwords.Parse(line[1])
			parser := grammar(t)
			isCommand := func(n *kong.Node) bool { return n.Name == line[1] }
			// A sentence may name a command without its arguments.
			if p.Kind == manual.Span && (line[1] == "COMMAND --help" || slices.ContainsFunc(parser.Model.Children, isCommand)) {
				continue
			}
			if checked++; err == nil {
				_, err = parser.Parse(args)
			}
			if err != nil {
				t.Errorf("%s: inorder %s: %v", p.Where(), line[1], err)
			}
		}
	}
	if checked == 0 {
		t.Error("the manual has no command line")
	}
}

var flagName = regexp.MustCompile(`--[a-z][a-z0-9-]*`)

func TestManualHasEveryFlagAndNoOther(t *testing.T) {
	var documented, declared []string
	for _, p := range manual.ReadPage(t, "../../docs/cli.md") {
		if p.Kind == manual.Span {
			documented = append(documented, flagName.FindAllString(p.Text, -1)...)
		}
	}
	model := grammar(t).Model
	for _, command := range append(model.Leaves(false), model.Node) {
		for _, flag := range command.Flags {
			declared = append(declared, "--"+flag.Name)
		}
	}
	slices.Sort(documented)
	slices.Sort(declared)
	shell{T: t}.equal(slices.Compact(documented), slices.Compact(declared))
}
