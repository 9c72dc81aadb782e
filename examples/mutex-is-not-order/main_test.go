package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestOnlyInorderKeepsOrder(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), 60, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, row := range []string{`a lock per order .* [1-9]\d* +[1-9]\d*`, `one lock .* [1-9]\d* +[1-9]\d*`, `inorder .* 0 +0`} {
		if !regexp.MustCompile("(?m)^" + row + "$").MatchString(out.String()) {
			t.Errorf("no row matches %q:\n%s", row, &out)
		}
	}
}
