package testenv

import (
	"os"
	"testing"
)

// Thorough reports whether INORDER_TEST_THOROUGH=1 asks for every seed and case on every store, and for clusters.
// Without it, the tests that have many share them out among the stores.
func Thorough() bool { return os.Getenv("INORDER_TEST_THOROUGH") == "1" }

// NeedsCluster skips a test that starts several brokers, unless the run is thorough.
func NeedsCluster(tb testing.TB) {
	tb.Helper()
	if !Thorough() {
		tb.Skip("it starts a cluster of Kafka brokers: set INORDER_TEST_THOROUGH=1, as .ci/run does")
	}
}
