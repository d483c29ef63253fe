# What the scripts of a machine with Go share. Sourcing it changes to the repository's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
tools=$(realpath -ms "${FERRY_TOOLS:-$HOME/.cache/ferry-tools}")
matrices=$(realpath -m "${FERRY_TEST_MATRICES:-../shared/matrices}")

# Debian's two MPIs, conda-forge's two, and the last again through the standard ABI.
mpis=(openmpi mpich ompi5 mpich5 mpich5-abi)

# Containers run as root, and no test needs a network.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 UCX_TLS=self,sm

# Prints the command line that starts a job of the named MPI, up to its -n.
launcher() {
  case $1 in
    openmpi) echo "mpirun.openmpi --oversubscribe --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo" ;;
    mpich) echo "mpirun.mpich" ;;
    ompi5) echo "$tools/ompi5/bin/mpirun --oversubscribe --mca pml ob1 --mca btl self,sm" ;;
    mpich5) echo "$tools/mpich5/bin/mpirun" ;;
    mpich5-abi) echo "env FERRY_MPI_LIB=$tools/mpich5/lib/libmpi_abi.so.1 $tools/mpich5/bin/mpirun" ;;
    *) return 1 ;;
  esac
}

# Prints the folders of the packages whose test binaries can run under a launcher.
mpi_packages() {
  echo internal/sys/mpi
  grep -rlE --include='*_test.go' '(comm|rank)test\.Main\(m\)' . | sed 's|^\./||; s|/[^/]*$||' | sort -u |
    grep -vxF -e internal/sys/mpi
}

# Prints how far the result of examples/heat is from the equation's, which each of examples/languages must print too.
heat_result() {
  FERRY_DEVICE=cpu go run ./examples/heat -json | tr -d ' \n' | sed 's/.*"continuous":{"max_error":\([^,]*\),.*/\1/'
}

# Prints a GOPROXY that serves what is in the module cache, and nothing else.
module_cache_proxy() { echo "file://$(go env GOMODCACHE)/cache/download"; }
