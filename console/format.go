package console

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/inorder/inorder/admin"
)

var formats = template.FuncMap{
	"count":   humanize.Comma,
	"age":     age,
	"clock":   func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05") },
	"key":     func(key admin.Text) string { return visible(string(key)) },
	"visible": visible,
	"clip":    clip,
	"payload": payload,
	"ticks":   func(s string) []string { return strings.Split(s, "`") },
	"odd":     func(i int) bool { return i%2 == 1 },
}

// visible quotes text that a browser would garble or hide a part of.
func visible(s string) string {
	if !utf8.ValidString(s) || strings.TrimSpace(s) != s || strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}

// clip shortens s to n characters.
func clip(n int, s string) string {
	if runes := []rune(s); len(runes) > n {
		return string(runes[:n-1]) + "…"
	}
	return s
}

const maxPayload = 8 << 10

func payload(value admin.Text) string {
	s := string(value[:min(len(value), utf8.UTFMax*maxPayload)])
	if value.IsZero() {
		s = strconv.Quote(s)
	}
	return clip(maxPayload, s)
}

// age is the time since t, to the two largest units.
func age(t time.Time) string {
	const day = 24 * time.Hour
	switch d := max(time.Since(t), 0); {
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
