package admin

import (
	"regexp"
	"slices"
)

// The commands that a text may give whole. It only names others, which do nothing without a key or a file.
const (
	exportEntities = "inorder export entities"
	exportRejected = "inorder export rejected"
	rereadRecords  = "inorder retry --reason malformed"
)

// Passage is a part of a notice, a summary or a remedy's advice.
type Passage struct {
	Text string
	// Code says that it stood in backticks.
	Code bool
	// Runs says that it is a command which acts as it stands, on whichever store the working
	// directory names. Whoever shows it should add the flags for this store and machine.
	Runs bool
}

// Texts also quote keys, types and errors, whose backticks mean nothing.
var codeSpan = regexp.MustCompile("`[a-z][a-z. -]*`")

// Passages divides a text at its commands and settings.
func Passages(text string) (passages []Passage) {
	from := 0
	for _, span := range codeSpan.FindAllStringIndex(text, -1) {
		code := text[span[0]+1 : span[1]-1]
		runs := slices.Contains([]string{exportEntities, exportRejected, rereadRecords}, code)
		passages = append(passages, Passage{Text: text[from:span[0]]}, Passage{Text: code, Code: true, Runs: runs})
		from = span[1]
	}
	return append(passages, Passage{Text: text[from:]})
}
