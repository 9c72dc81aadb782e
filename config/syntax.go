package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// document returns the root of the file's one YAML document.
func document(data []byte) (*yaml.Node, *Error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, &Error{Err: err}
	}
	roots, err := documents(text)
	switch {
	case err != nil:
		return nil, syntaxError(text, err)
	case len(roots) == 0:
		return nil, faultf("", "the file is empty: declare at least one machine under machines")
	case len(roots) > 1:
		return nil, &Error{Line: roots[1].Line, Err: errors.New("a second YAML document: list all machines in one, with no --- between them")}
	}
	return roots[0], nil
}

// documents returns the roots of the documents that are not empty.
func documents(text []byte) ([]*yaml.Node, error) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		if len(doc.Content) > 0 && !isNull(doc.Content[0]) {
			roots = append(roots, doc.Content[0])
		}
	}
}

var libraryPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// bareStar matches a line in which a value is * alone.
var bareStar = regexp.MustCompile(`^[^#]*(^|[-:,\[])\s*\*\s*($|[,\]}#])`)

// syntaxError finds the line as the end of the shortest start of the file that
// fails in the same way. The library gives no line for some faults, and for
// others the one where the enclosing block began.
func syntaxError(text []byte, err error) *Error {
	lines := bytes.SplitAfter(text, []byte("\n"))
	at := sort.Search(len(lines)-1, func(i int) bool {
		_, partial := documents(bytes.Join(lines[:i+1], nil))
		return partial != nil && partial.Error() == err.Error()
	})
	cause := libraryPrefix.ReplaceAllString(err.Error(), "")
	before, _, pasted := bytes.Cut(bytes.Join(lines[:at+1], nil), []byte("\u00a0"))
	switch line := string(lines[at]); {
	case bareStar.MatchString(line):
		cause = `a bare * starts an alias; write "*" in quotes`
	case strings.Contains(cause, "anchor"):
		// The library quotes the name, which may be a password.
		cause = "an alias has no anchor; quote a value that starts with *"
	case strings.Contains(cause, "UTF-8"):
		cause += "; save the file as UTF-8"
	case pasted:
		cause += fmt.Sprintf("; line %d holds a no-break space", bytes.Count(before, []byte("\n"))+1)
	case strings.HasPrefix(line, "```"):
		cause += "; remove the Markdown fence"
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		cause += "; indent with spaces, not tabs"
	case strings.Contains(line, "${") && strings.Contains(cause, "','"):
		cause += `; inside [ ] or { }, write "${VAR}" in quotes`
	}
	return &Error{Line: at + 1, Err: errors.New("not valid YAML: " + cause)}
}
