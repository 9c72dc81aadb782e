package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
)

const root = "../../.."

// rule returns a piece's fault, or nil. The first result is false for a piece
// that it is not about.
type rule func(Piece) (applies bool, fault error)

// enforce applies a rule to the manual, and to each faulty page, where it must object.
func enforce(t *testing.T, check rule, faulty ...string) {
	checked := 0
	for _, p := range Read(t, root) {
		applies, fault := check(p)
		if applies {
			checked++
		}
		if fault != nil {
			t.Errorf("%s: %v", p.Where(), fault)
		}
	}
	if checked == 0 {
		t.Error("the manual has nothing to check")
	}
	for _, page := range faulty {
		path := filepath.Join(t.TempDir(), "faulty.md")
		if err := os.WriteFile(path, []byte(page), 0o600); err != nil {
			t.Fatal(err)
		}
		if !slices.ContainsFunc(ReadPage(t, path), func(p Piece) bool { _, fault := check(p); return fault != nil }) {
			t.Errorf("no fault was found in %q", page)
		}
	}
}

// goFiles returns the text of each Go file that is compiled, but for this one.
func goFiles(t *testing.T) (files []string) {
	err := fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "testdata", "manual"}, entry.Name()):
			return fs.SkipDir
		case filepath.Ext(path) == ".go":
			source, err := os.ReadFile(filepath.Join(root, path))
			files = append(files, string(source))
			return err
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// trimmedLines leaves out blank lines.
func trimmedLines(s string) (lines []string) {
	for line := range strings.Lines(s) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// matched returns how many of a snippet's first lines a file has, in order.
func matched(snippet, file []string) (n int) {
	for _, line := range file {
		if n < len(snippet) && line == snippet[n] {
			n++
		}
	}
	return n
}

func TestGoBlocksAreExcerptsOfCompiledCode(t *testing.T) {
	var files [][]string
	for _, file := range goFiles(t) {
		files = append(files, trimmedLines(file))
	}
	enforce(t, func(p Piece) (bool, error) {
		if p.Language != "go" {
			return false, nil
		}
		snippet, best := trimmedLines(p.Text), 0
		for _, file := range files {
			best = max(best, matched(snippet, file))
		}
		if best < len(snippet) {
			return true, fmt.Errorf("no Go file has this block as far as %q", snippet[best])
		}
		return true, nil
	}, "```go\nc.NoSuchMethod()\n```", "```go\npackage consumer\npackage admin\n```")
}

func TestYAMLBlocksLoad(t *testing.T) {
	t.Setenv("KAFKA_CLIENT_SECRET", "secret")
	t.Setenv("MSK_BROKERS", "kafka.example.com:9098")
	enforce(t, func(p Piece) (bool, error) {
		if p.Language != "yaml" {
			return false, nil
		}
		text := p.Text
		if !strings.Contains(text, "machines:") { // it shows only other sections
			text += "\nmachines: [{name: m, initial: a, transitions: [{event: e, from: a, to: b}]}]"
		}
		_, err := config.Parse("block", []byte(text))
		return true, err
	}, "```yaml\nmachines: [{name: order, initial: new}]\n```", "```yaml\nkafka: {broker: localhost}\n```")
}

var notInAnchor = regexp.MustCompile(`[^\pL\pN_ -]`)

// anchor is a heading's, as GitHub makes it.
func anchor(heading string) string {
	return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

func TestLinksResolve(t *testing.T) {
	enforce(t, func(p Piece) (bool, error) {
		if p.Kind != Link || strings.Contains(p.Text, "://") {
			return false, nil
		}
		file, fragment, _ := strings.Cut(p.Text, "#")
		target := p.Path
		if file != "" {
			target = filepath.Join(filepath.Dir(p.Path), file)
		}
		if _, err := os.Stat(target); err != nil || fragment == "" {
			return true, err
		}
		if !slices.ContainsFunc(ReadPage(t, target), func(h Piece) bool { return h.Kind == Heading && anchor(h.Text) == fragment }) {
			return true, fmt.Errorf("%s has no heading for #%s", target, fragment)
		}
		return true, nil
	}, "[gone](gone.md)", "![gone](gone.png)", "# Here\n[there](#there)")
}

var testName = regexp.MustCompile(`\b(Test|Benchmark|Fuzz)[A-Z]\w*`)

func TestCitedTestsExist(t *testing.T) {
	code := strings.Join(goFiles(t), "\n")
	enforce(t, func(p Piece) (bool, error) {
		names := testName.FindAllString(p.Text, -1)
		for _, name := range names {
			if !strings.Contains(code, "\nfunc "+name+"(") {
				return true, fmt.Errorf("there is no %s", name)
			}
		}
		return len(names) > 0, nil
	}, "| a |\n|---|\n| `TestOfNothing` |")
}
