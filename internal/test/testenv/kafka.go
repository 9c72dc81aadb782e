package testenv

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

// Kafka is a private Apache Kafka node.
type Kafka struct {
	*Process
	Broker
}

// StartKafka starts a node through scripts/kafka.sh, which must have fetched
// Kafka already. Settings are name=value.
func StartKafka(settings ...string) (*Kafka, error) {
	controller, err := FreePort()
	if err != nil {
		return nil, err
	}
	var spec Spec
	if testing.Testing() && !benchmarking() {
		spec.Env = quickJava("512m")
	}
	return startKafkaNode(spec, controller, settings)
}

// quickJava is an environment in which Java starts with less work, at the cost of peak speed.
func quickJava(heap string) []string {
	return []string{"KAFKA_HEAP_OPTS=-Xms192m -Xmx" + heap + " -XX:TieredStopAtLevel=1"}
}

func benchmarking() bool {
	pattern := flag.Lookup("test.bench")
	return pattern != nil && pattern.Value.String() != ""
}

// startKafkaNode completes a spec whose Args, if any, are options of the script.
func startKafkaNode(spec Spec, controller int, settings []string) (*Kafka, error) {
	script, err := kafkaScript()
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	k := &Kafka{Broker: Broker{Addr: Addr(port)}}
	spec.Name, spec.Path = "kafka", script
	spec.Args = append([]string{"run", "--dir", ".", "--port", strconv.Itoa(port), "--controller-port", strconv.Itoa(controller)}, spec.Args...)
	for _, setting := range settings {
		spec.Args = append(spec.Args, "--set", setting)
	}
	if spec.Ready == nil {
		spec.Ready = k.ready
	}
	if k.Process, err = StartProcess(spec); err != nil {
		return nil, err
	}
	return k, nil
}

// NewKafka is [StartKafka] for a test.
func NewKafka(tb testing.TB, settings ...string) *Kafka {
	tb.Helper()
	k, err := StartKafka(settings...)
	return Own(tb, k, err)
}

var sharedKafka = Shared(func() (*Kafka, error) { return StartKafka("log.cleaner.backoff.ms=500") })

// KafkaBroker returns the Apache Kafka at the host and port in
// INORDER_TEST_KAFKA, or else one that the package's tests share. Give topics
// and groups a [UniqueName].
func KafkaBroker(tb testing.TB) Broker {
	tb.Helper()
	if addr := os.Getenv("INORDER_TEST_KAFKA"); addr != "" {
		return Broker{Addr: addr}
	}
	return sharedKafka(tb).Broker
}

// Tool runs one of Kafka's own tools against the broker, such as
// "consumer-groups" or "console-producer", and returns its standard output.
func (b Broker) Tool(ctx context.Context, stdin, tool string, args ...string) (string, error) {
	script, err := kafkaScript()
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, script, append([]string{tool, "--bootstrap-server", b.Addr}, args...)...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", tool, err, out, &stderr)
	}
	return string(out), nil
}

func kafkaScript() (string, error) {
	if _, err := exec.LookPath("java"); err != nil {
		return "", fmt.Errorf("java, which Apache Kafka needs, is %w", ErrMissing)
	}
	_, file, _, _ := runtime.Caller(0)
	script := filepath.Join(filepath.Dir(file), "..", "..", "..", "scripts", "kafka.sh")
	if err := exec.Command(script, "fetched").Run(); err != nil {
		return "", fmt.Errorf("the Apache Kafka distribution is %w (run scripts/kafka.sh fetch)", ErrMissing)
	}
	return script, nil
}
