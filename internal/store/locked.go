package store

import "errors"

// ErrLocked reports a store that is sound, but was not free to write in the time
// allowed. Unlike a store that cannot be reached, it is worth waiting for at start.
var ErrLocked = errors.New("another program is writing to the database, and SQLite allows one writer at a time")
