package console

import (
	"fmt"
	"html/template"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/words"
)

var formats = template.FuncMap{
	"count":    humanize.Comma,
	"records":  func(n int64) string { return words.Count(n, "record") },
	"age":      age,
	"due":      due,
	"bytes":    func(n int64) string { return words.Count(n, "byte") },
	"clock":    func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05") },
	"key":      func(key admin.Text) string { return visible(string(key)) },
	"keyParts": keyParts,
	"visible":  visible,
	"clip":     clip,
	"payload":  payload,
}

// wideSpace is the space of Chinese and Japanese text. Other unusual spaces look like the usual one.
const wideSpace = "\u3000"

// visible quotes text that a browser would garble or hide a part of, and text that looks quoted.
func visible(s string) string {
	parts := strings.Split(s, wideSpace)
	hidden := strings.ContainsFunc(strings.Join(parts, ""), func(r rune) bool { return !unicode.IsPrint(r) })
	if !hidden && utf8.ValidString(s) && strings.TrimSpace(s) == s && !strings.HasPrefix(s, `"`) {
		return s
	}
	for i, part := range parts {
		quoted := strconv.Quote(part)
		parts[i] = quoted[1 : len(quoted)-1]
	}
	return `"` + strings.Join(parts, wideSpace) + `"`
}

// unquoted undoes visible.
func unquoted(s string) string {
	if plain, err := strconv.Unquote(s); err == nil && strings.HasPrefix(s, `"`) {
		return plain
	}
	return s
}

var spaceOrWord = regexp.MustCompile("[ " + wideSpace + "]|[^ " + wideSpace + "]+")

// keyParts divides a key so that each space can be marked.
func keyParts(key admin.Text) []string { return spaceOrWord.FindAllString(visible(string(key)), -1) }

// clip shortens s to n characters.
func clip(n int, s string) string {
	if runes := []rune(s); len(runes) > n {
		return string(runes[:n-1]) + "…"
	}
	return s
}

// maxPayload is in characters, and payloadBytes has room for one more.
const (
	maxPayload   = 8 << 10
	payloadBytes = utf8.UTFMax * (maxPayload + 1)
)

func payload(value admin.Text) string {
	s := string(value)
	if value.IsZero() {
		s = strconv.Quote(s)
	}
	return clip(maxPayload, s)
}

// age is the time since t, to the two largest units.
func age(t time.Time) string { return roughly(time.Since(t)) }

// due says how far off t is, either way.
func due(t time.Time) string {
	if left := time.Until(t); left > 0 {
		return "in " + roughly(left)
	}
	return age(t) + " ago"
}

func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch d = max(d, 0); {
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm %ds", d/time.Minute, d%time.Minute/time.Second)
	case d < day:
		return fmt.Sprintf("%dh %dm", d/time.Hour, d%time.Hour/time.Minute)
	default:
		return fmt.Sprintf("%dd %dh", d/day, d%day/time.Hour)
	}
}
