package config

import (
	"cmp"
	"os"
	"regexp"
)

// reference matches $${, ${NAME}, ${NAME:-fallback}, or a ${ that starts none.
// A bare $ is text, since passwords hold them.
var reference = regexp.MustCompile(`\$\$\{|\$\{(?:([A-Za-z_]\w*)(:-[^{}]*)?\})?`)

// expand replaces the variables in a value, once: what they hold is never read
// as YAML or expanded again. If ok is false and there is no fault, a variable
// is unset, and is noted in b.unset for the caller to judge.
func (b *binder) expand(value, path string) (text string, ok bool, fault *Error) {
	noted := len(b.unset)
	text = reference.ReplaceAllStringFunc(value, func(match string) string {
		parts := reference.FindStringSubmatch(match)
		name, fallback := parts[1], parts[2]
		found, set := os.LookupEnv(name)
		switch {
		case match == "$${":
			return "${"
		case name == "":
			fault = faultf(path, "want ${NAME} or ${NAME:-fallback} after ${; write $${ for the characters themselves")
		case fallback != "":
			return cmp.Or(found, fallback[len(":-"):])
		case !set:
			b.unset = append(b.unset, faultf(path, "the environment variable %s is not set", name))
		}
		return found
	})
	return text, fault == nil && len(b.unset) == noted, fault
}
