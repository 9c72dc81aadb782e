package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// All here reads Linux's /proc, and gives zero where there is none.

func procFile(format string, args ...any) string {
	text, _ := os.ReadFile("/proc/" + fmt.Sprintf(format, args...))
	return string(text)
}

// procValue returns what follows "name:" in a file of such lines.
func procValue(text, name string) string {
	for line := range strings.Lines(text) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func firstNumber(text string) int {
	word, _, _ := strings.Cut(text, " ")
	n, _ := strconv.Atoi(word)
	return n
}

func cpuModel() string { return cmp.Or(procValue(procFile("cpuinfo"), "model name"), runtime.GOARCH) }

func peakMiB(pid int) float64 {
	return float64(firstNumber(procValue(procFile("%d/status", pid), "VmHWM"))) / 1024
}

func postmasterOf(backend int) int {
	status := procFile("%d/status", backend)
	if procValue(status, "Name") != "postgres" {
		return 0
	}
	return firstNumber(procValue(status, "PPid"))
}

// cpuTimes is the processor time used so far, by thread.
type cpuTimes map[string]time.Duration

// sampleCPU reads the threads of the processes and of their children.
func sampleCPU(pids ...int) cpuTimes {
	times := cpuTimes{}
	processes, _ := os.ReadDir("/proc")
	for _, entry := range processes {
		pid := firstNumber(entry.Name())
		if pid == 0 {
			continue
		}
		parent := firstNumber(procValue(procFile("%d/status", pid), "PPid"))
		for _, wanted := range pids {
			if wanted != 0 && (pid == wanted || parent == wanted) {
				times.addThreads(pid)
			}
		}
	}
	return times
}

func (t cpuTimes) addThreads(pid int) {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		t[thread.Name()] = time.Duration(firstNumber(procFile("%d/task/%s/schedstat", pid, thread.Name())))
	}
}

func (t cpuTimes) since(before cpuTimes) (used time.Duration) {
	for thread, total := range t {
		used += max(0, total-before[thread])
	}
	return used
}
