package layout

import (
	"maps"
	"slices"
	"testing"
)

func TestOnlyTheRegistryLinksAvroAndProtobufCompilers(t *testing.T) {
	t.Parallel()
	own := []string{module + "consumer/registry", "github.com/twmb/avro", "github.com/bufbuild", "google.golang.org/genproto"}
	deps := dependencies(t, "./...")
	for _, root := range own {
		if !slices.ContainsFunc(deps[module+"cmd/inorder"], func(dep string) bool { return within(dep, []string{root}) }) {
			t.Errorf("the command does not link %s, so this check is out of date", root)
		}
	}
	maps.DeleteFunc(deps, func(pkg string, _ []string) bool { return within(pkg, []string{own[0], module + "cmd"}) })
	forbid(t, deps, own...)
}
