package testenv

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// installData runs a program that makes the directory "data" in the process's own. The user's cache
// keeps the result for as long as the program stays the same, since a copy takes a tenth of the time.
func (p *Process) installData(program string, args ...string) error {
	data := filepath.Join(p.Dir, "data")
	kept, err := keptData(program, strings.ReplaceAll(fmt.Sprintf("%q", args), p.Dir, ""))
	if err != nil { // there is no cache
		return p.Run(program, args...)
	}
	if _, err := os.Stat(kept); err == nil {
		return p.copyData(data, kept)
	}
	if err := p.Run(program, args...); err != nil {
		return err
	}
	// It appears whole or not at all. If that fails, the next server is installed afresh.
	partial := UniqueName(kept)
	if os.MkdirAll(filepath.Dir(kept), 0o700) == nil && os.CopyFS(partial, os.DirFS(data)) == nil {
		_ = os.Rename(partial, kept)
	}
	_ = os.RemoveAll(partial)
	return nil
}

func keptData(program, args string) (string, error) {
	cache, err := os.UserCacheDir()
	info, statErr := os.Stat(program)
	if err := errors.Join(err, statErr); err != nil {
		return "", err
	}
	version := sha256.Sum256(fmt.Appendln(nil, program, info.Size(), info.ModTime().UnixNano(), args))
	return filepath.Join(cache, "inorder", fmt.Sprintf("%s-%x", filepath.Base(program), version[:8])), nil
}

func (p *Process) copyData(data, kept string) error {
	if err := errors.Join(os.Mkdir(data, 0o700), os.CopyFS(data, os.DirFS(kept))); err != nil {
		return fmt.Errorf("copy %s: %w", kept, err)
	}
	return filepath.WalkDir(data, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return p.grant(path)
	})
}
