package console

import "testing"

func FuzzNoTwoTextsLookAlike(f *testing.F) {
	for _, s := range []string{"a", `"a"`, "`a`", `\u3000 `, "\u3000", "\xe3\u3000\x80\x80", "a\r\n"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		if got := unquoted(visible(s)); got != s {
			t.Errorf("%q is shown as %s, which reads as %q", s, visible(s), got)
		}
	})
}
