package sqltx

import "slices"

// Savepoints are those that one handler has open, oldest first. It may go back
// only to these: any other is the store's, or was left by another event.
type Savepoints []string

// Begin notes a new savepoint, which hides an older one of that name.
func (s *Savepoints) Begin(name string) { *s = append(*s, name) }

// RollBackTo forgets the savepoints after name, and reports whether it is open.
func (s *Savepoints) RollBackTo(name string) bool {
	for i, open := range slices.Backward(*s) {
		if open == name {
			*s = (*s)[:i+1]
			return true
		}
	}
	return false
}

// Release is RollBackTo, and forgets name too.
func (s *Savepoints) Release(name string) bool {
	open := s.RollBackTo(name)
	if open {
		*s = (*s)[:len(*s)-1]
	}
	return open
}
