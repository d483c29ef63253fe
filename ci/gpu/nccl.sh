# The stage of ci/gpu/run that uses the real NCCL. That refuses two ranks on one GPU unless each seems to be a host of
# its own, so they then talk through sockets on loopback.

# nccl_home prints the folder with include/ and lib/ of NCCL.
nccl_home() { echo "${FERRY_NCCL_HOME:-$(python3 -c 'import nvidia.nccl as n; print(list(n.__path__)[0])')}"; }

# as_hosts HOW RANKS COMMAND... is launch for such ranks.
as_hosts() {
  FERRY_NCCL_LIB=$(nccl_home)/lib/libnccl.so.2 NCCL_SOCKET_IFNAME=lo NCCL_NET=Socket NCCL_DEBUG=WARN \
    launch "$1" "$2" sh -c 'NCCL_HOSTID=host$OMPI_COMM_WORLD_RANK exec "$@"' - "${@:3}"
}

killing_a_host() { as_hosts plain 3 "$@" -kill; }

stage_nccl() {
  local n package=internal/test/tasks
  for n in 2 4; do
    only='NCCL(Matches|Releases|sBacklog)' step nccl-$n run_tests $package gpu,mpi,nccl "$skip_off_gpu" as_hosts plain $n
  done
  only=NCCLBeside step nccl-nodes run_tests $package gpu,mpi,nccl "$skip_off_gpu" as_hosts plain 4
  step nccl-killed kill_a_rank NCCLAndAKilled killing_a_host
  step nccl-check as_hosts plain 2 "$work/ferry" check -route nccl
}
