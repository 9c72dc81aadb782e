// Package layout checks which packages may depend on which, so that a service
// links only the drivers that it chooses.
package layout

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/inorder/inorder/"

var drivers = []string{
	"github.com/jackc", "github.com/segmentio/kafka-go", "github.com/twmb", "github.com/redis",
	"github.com/go-sql-driver", "github.com/prometheus", "modernc.org",
}

// helpers may be imported only by tests, examples and each other.
var helpers = []string{
	"testing", "net/http/httptest", "github.com/twmb/franz-go", "go.uber.org/goleak", "github.com/anishathalye/porcupine",
	module + "internal/test", module + "consumer/consumertest", module + "lock/locktest",
}

func within(pkg string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") })
}

// list returns the words of each line that go list prints.
func list(t *testing.T, args ...string) (lines [][]string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	var stderr strings.Builder
	cmd.Dir, cmd.Stderr = "../../..", &stderr
	out, err := cmd.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list %v: %v\n%s", args, err, &stderr)
	}
	for line := range strings.Lines(string(out)) {
		if fields := strings.Fields(line); len(fields) > 0 {
			lines = append(lines, fields)
		}
	}
	return lines
}

// dependencies maps each package that the patterns match to all that it links.
func dependencies(t *testing.T, patterns ...string) map[string][]string {
	t.Helper()
	const format = `{{if not .DepOnly}}{{.ImportPath}} {{join .Deps " "}}{{end}}`
	deps := map[string][]string{}
	for _, line := range list(t, append([]string{"-deps", "-f", format}, patterns...)...) {
		deps[line[0]] = line[1:]
	}
	return deps
}

func forbid(t *testing.T, deps map[string][]string, roots ...string) {
	t.Helper()
	for pkg, linked := range deps {
		if i := slices.IndexFunc(linked, func(dep string) bool { return within(dep, roots) }); i >= 0 {
			t.Errorf("%s depends on %s", pkg, linked[i])
		}
	}
}

func TestCoreImportsNoDriver(t *testing.T) {
	t.Parallel()
	forbid(t, dependencies(t, "./statemachine", "./sequence", "./config", "./consumer", "./lock",
		"./consumer/outbox", "./admin", "./lock/sqlguard"), drivers...)
}

func TestLocksPullInNothingOfTheConsumer(t *testing.T) {
	t.Parallel()
	forbid(t, dependencies(t, "./lock/..."), module+"consumer", module+"config", module+"statemachine", module+"sequence",
		"github.com/segmentio/kafka-go")
}

func TestOnlyThoseWhoAskLinkAWS(t *testing.T) {
	t.Parallel()
	const aws, adapter, command = "github.com/aws", module + "consumer/kafkaio/mskiam", module + "cmd/inorder"
	deps := dependencies(t, "./...")
	if !slices.Contains(deps[command], adapter) {
		t.Errorf("%s lacks %s", command, adapter)
	}
	delete(deps, adapter)
	delete(deps, command)
	forbid(t, deps, aws)
}

// An internal package is checked through the public ones that link it.
func TestLibraryImportsNoTestHelper(t *testing.T) {
	t.Parallel()
	deps := dependencies(t, "./...")
	maps.DeleteFunc(deps, func(pkg string, _ []string) bool {
		return within(pkg, helpers) || within(pkg, []string{module + "examples"}) || strings.Contains(pkg, "/internal/")
	})
	forbid(t, deps, helpers...)
}
