package bench

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/ferrycomm/ferry/buffers"
	"github.com/ferrycomm/ferry/comm"
	"github.com/ferrycomm/ferry/internal/group"
	"github.com/ferrycomm/ferry/internal/route"
	"github.com/ferrycomm/ferry/internal/sys/mpi"
	"github.com/ferrycomm/ferry/internal/task"
	"github.com/ferrycomm/ferry/internal/tool/bench/report"
	"github.com/ferrycomm/ferry/op"
)

// session is one rank's part of a run.
type session struct {
	Config
	c        *comm.Comm
	releases []func() error
	ceilings map[ceiling]float64
}

func newSession(c *comm.Comm, config Config) *session {
	return &session{Config: config, c: c, ceilings: map[ceiling]float64{}}
}

func (s *session) onGPU() bool { return s.c.Stream().Device().IsGPU() }

// own has something released when the case, or the problem, that made it ends.
func (s *session) own(release func() error) { s.releases = append(s.releases, release) }

// release releases all but the first things that the session owns, last first.
func (s *session) release(keep int) (err error) {
	for _, release := range slices.Backward(s.releases[keep:]) {
		err = errors.Join(err, release())
	}
	s.releases = slices.Delete(s.releases, keep, len(s.releases))
	return err
}

// most returns the largest of the ranks' numbers. It is collective.
func (s *session) most(ctx context.Context, n int) (int, error) {
	return comm.AllreduceValue(ctx, s.c, n, op.Max)
}

// allocate returns a view that the session owns: of a Go slice in the mode inSlices, and otherwise Ferry's own.
func allocate[T any](s *session, mode string, shape ...int) (buffers.View[T], error) {
	if mode == inSlices {
		return buffers.Of(make([]T, product(shape)), shape...)
	}
	v, err := buffers.New[T](s.c.Stream(), shape...)
	s.own(v.Free)
	return v, err
}

func product(extents []int) int {
	n := 1
	for _, extent := range extents {
		n *= extent
	}
	return n
}

// describe returns a result with the fields that say where c runs.
func describe(c *comm.Comm) report.Result {
	r := report.Result{Peer: report.Ferry, Launch: report.Goroutines, Device: "cpu", Hardware: processor()}
	if d := c.Stream().Device(); d.IsGPU() {
		r.Device, r.Hardware = "cuda", d.Name()
	}
	if ofProcesses(c) {
		r.Launch = report.Processes
		if lib, err := mpi.Load(); err == nil {
			r.MPI = lib.Name()
		}
	}
	if forced := (*group.Comm)(c).Router().Forced; forced != route.Auto {
		r.Forced = forced.String()
	}
	if tasks, ok := (*group.Comm)(c).Home().Tasks.(*task.Rank); ok {
		r.Flags = tasks.Flags && c.Stream().Device().IsGPU()
	}
	return r
}

// ofProcesses reports whether each rank is a process of its own.
func ofProcesses(c *comm.Comm) bool {
	return (*group.Comm)(c).Home().MPI != nil
}

// processor returns the CPU's product name where Linux tells it, and otherwise its architecture.
func processor() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if label, name, _ := strings.Cut(line, ":"); strings.TrimSpace(label) == "model name" {
			return strings.TrimSpace(name)
		}
	}
	return runtime.GOARCH
}
