package mpi

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/ferrycomm/ferry/internal/test/testenv"
)

// running is the library that TestMain initialised, if a launcher started the test binary.
var running *Library

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) error {
	if name := os.Getenv(childVariable); name != "" {
		return runChild(name)
	}
	if _, launched := Launcher(); !launched || !supported {
		m.Run()
		return nil
	}
	l, err := Load()
	if err != nil {
		return err
	}
	if err := l.Init(Setup{}); err != nil {
		return err
	}
	running = l
	if code := m.Run(); code != 0 {
		l.World().Abort(code) // the other ranks may be waiting for this one
	}
	return l.Finalize()
}

// job is one rank's part in a test, on a communicator of the test's own that returns errors.
type job struct {
	Comm
	t          *testing.T
	rank, size int
	next, prev int // the neighbours in a ring
	pins       runtime.Pinner
}

func newJob(t *testing.T) *job {
	t.Helper()
	if running == nil {
		testenv.Missing(t, "mpi", "the test binary is not running under mpirun")
	}
	j := &job{t: t}
	j.Comm = j.dup(running.World())
	require.NoError(t, j.ReturnErrors())
	j.rank, j.size = must(j.Rank()), must(j.Size())
	j.next, j.prev = (j.rank+1)%j.size, (j.rank+j.size-1)%j.size
	t.Cleanup(func() {
		j.finish(j.Ibarrier())
		require.NoError(t, j.Free())
		j.pins.Unpin()
	})
	return j
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// pin keeps s in place until the test ends, and returns its address.
func pin[T any](j *job, s []T) uintptr {
	if len(s) == 0 {
		return 0
	}
	j.pins.Pin(escape(&s[0]))
	return uintptr(unsafe.Pointer(&s[0]))
}

var escaped any

// escape moves what p points to onto the heap, where it can't move as the stack grows.
func escape[T any](p *T) *T {
	escaped = p
	return p
}

// poll calls done until it reports true.
func poll(done func() bool) {
	for start := time.Now(); !done(); runtime.Gosched() {
		switch waited := time.Since(start); {
		case waited > time.Minute:
			panic("no progress for a minute")
		case waited > 100*time.Microsecond:
			time.Sleep(time.Microsecond) // there may be more ranks than cores
		}
	}
}

func wait(r Request, err error) (Status, error) {
	var s Status
	if err == nil {
		poll(func() (done bool) {
			s, done, err = r.Test()
			return done || err != nil
		})
	}
	return s, err
}

// finish waits for a request that must succeed.
func (j *job) finish(r Request, err error) Status {
	j.t.Helper()
	s, err := wait(r, err)
	require.NoError(j.t, err)
	return s
}

func (j *job) dup(c Comm) (dup Comm) {
	p := must(c.Idup())
	poll(func() (done bool) {
		var err error
		dup, done, err = p.Test()
		require.NoError(j.t, err)
		return done
	})
	return dup
}
