package mpi

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// process is a process ID. What /proc does not show of one is empty.
type process int

// ancestors returns those of this process, nearest first.
func ancestors() (all []process) {
	for p := process(os.Getppid()); p > 0; p = p.parent() {
		all = append(all, p)
	}
	return all
}

func (p process) path(name string) string { return fmt.Sprintf("/proc/%d/%s", p, name) }

func (p process) executable() string {
	path, _ := os.Readlink(p.path("exe"))
	return path
}

func (p process) commandLine() []string {
	line, _ := os.ReadFile(p.path("cmdline"))
	return strings.Split(string(line), "\x00")
}

func (p process) status(field string) string {
	status, _ := os.ReadFile(p.path("status"))
	for line := range strings.Lines(string(status)) {
		if value, ok := strings.CutPrefix(line, field+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func (p process) parent() process {
	parent, _ := strconv.Atoi(p.status("PPid"))
	return process(parent)
}

// controlsJobs reports whether p is an interactive shell. Those ignore the signals by which a terminal stops a job.
func (p process) controlsJobs() bool {
	const sigtstp, sigttou = 20, 22
	const both = 1<<(sigtstp-1) | 1<<(sigttou-1)
	ignored, _ := strconv.ParseUint(p.status("SigIgn"), 16, 64)
	return ignored&both == both
}
