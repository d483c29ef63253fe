# The stage of ci/gpu/run that times `ferry bench` and the peers. Each job leaves its JSON lines in JOB.jsonl among the
# logs, and bench.jsonl has those of all jobs, for bench/compare.

# bench_jobs ACTION calls ACTION NAME LAUNCH RANKS PROGRAM CASES [FLAG...] for each job. LAUNCH is the plain or
# the aware launcher, hosts for that with ranks as NCCL needs them, or none. Ferry's jobs come first, so that the peers compile meanwhile.
bench_jobs() {
  local n regular='^(exchange/ring|halo/cube)(-compute)?'
  local exchanges="$regular/.*/(1KiB|128KiB|8MiB)\$|$regular/(bound|basic.*)/128MiB"
  exchanges+='|^exchange/ring/unbound/128MiB|^exchange/random/.*/(128KiB|8MiB)$'
  local ring='^exchange/ring/bound/(1KiB|128KiB|8MiB|128MiB)$'
  local transposes='^transpose/(pencils|phase)/(bound|unbound|in-place|aware|mirrors)/'
  local loops='^task/.*/(8B|1KiB|128KiB|8MiB|48x48x48)$' short_loops='^task/.*/(8B|1KiB|8MiB|48x48x48)$'
  local nccl_loops='^task/ring/(queued|graph)/(1KiB|128KiB|8MiB)$|^task/ring-behind/queued'

  "$1" ferry-pack none 1 ferry '^pack/'
  "$1" ferry-patch none 1 ferry '^patch/.*/bound/'
  "$1" ferry-permute none 1 ferry '^transpose/permute'
  "$1" ferry-goroutines none 4 ferry '^exchange/ring/.*/1KiB|^halo/cube/bound/1KiB|^allreduce/scalar'
  for n in 2 4; do
    "$1" ferry-exchange-$n aware $n ferry "$exchanges|^exchange/matrix|^allreduce/scalar" "${bench_matrix[@]}"
    "$1" ferry-aware-$n aware $n ferry "$ring" -route aware
  done
  "$1" ferry-staged aware 2 ferry '^exchange/ring/bound/(8MiB|128MiB)|^exchange/ring-overlap' -route staged
  "$1" ferry-overlap-goroutines none 2 ferry '^exchange/ring-overlap' -route staged
  "$1" ferry-transpose-goroutines none 4 ferry "$transposes"
  "$1" ferry-transpose-processes aware 4 ferry "$transposes"
  "$1" ferry-mesh-alone none 1 ferry '^mesh/sum-local'
  "$1" ferry-mesh aware 2 ferry '^mesh/sum/'
  "$1" ferry-staggered-goroutines none 4 ferry '^halo/(vector|staggered)/bound'
  "$1" ferry-staggered-processes aware 2 ferry '^halo/(vector|staggered)/bound'
  "$1" ferry-sort none 1 ferry '^sort/pairs' -sizes 1GiB
  "$1" ferry-sort-4 none 4 ferry '^sort/pairs' -sizes 256MiB
  "$1" ferry-setup none 4 ferry '^setup/(random|sends)/view/'
  for n in 2 4; do
    FERRY_TASK_FLAGS=1 CUDA_DEVICE_MAX_CONNECTIONS=32 "$1" ferry-tasks-flags-$n none $n ferry '^task/.*/(queued|graph)/'
    "$1" ferry-tasks-default-$n none $n ferry "$loops"
    "$1" ferry-tasks-processes-$n plain $n ferry "$short_loops"
  done
  for n in 1 2; do "$1" ferry-cg-$n aware $n ferry '^task/cg/'; done
  "$1" ferry-nccl hosts 2 ferry "$nccl_loops" -route nccl

  "$1" nccl-by-hand hosts 2 nccl "$nccl_loops"
  for n in 2 4; do "$1" petscsf-exchange-$n aware $n petscsf_cuda "$exchanges"; done
  "$1" petscsf-mesh aware 2 petscsf_cuda '^mesh/'
  for n in 1 2; do "$1" petsc-cg-$n aware $n petsc_cg_cuda .; done
  "$1" mpi-staged aware 2 mpi_cuda '^exchange/ring/staged-runs/(8MiB|128MiB)'
  "$1" mpi-transpose aware 4 alltoall_transpose "$transposes"
  "$1" pytorch-pack none 1 index_select.py '^pack/'
  "$1" cub-sort none 1 cub_sort . # it has one case, and reads no flags
  for n in 2 4; do "$1" cuda-tasks-$n none $n tasks . -ranks $n; done
}

# Adds a chosen job's program to bench_programs, if that has to be compiled.
bench_plan() {
  [[ $1 =~ $bench_chosen ]] || return 0
  bench_count=$((bench_count + 1))
  [[ $4 == ferry || $4 == *.py ]] || bench_programs+=("$4")
}

build_peers() {
  local prefix=${FERRY_PETSC:-${FERRY_AWARE_PREFIX:-}}
  [[ -n $prefix ]] || echo "set FERRY_PETSC to the folder with include/ and lib/ of PETSc and its MPI"
  limited nice make -k -j 8 -C "$work/peers" PREFIX="${prefix:+$(realpath "$prefix")}" NCCL_HOME="$(nccl_home)" BUILD="$work" \
    "${bench_programs[@]}"
}

# bench_job NAME LAUNCH RANKS PROGRAM CASES [FLAG...] keeps the results that it got, even if it then fails.
bench_job() {
  local status=0 out=$work/$1.out command=("$work/$4")
  case $4 in
    ferry) command+=(bench -json -device cuda -ranks "$3") ;;
    *.py) command=(python3 "$work/peers/$4") ;;
  esac
  command+=(-time "${FERRY_BENCH_TIME:-100ms}" -run "${FERRY_BENCH_RUN:-$5}" "${@:6}")
  case $2 in
    none) limited "${command[@]}" ;;
    hosts) as_hosts aware "$3" "${command[@]}" ;;
    *) launch "$2" "$3" "${command[@]}" ;;
  esac >"$out" || status=$?
  grep -av '^{"' "$out"
  grep -a '^{"' "$out" | tee -a "$logs/bench.jsonl" >"$logs/$1.jsonl"
  return $status
}

bench_step() {
  [[ $1 =~ $bench_chosen ]] || return 0
  [[ $4 == ferry || -z $bench_builder ]] || { wait "$bench_builder"; bench_builder=; }
  step "$1" bench_job "$@"
}

# Prints a line for each result: the peer, ranks, forced route and flags, name and microseconds.
bench_table() {
  awk '
    function field(name) { return match($0, "\"" name "\":\"?[^\",}]*") ? unquoted(substr($0, RSTART, RLENGTH)) : "" }
    function unquoted(pair) { sub(/^[^:]*:"?/, "", pair); return pair }
    {
      copy = field("copy_us")
      printf "%s %s%s %s%s/%s/%s %.1f%s\n", field("peer"), field("ranks"), substr(field("launch"), 1, 1),
        (field("forced") ? field("forced") " " : "") (field("forced_flags") ? "flags " : ""),
        field("case"), field("mode"), field("size"), field("median_us"),
        copy ? sprintf(" %.0f%%", 100 * copy / field("median_us")) : ""
    }'
}

# stage_bench [REGEXP] runs the jobs whose names match.
stage_bench() {
  local bench_chosen=${1:-.} bench_count=0 bench_programs=() bench_matrix=() bench_builder= before=0
  [[ ! -f $work/matrices/bcsstk13.mtx ]] || bench_matrix=(-matrix "$work/matrices/bcsstk13.mtx")
  unset FERRY_TASK_FLAGS
  bench_jobs bench_plan
  ((bench_count)) || { step bench fail "no job of ci/gpu/bench.sh matches \"$bench_chosen\""; return; }
  if ((${#bench_programs[@]})); then
    spawn bench-build build_peers
    bench_builder=$!
  fi
  touch "$logs/bench.jsonl"
  before=$(wc -l <"$logs/bench.jsonl")
  bench_jobs bench_step
  tail -n +$((before + 1)) "$logs/bench.jsonl" | bench_table | tee -a "$logs/bench.txt"
}
