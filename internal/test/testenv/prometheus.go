package testenv

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"
)

// Prometheus is a private Prometheus server. It scrapes and evaluates its rules
// four times a second, though it takes about five seconds to begin scraping.
type Prometheus struct {
	*Process
	// URL is the root of its HTTP API.
	URL string
}

// StartPrometheus starts a server that loads the rule files and scrapes /metrics
// at each target, a host and port, as the job "inorder".
func StartPrometheus(targets []string, ruleFiles ...string) (*Prometheus, error) {
	path, err := LookPath("prometheus")
	if err != nil {
		return nil, err
	}
	config, err := prometheusConfig(targets, ruleFiles)
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	s := &Prometheus{URL: "http://" + Addr(port)}
	s.Process, err = StartProcess(Spec{
		Name: "prometheus", Path: path,
		Args:  []string{"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=" + Addr(port)},
		Setup: func(p *Process) error { return p.WriteFile("prometheus.yml", config) },
		Ready: s.ready,
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// NewPrometheus is [StartPrometheus] for a test.
func NewPrometheus(tb testing.TB, targets []string, ruleFiles ...string) *Prometheus {
	tb.Helper()
	s, err := StartPrometheus(targets, ruleFiles...)
	return Own(tb, s, err)
}

// prometheusConfig returns JSON, which is YAML too.
func prometheusConfig(targets, ruleFiles []string) (string, error) {
	rules := make([]string, len(ruleFiles))
	for i, file := range ruleFiles {
		var err error
		if rules[i], err = filepath.Abs(file); err != nil {
			return "", err
		}
	}
	type object = map[string]any
	config, err := json.Marshal(object{
		"global":         object{"scrape_interval": "250ms", "evaluation_interval": "250ms"},
		"rule_files":     rules,
		"scrape_configs": []object{{"job_name": "inorder", "static_configs": []object{{"targets": targets}}}},
	})
	return string(config), err
}

func (s *Prometheus) ready(ctx context.Context) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+"/-/ready", nil)
	if err != nil {
		return err
	}
	req.Close = true
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("status %s", res.Status)
	}
	return nil
}
