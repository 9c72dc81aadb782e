package place

import (
	"errors"
	"strings"
)

const allOpen, allClose = "{all: [", "]}"

// All returns the expression for several places taken together. It reads as the
// YAML does, and a store remembers it as a machine's key mapping.
func All(exprs ...string) string { return allOpen + strings.Join(exprs, ", ") + allClose }

// IsAll reports whether expr was made by [All].
func IsAll(expr string) bool {
	return strings.HasPrefix(expr, allOpen) && strings.HasSuffix(expr, allClose)
}

// Parts parses an expression that is one place, or was made by [All].
func Parts(expr string) ([]Place, error) {
	exprs := []string{expr}
	if IsAll(expr) {
		exprs = split(expr[len(allOpen):len(expr)-len(allClose)], ',')
		if len(exprs) == 1 && exprs[0] == "" {
			return nil, errors.New("all needs a list of places")
		}
	}
	parts := make([]Place, len(exprs))
	for i, expr := range exprs {
		var err error
		if parts[i], err = New(strings.TrimSpace(expr)); err != nil {
			return nil, err
		}
	}
	return parts, nil
}
