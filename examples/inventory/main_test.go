//go:build unix

package main

import (
	"os"
	"strings"
	"testing"

	"github.com/inorder/inorder/internal/test/testenv"
)

// The test binary also serves as the shops.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "shop" {
		main()
		return
	}
	m.Run()
}

func TestOnlyTheGuardPreventsTheOversell(t *testing.T) {
	var out strings.Builder
	testenv.Check(t, demonstrate(t.Context(), &out))
	alone, guarded, _ := strings.Cut(out.String(), "With the lock and the guard")
	if !strings.Contains(alone, "oversold") || strings.Contains(alone, "oversold 0") ||
		!strings.Contains(guarded, "MySQL refused its write") || !strings.Contains(guarded, "sold 10 of 10, oversold 0") {
		t.Fatal(out.String())
	}
}
