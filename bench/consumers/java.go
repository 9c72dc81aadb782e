package main

import (
	"context"
	"embed"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// maxThreads is where more threads stop helping handlers that wait.
	maxThreads = 256
	// fullWarmUp is what the JVM's optimizing compiler needs on two cores. With
	// less it is still competing for them, and the quick one alone does better.
	fullWarmUp = 20 * time.Second
)

//go:embed java/pom.xml java/Peer.java
var javaFiles embed.FS

// javaJob is what java/Peer.java needs besides the job.
type javaJob struct {
	URL, User, Password      string
	Threads                  int
	WaitMillis, WarmUpMillis int64
	Creates, Moves           map[string]jdbcStatement
}

// jdbcStatement has, for each question mark, the number that it replaces.
type jdbcStatement struct {
	SQL        string
	Parameters []int
}

// buildJava compiles the Java peer into the user's cache, once for each version
// of its sources, and returns its class path.
func buildJava(ctx context.Context) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	pom, _ := javaFiles.ReadFile("java/pom.xml") // embedded
	source, _ := javaFiles.ReadFile("java/Peer.java")
	dir := filepath.Join(cache, "inorder", fmt.Sprintf("bench-%08x", crc32.ChecksumIEEE(append(pom, source...))))
	classPath := dir + string(os.PathListSeparator) + filepath.Join(dir, "libs", "*")
	if _, err := os.Stat(filepath.Join(dir, "Peer.class")); err == nil {
		return classPath, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.CopyFS(dir, javaFiles); err != nil {
		return "", err
	}
	for _, args := range [][]string{
		{"mvn", "--batch-mode", "--quiet", "--file", "java/pom.xml", "-DoutputDirectory=" + filepath.Join(dir, "libs"),
			"org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies"},
		{"javac", "-cp", classPath, "-d", dir, "java/Peer.java"},
	} {
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s: %w\n%s", args[0], err, out)
		}
	}
	return classPath, nil
}

// javaCommand gives the Java peer the hand-written peer's statements.
func (b *bench) javaCommand(j job, w workload) ([]string, *javaJob, error) {
	machine, err := j.Machine.Compile()
	if err != nil {
		return nil, nil, err
	}
	db, err := pgx.ParseConfig(j.Database)
	if err != nil {
		return nil, nil, err
	}
	creates, moves := fusedStatements(machine, w.write)
	command := []string{"java", "-XX:+UseParallelGC", "-Xms512m", "-cp", b.classPath}
	if b.warmUp < fullWarmUp {
		command = append(command, "-XX:TieredStopAtLevel=1")
	}
	return append(command, "Peer"), &javaJob{
		URL: fmt.Sprintf("jdbc:postgresql://%s:%d/%s", db.Host, db.Port, db.Database), User: db.User, Password: db.Password,
		Threads: min(j.Workers, maxThreads), WaitMillis: w.wait.Milliseconds(), WarmUpMillis: b.warmUp.Milliseconds(),
		Creates: forJDBC(creates), Moves: forJDBC(moves),
	}, nil
}

var parameter = regexp.MustCompile(`\$\d`)

func forJDBC(statements map[string]string) map[string]jdbcStatement {
	converted := map[string]jdbcStatement{}
	for kind, sql := range statements {
		s := jdbcStatement{SQL: parameter.ReplaceAllString(sql, "?")}
		for _, p := range parameter.FindAllString(sql, -1) {
			s.Parameters = append(s.Parameters, int(p[1]-'0'))
		}
		converted[kind] = s
	}
	return converted
}
