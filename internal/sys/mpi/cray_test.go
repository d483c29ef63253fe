package mpi

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// crayStandIn returns the source of an MPI that starts as Cray's does, and does nothing else.
func crayStandIn(version string) string {
	var source strings.Builder
	fmt.Fprintf(&source, `#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
static int running, gtl;
__attribute__((constructor)) static void enter(void) { gtl = dlsym(0, "stand_in_gtl") != 0; }
int %s(char *s, int *n) { strcpy(s, %q); return 0; }
int MPI_Initialized(int *flag) { *flag = running; return 0; }
int MPI_Comm_size(int comm, int *size) { *size = 1; return 0; }
int MPI_Init_thread(void) {
  const char *on = getenv(%q);
  if (on && *on == '1' && !gtl && strstr(%[2]q, "CRAY")) abort();
  running = 1;
  return 0;
}
`, marker, version, craySwitch)
	for _, name := range functionNames {
		if !strings.Contains(source.String(), " "+name+"(") {
			fmt.Fprintf(&source, "int %s(void) { return 0; }\n", name)
		}
	}
	return source.String()
}

func TestCray(t *testing.T) {
	const on = craySwitch + "=1"
	root := t.TempDir()
	install := func(library, path string) string {
		path = filepath.Join(root, path)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.Symlink(library, path))
		return filepath.Dir(path)
	}
	cray := sharedLibrary(t, crayStandIn("MPI VERSION    : CRAY MPICH version 8.1.28 (ANL base 3.4a2)"))
	gtl := sharedLibrary(t, "int stand_in_gtl;")

	for _, name := range []string{"libmpi_gnu_123.so.12", "libmpi_gnu_91.so.12", "libmpi_nvidia.so.12"} {
		dir := install(cray, name+"/"+name)
		out, code := child(t, "load", "LD_LIBRARY_PATH=", "CRAY_LD_LIBRARY_PATH=/absent:"+dir)
		assert.Zero(t, code, out)
		assert.Equal(t, filepath.Join(dir, name)+"\n", out)
	}

	mpiDir, gtlDir := install(cray, "ofi/lib/libmpi_cray.so.12"), install(gtl, "gtl/lib/libmpi_gtl_cuda.so.0")
	brokenDir := install(os.DevNull, "broken/libmpi_gtl_cuda.so")
	forAMD := sharedLibrary(t, "int stand_in_gtl;", "-Wl,-soname,libmpi_gtl_hsa.so.0")
	other := sharedLibrary(t, crayStandIn("MPICH Version: 4.2"))
	for name, c := range map[string]struct {
		env  []string
		want string
	}{
		"no GPU support":      {},
		"on Cray's path":      {env: []string{on, "CRAY_LD_LIBRARY_PATH=" + mpiDir + ":" + gtlDir}},
		"where a module says": {env: []string{on, "PE_MPICH_GTL_DIR_nvidia80=-L" + gtlDir}},
		"under Cray's root":   {env: []string{on, "CRAY_MPICH_ROOTDIR=" + root, libraryVariable + "=" + cray}},
		"AMD's is preloaded":  {env: []string{on, "LD_PRELOAD=" + forAMD}},
		"another MPI":         {env: []string{on, libraryVariable + "=" + other}},
		"missing":             {[]string{on}, "libmpi_gtl_cuda.so.0: cannot open"},
		"broken":              {[]string{on, "LD_LIBRARY_PATH=" + brokenDir}, brokenDir},
	} {
		t.Run(name, func(t *testing.T) {
			out, code := child(t, "init", append([]string{"LD_LIBRARY_PATH=", "CRAY_LD_LIBRARY_PATH=" + mpiDir}, c.env...)...)
			if c.want == "" {
				assert.Zero(t, code, out)
				return
			}
			assert.Equal(t, 1, code, out)
			assert.Contains(t, out, c.want)
			assert.Contains(t, out, "or set "+craySwitch+"=0")
		})
	}
}
