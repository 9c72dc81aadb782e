package main

import (
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
)

func TestCommandsWithinTextActOnTheirOwnStore(t *testing.T) {
	t.Parallel()
	store, other := sqliteURL(t), sqliteURL(t)
	s := newShell(t, "store: "+store, orders+users)
	s.pipe(lines(`mine "two" pay`, "mine 3 ship"), "replay", "-", "--machine=order", "--store", store)
	s.pipe(lines(`theirs "two" pay`), "replay", "-", "--machine=order", "--store", other)
	p, get := s.serving("console", "--listen", "127.0.0.1:0")
	var page string
	s.eventually("the whole page", func() bool {
		page = get("/?key=mine")
		return strings.Contains(page, `data-refresh=""`)
	})
	p.interrupt()
	p.exits(exitDone)
	pasteFrom := func(text, end string) string {
		said, err := s.paste(regexp.MustCompile("inorder [^`<]*"+end).FindString(text), other)
		s.equal(err, nil)
		return said
	}

	s.has(pasteFrom(s.ok("status"), "rejected"), `"mine"`)
	for _, text := range []string{html.UnescapeString(page), s.ok("explain", "--machine=order", "mine")} {
		pasteFrom(text, "--reason malformed")
		s.has(s.ok("status", "--machine=order"), "pending repairs 1")
		s.has(s.ok("status", "--machine=order", "--store", other), "pending repairs 0")
	}
}

func TestStatusShowsWhereAKeyEnds(t *testing.T) {
	t.Parallel()
	store := sqliteURL(t)
	s := newShell(t, "store: "+store, orders)
	s.pipe(`{"key":"a ","seq":2,"type":"pay"}`+"\n"+lines("a 2 pay", `"a" 2 pay`), "replay", "-", "--store", store)
	s.has(s.ok("status"), `"a " new`, " a new", `"\"a\"" new`)
}

func TestAWebPageIsNoHealthCheck(t *testing.T) {
	for status, want := range map[int]string{http.StatusOK: "", http.StatusServiceUnavailable: "unavailable"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, "<!doctype html>\n<title>order</title>")
		}))
		var f flow
		if failed := f.readHealth(t.Context(), server.Listener.Addr().String()); f.Health != want || failed != (want != "") {
			t.Errorf("with status %d: %q, failed %v", status, f.Health, failed)
		}
		server.Close()
	}
}
