package mpi

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// craySwitch turns on Cray MPICH's GPU support. With it, MPI_Init aborts unless the GPU transport
// layer (GTL) was loaded before MPI. Cray's compiler wrappers link that, but Go does not.
const craySwitch = "MPICH_GPU_SUPPORT_ENABLED"

// craySonames are Cray's names for its MPI: one for each compiler, and for some of GCC's versions.
var craySonames = []string{
	"libmpi_gnu.so.12", "libmpi_gnu_123.so.12", "libmpi_gnu_112.so.12", "libmpi_gnu_103.so.12", "libmpi_gnu_91.so.12",
	"libmpi_cray.so.12", "libmpi_nvidia.so.12", "libmpi_intel.so.12", "libmpi_aocc.so.12", "libmpi_amd.so.12",
}

func isCray(name string) bool { return strings.Contains(name, "CRAY MPICH") }

func gtlNames(gpu string) []string {
	return []string{"libmpi_gtl_" + gpu + ".so.0", "libmpi_gtl_" + gpu + ".so"}
}

// hasGTL reports whether the process has a GTL, for GPUs of any make.
func hasGTL() bool {
	return slices.ContainsFunc(slices.Concat(gtlNames("cuda"), gtlNames("hsa"), gtlNames("ze")), isLoaded)
}

// openGTL loads the GTL for CUDA if Cray's MPI would need one. Its error matters only if the MPI turns out to be that.
func openGTL(dirs []string) error {
	e := environment(os.Getenv)
	if e(craySwitch) != "1" || hasGTL() {
		return nil
	}
	dirs = slices.Concat(dirs, e.gtlDirs())
	names := gtlNames("cuda")
	if path := findFile(dirs, names); path != "" {
		return dlopen(path, false)
	}
	return dlopen(names[0], false)
}

// gtlDirs returns where Cray's modules say that the GTL is.
func (e environment) gtlDirs() (dirs []string) {
	if library := e(libraryVariable); library != "" {
		dirs = append(dirs, filepath.Dir(library))
	}
	flag := cmp.Or(e("PE_MPICH_GTL_DIR_nvidia90"), e("PE_MPICH_GTL_DIR_nvidia80"), e("PE_MPICH_GTL_DIR_nvidia70"))
	dirs = append(dirs, strings.TrimPrefix(flag, "-L"))
	if root := e("CRAY_MPICH_ROOTDIR"); root != "" {
		dirs = append(dirs, filepath.Join(root, "gtl", "lib"))
	}
	return dirs
}

// checkGTL returns an error if the failure of openGTL would abort MPI_Init. Some sites link a GTL into the MPI itself.
func (l *Library) checkGTL(failure error) error {
	if failure == nil || !isCray(l.name) || hasGTL() {
		return nil
	}
	return fmt.Errorf("mpi: with %[1]s=1, %[2]s needs its GTL library: %[3]w; put that and the CUDA runtime on LD_LIBRARY_PATH, or set %[1]s=0",
		craySwitch, l.describe(), failure)
}
