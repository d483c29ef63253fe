# The stages of ci/gpu/run that run test binaries.

read -ra extra_flags <<<"${FERRY_GPU_TEST_FLAGS:-}"

# Comparing the bindings with headers needs no GPU, so it is left to .ci/run.
skip_headers=Headers
off_gpu='^(mpi-)?(cpu|sim)\b'

# skipping TESTS SUBTESTS prints the -test.skip for those tests, and for those subtests at any depth. Go takes the first
# alternative that matches even in part, so they go from the shallowest to the deepest.
skipping() { echo "$1|./($2)|././($2)|./././($2)"; }

skip_off_gpu=$(skipping $skip_headers "$off_gpu")

# run_tests PACKAGE REQUIRE SKIP RUNNER... runs a test binary in its own folder, by a command such as `limited`.
# The variables short and only, if set, choose among its tests.
run_tests() {
  cd "$work/tests/$1" || return
  FERRY_TEST_REQUIRE=$2 "${@:4}" "$PWD/test" -test.v "-test.timeout=${limit}s" "-test.skip=$3" \
    ${short:+-test.short} ${only:+"-test.run=$only"} "${extra_flags[@]}"
}

stage_goroutines() {
  local package
  for package in $(<"$work/packages"); do
    spawn "goroutines-${package//\//-}" run_tests "$package" gpu "$skip_headers" limited
  done
  wait
}

# under_launcher HOW REQUIRE
under_launcher() {
  local package
  for package in $(<"$work/mpi-packages"); do
    step "$1-${package//\//-}" run_tests "$package" "$2" "$skip_off_gpu" launch "$1" "${FERRY_GPU_RANKS:-4}"
  done
}

stage_plain() { under_launcher plain gpu,mpi; }

stage_aware() { under_launcher aware gpu,mpi,aware; }

# sanitize TOOL COMMAND... Tests provoke errors from the CUDA API on purpose, so those don't count.
sanitize() {
  local flags=(--tool "$1" --error-exitcode 99)
  [[ $1 != memcheck ]] || flags+=(--report-api-errors no)
  limited compute-sanitizer "${flags[@]}" "${@:2}"
}

# sanitize_examples TOOL RANKS. They have kernels of their own.
sanitize_examples() {
  export FERRY_DEVICE=cuda
  sanitize "$1" "$work/cg" -side 12 -ranks "$2" &&
    sanitize "$1" "$work/heat" -shape 8x8x8 -steps 12 -ranks "$2" &&
    sanitize "$1" "$work/particles" -n 500 -steps 2 -every 1 -ranks "$2" &&
    sanitize "$1" "$work/fem" -side 6 -ranks "$2" &&
    sanitize "$1" "$work/multigrid" -side 8 -cycles 1 -share 20 -ranks "$2" &&
    sanitize "$1" "$work/fft" -shape 8x8x8 -rows 1 -ranks "$2"
}

stage_sanitizer() {
  # Under the sanitizer a launch takes milliseconds, so the tests that are there for their many launches stay out.
  local package skip
  skip=$(skipping "$skip_headers|ManyRounds|ManyReplays|FarAhead|Backlog|Allocates|ManyKeys|Memory" "$off_gpu|-small\$")
  spawn memcheck-pack run_tests pack gpu "$skip_off_gpu" sanitize memcheck
  for package in distributor transpose partition internal/keys internal/test/tasks; do
    short=1 spawn "memcheck-${package##*/}" run_tests $package gpu "$skip" sanitize memcheck
  done
  spawn memcheck-examples sanitize_examples memcheck 2
  wait

  # Where several goroutines launch at once, racecheck at times fails to track a launch. It looks only within
  # a kernel, so it gets tests of one rank, which between them launch every kernel.
  for package in internal/move internal/keys; do
    short=1 spawn "racecheck-${package##*/}" run_tests $package gpu "$skip" sanitize racecheck
  done
  only='AgreeWith/^ranks=1$/-auto$' spawn racecheck-partition run_tests partition gpu "$skip" sanitize racecheck
  spawn racecheck-examples sanitize_examples racecheck 1
  wait
}

# with_flags COMMAND... gives each stream a hardware queue, so that the tests of tasks also force flags.
with_flags() { CUDA_DEVICE_MAX_CONNECTIONS=32 "$@"; }

# kill_a_rank TEST RUNNER
kill_a_rank() {
  only=$1 run_tests internal/test/tasks gpu,mpi "$skip_off_gpu" "$2" 2>&1 | tee "$work/killed"
  (($(grep -c 'was released after' "$work/killed") == 2))
}

killing() { launch plain 3 "$@" -kill; }

at_length() { limited "$@" -ahead=10000 -replayed=1000000; }

stage_tasks() {
  local package=internal/test/tasks
  step tasks-flags with_flags run_tests $package gpu "$skip_off_gpu" limited
  only='FarAhead|ManyReplays' step tasks-long with_flags run_tests $package gpu "$skip_off_gpu" at_length
  step tasks-killed kill_a_rank TestAKilled killing
}
