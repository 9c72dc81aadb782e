// Package testenv runs throwaway servers on loopback, from the programs that
// are installed.
//
// Each server comes in two forms. StartX returns an error and suits commands.
// NewX takes a testing.TB, closes the server when the test ends and shows its
// log if the test failed. Tests that never disturb a server share one, through
// functions such as [PostgresURL]; their package's TestMain must call [Main].
//
// A test whose server is not installed is skipped, unless
// INORDER_REQUIRE_SERVERS=1 makes it fail. No server outlives the process that
// started it, however that process ends.
package testenv

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// ErrMissing means that a server's program is not installed.
var ErrMissing = errors.New("not installed")

// Server is anything that a test can own.
type Server interface {
	// Close ends the server and removes its files.
	Close() error
	// Log returns the end of the server's output.
	Log() string
}

// Check ends the test unless err is nil. [ErrMissing] skips it, unless
// INORDER_REQUIRE_SERVERS=1; anything else fails it.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, ErrMissing) && os.Getenv("INORDER_REQUIRE_SERVERS") != "1" {
		tb.Skipf("skipped: %v", err)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

// Own takes the results of a Start function, applies [Check], and closes the
// server when the test ends.
func Own[S Server](tb testing.TB, server S, err error) S {
	tb.Helper()
	Check(tb, err)
	tb.Cleanup(func() {
		if err := server.Close(); err != nil {
			tb.Error(err)
		}
	})
	showLogOnFailure(tb, server)
	return server
}

func showLogOnFailure(tb testing.TB, server Server) {
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Log(server.Log())
		}
	})
}

// LookPath finds a program on PATH, in the sbin directories, or in directories
// that match the patterns, of which the last match wins. Its error wraps
// [ErrMissing].
func LookPath(program string, patterns ...string) (string, error) {
	candidates := []string{program}
	for _, pattern := range slices.Concat(patterns, []string{"/usr/sbin", "/usr/local/sbin"}) {
		dirs, _ := filepath.Glob(pattern) // a bad pattern matches nothing
		for _, dir := range slices.Backward(dirs) {
			candidates = append(candidates, filepath.Join(dir, program))
		}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is %w", program, ErrMissing)
}

// Program is [LookPath] for a test.
func Program(tb testing.TB, program string, patterns ...string) string {
	tb.Helper()
	path, err := LookPath(program, patterns...)
	Check(tb, err)
	return path
}

// UniqueName returns the prefix with a random suffix that is valid in the name
// of a database, a topic or a group.
func UniqueName(prefix string) string {
	return prefix + "_" + strings.ToLower(rand.Text()[:12])
}

var shared struct {
	sync.Mutex
	inMain  bool
	servers []Server
}

// Main runs the tests and then closes the servers that they shared.
//
//	func TestMain(m *testing.M) { testenv.Main(m) }
func Main(m *testing.M) {
	shared.inMain = true
	// Tests mostly wait for servers and timers, not for a CPU. A package or the command line may ask for another number.
	if parallel := flag.Lookup("test.parallel"); parallel.Value.String() == parallel.DefValue {
		_ = parallel.Value.Set(strconv.Itoa(max(6, runtime.GOMAXPROCS(0)))) // any number is valid
	}
	// Tests have small heaps and make much garbage, so at the usual pace they collect all the time.
	if flag.Parse(); !benchmarking() && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(300)
	}
	// A killed server loses the same in memory as on a disk, and no test waits for another's writes to be synced.
	if dir := memoryDir(); dir != "" && !benchmarking() && os.Getenv("TMPDIR") == "" {
		_ = os.Setenv("TMPDIR", dir) // the name is valid
	}
	code := m.Run()
	shared.Lock()
	defer shared.Unlock()
	for _, server := range slices.Backward(shared.servers) {
		if err := server.Close(); err != nil {
			fmt.Fprintln(os.Stderr, "testenv:", err)
			code = 1
		}
	}
	if code != 0 {
		os.Exit(code)
	}
}

// Shared returns a function that gives every test the same server. The first
// call starts it and [Main] closes it.
func Shared[S Server](start func() (S, error)) func(testing.TB) S {
	once := sync.OnceValues(func() (S, error) {
		server, err := start()
		if err == nil {
			shared.Lock()
			defer shared.Unlock()
			shared.servers = append(shared.servers, server)
		}
		return server, err
	})
	return func(tb testing.TB) S {
		tb.Helper()
		if !shared.inMain {
			tb.Fatal("testenv: a shared server needs func TestMain(m *testing.M) { testenv.Main(m) }")
		}
		server, err := once()
		Check(tb, err)
		showLogOnFailure(tb, server)
		return server
	}
}
