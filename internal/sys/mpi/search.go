package mpi

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	libraryVariable = "FERRY_MPI_LIB"
	advice          = "set " + libraryVariable + " to the path of the launcher's own MPI library, " +
		"or add its directory to LD_LIBRARY_PATH"

	// marker is a symbol that every MPI defines, and a profiler that wraps MPI does not.
	marker = "PMPI_Get_library_version"
)

// open brings an MPI library into the process's global symbols: that of FERRY_MPI_LIB, or else one that fits the launcher.
func open(launch Launch, dirs []string) error {
	if name := os.Getenv(libraryVariable); name != "" {
		if err := dlopen(name, false); err != nil {
			return fmt.Errorf("%s: %w; set it to the path of an MPI library, or unset it", libraryVariable, err)
		}
		if dlsym(marker) == 0 {
			return fmt.Errorf("%s: %s is not an MPI library; set it to the path of one, or unset it", libraryVariable, name)
		}
		return nil
	}
	return openFirst(launch, dirs, sonames(launch))
}

// searchDirs returns where to look for the library, given the executables of the launcher and its ancestors.
func searchDirs(executables []string, env environment) []string {
	beside := launcherDirs(executables, env)
	// The loader would search LD_LIBRARY_PATH too, but for one name at a time, and so could take
	// the system's MPI over a module's MPI of another family.
	dirs := slices.Concat(beside, filepath.SplitList(env("LD_LIBRARY_PATH")), filepath.SplitList(env("CRAY_LD_LIBRARY_PATH")))
	if beside == nil { // the launcher, such as srun, is part of no MPI
		dirs = append(dirs, moduleDirs(env)...)
	}
	return dirs
}

// executables returns those of which one may be an MPI's own launcher.
func (launch Launch) executables() (all []string) {
	if launch.executable != "" {
		return []string{launch.executable}
	}
	if launch.Name != "" {
		for _, p := range ancestors() {
			all = append(all, p.executable())
		}
	}
	return all
}

// resident reports whether the process has an MPI already.
func resident() bool {
	// Another library may have loaded it without making its symbols global.
	return dlsym(marker) != 0 || slices.ContainsFunc(sonames(Launch{}), isLoaded)
}

// isLoaded reports whether the process has a library, and if so makes its symbols global.
func isLoaded(name string) bool { return dlopen(name, true) == nil }

// openFirst loads the first of names in the first of dirs that has one, or else the first that
// the system's loader can load. It loads at most one, because two MPIs can't share a process.
func openFirst(launch Launch, dirs, names []string) error {
	if path := findFile(dirs, names); path != "" {
		if err := dlopen(path, false); err != nil {
			return fmt.Errorf("loading %s: %w; %s", path, err, advice)
		}
		return nil
	}
	tried := make([]string, len(names))
	for i, name := range names {
		err := dlopen(name, false)
		if err == nil {
			return nil
		}
		tried[i] = name
		if !strings.HasPrefix(err.Error(), name+": cannot open") { // it is there, but broken
			tried[i] += " (" + err.Error() + ")"
		}
	}
	what := "no MPI library"
	if launch.Name != "" {
		what += " for " + launch.Name
	}
	return fmt.Errorf("found %s, having tried %s; %s", what, strings.Join(tried, ", "), advice)
}

func findFile(dirs, names []string) string {
	for _, dir := range dirs {
		if dir == "" {
			continue
		}
		for _, name := range names {
			path := dir + string(filepath.Separator) + name // Join would turn "./name" into a soname
			if _, err := os.Stat(path); err == nil {
				return path
			}
		}
	}
	return ""
}

// sonames returns the names of the libraries that may fit the launcher, the likeliest first.
func sonames(launch Launch) []string {
	names := slices.Clone(tables[launch.family].sonames)
	for _, abi := range []ABI{OpenMPI, MPICH} {
		if abi != launch.family && !launch.strict {
			names = append(names, tables[abi].sonames...)
		}
	}
	return append(names, tables[Standard].sonames...)
}

// launcherDirs returns the library directories of the launcher's installation, given the
// executables of this process's ancestors.
func launcherDirs(executables []string, env environment) []string {
	var dirs []string
	if i := slices.IndexFunc(executables, isLauncher); i >= 0 {
		dirs = dirsBeside(executables[i])
	}
	// Open MPI 5 says where it is. Its launcher, PRRTE, may be installed somewhere else.
	if dir := env("OMPI_LIBDIR_LOC"); dir != "" {
		dirs = append(dirs, dir)
	}
	return dirs
}

// moduleDirs returns the library directories of the first MPI on PATH, which is all that some
// modules set. One that was built for srun may have no mpirun.
func moduleDirs(env environment) []string {
	for _, dir := range filepath.SplitList(env("PATH")) {
		if command := findFile([]string{dir}, []string{"mpirun", "mpiexec", "mpicc"}); command != "" {
			if executable, err := filepath.EvalSymlinks(command); err == nil {
				return dirsBeside(executable)
			}
		}
	}
	return nil
}

// dirsBeside returns the library directories of an executable's installation.
func dirsBeside(executable string) (dirs []string) {
	prefix := filepath.Dir(filepath.Dir(executable))
	for _, lib := range []string{"lib", "lib64", "lib/release"} { // the last is Intel MPI's
		dirs = append(dirs, filepath.Join(prefix, lib))
	}
	return dirs
}

// isLauncher reports whether an executable is an MPI's launcher or one of its daemons. Other
// ancestors, such as a conda environment's shell, may sit beside an unrelated MPI.
func isLauncher(executable string) bool {
	prefixes := []string{"mpirun", "mpiexec", "mpispawn", "hydra_", "orted", "orterun", "prte"}
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(filepath.Base(executable), p) })
}
