package duration

import (
	"testing"
	"time"
)

func TestBothWays(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0s": 0, "1.5ms": 1500 * time.Microsecond, "15m": 15 * time.Minute, "1h30s": time.Hour + 30*time.Second,
		"30d": 720 * time.Hour, "1d12h": 36 * time.Hour,
	} {
		if got, err := Parse(text); got != want || err != nil || Format(want) != text {
			t.Errorf("Parse(%q) = %v, %v; Format(%v) = %q", text, got, err, want, Format(want))
		}
	}
	for _, text := range []string{"", "5", "d", "-1s", "-1d", "1d-1h", "1h1d", "1w", "99999d2000000h"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %v", text, got)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"1.5d", "2d3h4m5.006s", "90m"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := Parse(text)
		if err != nil || d >= 100_000*day {
			return
		}
		if again, err := Parse(Format(d)); again != d || d < 0 {
			t.Fatalf("%q is %v, written %q, which is %v, %v", text, d, Format(d), again, err)
		}
	})
}
