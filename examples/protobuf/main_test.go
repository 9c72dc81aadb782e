package main

import (
	"strings"
	"testing"
)

func TestExample(t *testing.T) {
	const want = "1 created: new -> open\n2 paid: open -> ready\n3 shipped: ready -> done\nok: 2500 cents"
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil || !strings.HasPrefix(out.String(), want) {
		t.Fatalf("%v\n%s", err, &out)
	}
}
