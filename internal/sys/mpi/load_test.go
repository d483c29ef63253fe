package mpi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A process loads and starts MPI only once, so the tests of that run in children: copies of the
// test binary, outside any job, in which this variable names what to do.
const childVariable = "FERRY_TEST_MPI_CHILD"

func runChild(name string) error {
	if name == "resident" {
		if err := dlopen(os.Getenv("RESIDENT"), false); err != nil {
			return err
		}
	}
	l, err := Load()
	if err != nil {
		return err
	}
	switch name {
	case "init":
		if err := l.Init(Setup{}); err != nil {
			return err
		}
		return l.Finalize()
	case "abort":
		if err := l.Init(Setup{}); err != nil {
			return err
		}
		l.World().Abort(7)
	case "owner", "guest":
		return lifecycle(l, name == "guest")
	}
	fmt.Println(l.Path())
	return nil
}

// lifecycle prints what it sees from before MPI starts until after it ends. As a guest, it
// starts and ends MPI behind the package's back, at the lowest thread level.
func lifecycle(l *Library, guest bool) error {
	report := func(when string) {
		finalized := l.Finalized() // first, so that a guest learns of it
		size, err := l.World().Size()
		fmt.Printf("%s: initialized=%t finalized=%t size=%d error=%v\n", when, l.Initialized(), finalized, size, err)
	}
	start, end := func() error { return l.Init(Setup{}) }, l.Finalize
	if guest {
		thread := newThread()
		start = func() error { return l.onThread(thread, fnInitThread, 1, 0, 0, 0) }
		end = func() error {
			fmt.Printf("multiple=%t, %v\n", l.Multiple(), l.Finalize())
			return l.onThread(thread, fnFinalize, 0)
		}
	}
	report("before")
	if err := start(); err != nil {
		return err
	}
	if !guest {
		l.state.Store(serial) // so that Finalize must let go of the mutex for the hooks
	}
	err := errors.Join(
		l.AtFinalize(func() { report("first hook") }),
		l.AtFinalize(func() { report("second hook") }),
		end(),
	)
	report("after")
	fmt.Println(l.Init(Setup{}))
	fmt.Println(l.Finalize())
	return err
}

// child runs runChild with the given variables, and returns its output and exit code.
func child(t *testing.T, name string, env ...string) (string, int) {
	if !supported {
		t.Skip("this build has no MPI")
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, must(os.Executable()))
	cmd.Env = append([]string{
		childVariable + "=" + name,
		"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH"),
		"TMPDIR=" + t.TempDir(), "GORACE=atexit_sleep_ms=0",
		// No daemon, and no network.
		"OMPI_MCA_ess_singleton_isolated=1", "OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self", "UCX_TLS=self,sm",
	}, env...)
	out, _ := cmd.CombinedOutput()
	return string(out), cmd.ProcessState.ExitCode()
}

// ownLibrary returns the variable that gives a child this job's library. Only rank 0 gets it;
// the test ends for the others.
func ownLibrary(t *testing.T) string {
	if newJob(t).rank != 0 {
		t.Skip("rank 0 runs this")
	}
	return libraryVariable + "=" + running.Path()
}

// sharedLibrary compiles C source into a library.
func sharedLibrary(t *testing.T, source string, flags ...string) string {
	cc := cmp.Or(os.Getenv("CC"), "cc")
	if _, err := exec.LookPath(cc); err != nil || !supported {
		t.Skip("this needs cgo and a C compiler")
	}
	lib := filepath.Join(t.TempDir(), "libtest.so")
	cmd := exec.CommandContext(t.Context(), cc, append(flags, "-shared", "-fPIC", "-o", lib, "-x", "c", "-")...)
	cmd.Stdin = strings.NewReader(source)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return lib
}

func TestLoadUnsupported(t *testing.T) {
	if supported {
		t.Skip("this build has MPI")
	}
	_, err := Load()
	require.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "CGO_ENABLED=1")
}

func TestLoadRejects(t *testing.T) {
	claiming := func(version string) string {
		return fmt.Sprintf("#include <string.h>\nint %s(char *s, int *n) { strcpy(s, %q); return 0; }\n", marker, version)
	}
	for _, c := range []struct{ name, source, want string }{
		{"not MPI", "int x;", "is not an MPI library"},
		{"unknown ABI", claiming("HPE MPT 2.25"), "has none of the supported ABIs"},
		{"incomplete", claiming("MPICH Version: 1.0"), "lacks MPI_Abort, "},
		{
			"later ABI", claiming("MPICH Version: 9") + "int MPI_Abi_get_version(int *a, int *b) { *a = 2; return 0; }",
			"version 2 of the standard ABI",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			out, code := child(t, "load", libraryVariable+"="+sharedLibrary(t, c.source))
			assert.Equal(t, 1, code)
			assert.Contains(t, out, c.want)
			assert.Contains(t, out, libraryVariable)
		})
	}
}

func TestLoadMissingFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "libmpi.so")
	out, code := child(t, "load", libraryVariable+"="+path)
	assert.Equal(t, 1, code)
	assert.Contains(t, out, libraryVariable+": "+path)
}

func TestLoadFindsNothing(t *testing.T) {
	dir := t.TempDir()
	launch, names := Launch{Name: "srun"}, []string{"libferry-absent.so.1"}
	err := openFirst(launch, []string{dir}, names)
	for _, want := range []string{"no MPI library for srun", names[0], libraryVariable, "LD_LIBRARY_PATH"} {
		require.ErrorContains(t, err, want)
	}

	broken := filepath.Join(dir, names[0])
	require.NoError(t, os.WriteFile(broken, nil, 0o600))
	assert.ErrorContains(t, openFirst(launch, []string{dir}, names), "loading "+broken)
}

func TestLoadPrefersResident(t *testing.T) {
	ownLibrary(t)
	out, code := child(t, "resident", "RESIDENT="+running.Path(), libraryVariable+"=libferry-absent.so")
	assert.Zero(t, code, out)
	assert.Contains(t, out, running.Path())
}

func TestLoadWrongFamily(t *testing.T) {
	lib, launcher := ownLibrary(t), "OMPI_COMM_WORLD_SIZE=2"
	if running.family == OpenMPI {
		launcher = "MV2_COMM_WORLD_SIZE=2"
	}
	out, code := child(t, "load", lib, launcher)
	assert.Equal(t, 1, code)
	assert.Contains(t, out, "of another family; set "+libraryVariable)
}

func TestInitRefusesWorldOfOne(t *testing.T) {
	lib := ownLibrary(t)
	for want, env := range map[string][]string{
		"flux run started 3 processes":              {lib, "FLUX_TASK_RANK=0", "FLUX_JOB_SIZE=3"},
		"PALS mpiexec started at least 2 processes": {lib, "PALS_RANKID=1"},
	} {
		out, code := child(t, "init", env...)
		assert.Equal(t, 1, code)
		assert.Contains(t, out, want)
		assert.Contains(t, out, "a world of 1")
	}
}

func TestAbort(t *testing.T) {
	out, code := child(t, "abort", ownLibrary(t))
	assert.Equal(t, 7, code, out)
}

func TestLifecycle(t *testing.T) {
	lib := ownLibrary(t)
	for _, role := range []string{"owner", "guest"} {
		out, code := child(t, role, lib)
		assert.Zero(t, code, out)
		assert.Contains(t, out, "before: initialized=false finalized=false size=0 error=mpi: MPI_Comm_size: MPI is not initialised\n")
		assert.Contains(t, out, "second hook: initialized=true finalized=false size=1 error=<nil>\n"+
			"first hook: initialized=true finalized=false size=1 error=<nil>\n")
		assert.Contains(t, out, "after: initialized=true finalized=true size=0 error=mpi: MPI_Comm_size: MPI has been finalised\n"+
			"mpi: MPI_Init_thread: MPI has been finalised, and can't start again\n"+
			"mpi: MPI_Finalize: MPI has been finalised\n")
		if role == "guest" {
			assert.Contains(t, out, "multiple=false, mpi: MPI_Finalize: Init did not start MPI\n")
		}
	}
}

// This variable makes MPICH 5 put off all of MPI_Finalize's work, the hooks too, until its exit handlers run.
func TestHooksRunWhenFinalizeIsPutOff(t *testing.T) {
	out, code := child(t, "owner", ownLibrary(t), "MPIR_CVAR_FINALIZE_ATEXIT=1")
	assert.Zero(t, code, out)
	assert.Regexp(t, "second hook: .*\nfirst hook: .*\nafter: initialized=true finalized=true", out)
}

func TestShortName(t *testing.T) {
	for version, want := range map[string]string{
		"Open MPI v4.1.4, package: Debian OpenMPI, ident: 4.1.4":   "Open MPI v4.1.4",
		"MPICH Version:\t4.0.2\nMPICH Release date:\tThu Apr  7":   "MPICH 4.0.2",
		"MVAPICH2 Version      :\t2.3.7\n":                         "MVAPICH2 2.3.7",
		"MPI VERSION    : CRAY MPICH version 8.1.4 (ANL base 3.4)": "CRAY MPICH version 8.1.4 (ANL base 3.4)",
		"Intel(R) MPI Library 2021.10 for Linux* OS\n":             "Intel(R) MPI Library 2021.10 for Linux* OS",
	} {
		assert.Equal(t, want, shortName(version))
	}
}
