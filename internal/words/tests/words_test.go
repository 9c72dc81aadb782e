package words_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/internal/words"
)

func TestCount(t *testing.T) {
	for want, got := range map[string]string{
		"0 events": words.Count(0, "event"), "1 entity": words.Count(1, "entity"), "2 keys": words.Count(2, "key"),
		"5,000,000,000 entities": words.Count(int64(5e9), "entity"), "3 history rows": words.Count(3, "history row"),
		"1 row has": words.CountAs(1, "row has", "rows have"), "2 rows have": words.CountAs(2, "row has", "rows have"),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestShellReadsEveryWordBack(t *testing.T) {
	texts := []string{"", "order-7", "it's", "''", "$PWD", "~", "a=b", "{a,b}", "[a-z]*", "a b\n", "注文"}
	for b := 1; b < 256; b++ {
		text := string([]byte{byte(b)})
		texts = append(texts, text, "a"+text, text+"a")
	}
	script := `printf '%s\0'`
	for _, text := range texts {
		script += " " + words.Shell(text)
	}
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "sh"))
	cmd.Stdin, cmd.Dir = strings.NewReader(script), t.TempDir()
	out, err := cmd.Output()
	testenv.Check(t, err)
	if got := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"); !slices.Equal(got, texts) {
		t.Errorf("got %q, want %q", got, texts)
	}
	if got := words.Shell("eu/order-7"); got != "eu/order-7" {
		t.Errorf("a plain word became %s", got)
	}
}
