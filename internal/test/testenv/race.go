package testenv

import (
	"runtime/debug"
	"slices"
)

// Race reports whether the race detector is on. It makes SQLite twenty times slower,
// and has nothing to find in a test that runs one task at a time.
func Race() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
