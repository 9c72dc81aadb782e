package metrics_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/inorder/inorder/internal/test/testenv"
)

var ruleFiles = []string{"../rules/recording.yml", "../rules/alerts.yml"}

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("promtool %v: %v\n%s", args, err, out)
	}
}

// decode reads YAML or JSON.
func decode(t *testing.T, file string, into any) {
	t.Helper()
	text, err := os.ReadFile(file)
	check(t, err)
	check(t, yaml.Unmarshal(text, into))
}

// rules maps the names of a file's rules to their expressions.
func rules(t *testing.T, file string) map[string]string {
	t.Helper()
	var parsed struct {
		Groups []struct {
			Rules []struct{ Record, Alert, Expr string }
		}
	}
	decode(t, file, &parsed)
	exprs := map[string]string{}
	for _, group := range parsed.Groups {
		for _, rule := range group.Rules {
			exprs[rule.Record+rule.Alert] = rule.Expr
		}
	}
	if len(exprs) == 0 {
		t.Fatalf("%s has no rules", file)
	}
	return exprs
}

func TestRules(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "config", "../prometheus.yml")
	promtool(t, "", "test", "rules", "../rules/rules_test.yml")
}

func TestEveryAlertHasItsSectionInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operations.md")
	check(t, err)
	for alert := range rules(t, "../rules/alerts.yml") {
		if !strings.Contains(string(manual), "### "+alert) {
			t.Errorf("docs/operations.md has no section on %s", alert)
		}
	}
}
