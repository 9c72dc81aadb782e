package layout

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
)

// A service's go.sum covers the tests of every package that it links. So a test
// that needs another module, as one on a server does, goes in the directory tests
// below its package, which nothing links.
func TestTestsAddNoModuleToAService(t *testing.T) {
	t.Parallel()
	// Its tests need both its insides and a server.
	const exempt = module + "lock/redislock"
	const format = `{{.ImportPath}} {{with .Module}}{{.Path}} {{join $.Deps " "}} | {{join $.TestImports " "}} {{join $.XTestImports " "}}{{end}}`
	moduleOf, links, testsImport := map[string]string{}, map[string][]string{}, map[string][]string{}
	for _, line := range list(t, "-deps", "-test", "-f", format, "./...") {
		if bar := slices.Index(line, "|"); bar > 0 && !strings.HasPrefix(line[1], "[") && !strings.HasSuffix(line[0], ".test") {
			moduleOf[line[0]], links[line[0]], testsImport[line[0]] = line[1], append(line[2:bar:bar], line[0]), line[bar+1:]
		}
	}
	modules := func(packages ...string) map[string]bool {
		all := map[string]bool{}
		for _, pkg := range packages {
			for _, linked := range links[pkg] {
				all[moduleOf[linked]] = true
			}
		}
		return all
	}
	checked := 0
	for _, pkg := range slices.Sorted(maps.Keys(links)) {
		public := strings.HasPrefix(pkg, module) && !strings.Contains(pkg, "/internal/") && !strings.HasSuffix(pkg, "/tests")
		if !public || pkg == exempt || within(pkg, []string{module + "cmd", module + "examples"}) {
			continue
		}
		needed := modules(pkg, module+"consumer", module+"consumer/kafkaio")
		for _, linked := range links[pkg] {
			if !strings.HasPrefix(linked, module) {
				continue
			}
			for _, imported := range testsImport[linked] {
				checked++
				extra := modules(imported)
				if maps.DeleteFunc(extra, func(m string, _ bool) bool { return needed[m] }); len(extra) > 0 {
					t.Fatalf("a test of %s imports %s, which adds %v to a service that links %s; move it to %[1]s/tests",
						linked, imported, slices.Sorted(maps.Keys(extra)), pkg)
				}
			}
		}
	}
	if checked == 0 {
		t.Error("no test was checked")
	}
}

func TestEachStoreLinksOnlyItsDriver(t *testing.T) {
	t.Parallel()
	const pgx, mysql, sqlite = "github.com/jackc", "github.com/go-sql-driver", "modernc.org"
	for pkg, others := range map[string][]string{
		"pgstore": {mysql, sqlite}, "mysqlstore": {pgx, sqlite}, "sqlitestore": {pgx, mysql},
		// SQLite is the test kit's default.
		"consumertest": {pgx, mysql}, "consumertest/pgtest": {mysql, sqlite}, "consumertest/mysqltest": {pgx, sqlite},
	} {
		forbid(t, dependencies(t, "./consumer/"+pkg), others...)
	}
	forbid(t, dependencies(t, "./consumer/kafkaio", "./console", "./metrics", "./tracing"), pgx, mysql, sqlite)
}

func TestNoORMIsInTheModuleGraph(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("../../../go.mod")
	if err != nil || strings.Contains(string(text), "gorm.io") {
		t.Errorf("GORM belongs in the module examples/database (%v)", err)
	}
}
