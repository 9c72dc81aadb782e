package main

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/mattn/go-isatty"
)

const (
	redrawEvery = 250 * time.Millisecond // on a terminal
	lineEvery   = 5 * time.Second        // elsewhere
	eraseLine   = "\r\x1b[K"
)

// messages is standard error. On a terminal its last line shows progress, and
// gives way to whatever else is written.
type messages struct {
	w        io.Writer
	terminal bool
	every    time.Duration

	mu    sync.Mutex
	drawn bool
}

func newMessages(w io.Writer) *messages {
	if f, ok := w.(*os.File); ok && isatty.IsTerminal(f.Fd()) && os.Getenv("TERM") != "dumb" {
		return &messages{w: w, terminal: true, every: redrawEvery}
	}
	return &messages{w: w, every: lineEvery}
}

func (m *messages) Write(p []byte) (int, error) { return m.write(string(p), false) }

func (m *messages) write(text string, erasable bool) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.drawn {
		_, _ = io.WriteString(m.w, eraseLine)
	}
	m.drawn = erasable
	return io.WriteString(m.w, text)
}

// progress shows what report returns until stop is called. Off a terminal it
// prints a line now and then, if there is news, so short work prints nothing.
func (m *messages) progress(report func() string) (stop func()) {
	done := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() {
		ticker := time.NewTicker(m.every)
		defer ticker.Stop()
		for last := ""; ; {
			select {
			case <-done:
				_, _ = m.write("", false)
				return
			case <-ticker.C:
			}
			if line := printable(report()); m.terminal {
				_, _ = m.write(line, true)
			} else if line != last {
				_, _ = m.write(line+"\n", false)
				last = line
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		wg.Wait()
	})
}
