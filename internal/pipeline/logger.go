package pipeline

import (
	"log/slog"
	"sync"
	"time"
)

// repeatAfter is the least time between two warnings with the same message.
const repeatAfter = 5 * time.Second

// logger keeps a fault that hits every event from flooding the log. The store
// has the whole story.
type logger struct {
	*slog.Logger
	mu   sync.Mutex
	said map[string]repetition
}

type repetition struct {
	at      time.Time
	omitted int
}

func newLogger(l *slog.Logger) *logger { return &logger{Logger: l, said: map[string]repetition{}} }

func (l *logger) warn(message string, args ...any) {
	l.mu.Lock()
	last := l.said[message]
	due := time.Since(last.at) >= repeatAfter
	if due {
		l.said[message] = repetition{at: time.Now()}
	} else {
		l.said[message] = repetition{last.at, last.omitted + 1}
	}
	l.mu.Unlock()
	if !due {
		return
	}
	if last.omitted > 0 {
		args = append(args, "omitted", last.omitted)
	}
	l.Warn(message, args...)
}
